"""Follows every allocated GPU from round to round, and writes its points and summaries."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from exporter.collectors.gpu_jobs.assignment import NO_CARD, UNKNOWN_JOB, UNREAD, Assignment
from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY
from exporter.collectors.gpu_jobs.usage import GpuUsage, IdleRules, JobInfo, UsageTotals, mean_utilization
from exporter.core.points import Point, Value

# Longer periods make `waste` faster, but losing state_dir loses the open period.
PERIOD_SECONDS = 6 * 3600

_NO_JOB = {"job": "", "user": "", "account": "", "partition": ""}
_NO_UTILIZATION = "the card gave no utilization"


class ClosedPeriod(Struct, array_like=True):
    node: str
    idx: int
    job_info: JobInfo
    totals: UsageTotals
    until: float


class UsageState(Struct, rename={"gpus": "holdings"}):
    """What the tracker saves between rounds."""

    gpus: dict[str, dict[int, GpuUsage | None]] = {}  # by node and index; None where the job is unknown
    closed: list[ClosedPeriod] = []  # 0.1.0 saved these before it wrote them


class GpuResult(NamedTuple):
    """What an allocated GPU adds to the totals."""

    job_info: JobInfo | None
    state: str
    delta: UsageTotals | None = None  # since the totals were last written
    busy_share: float = 0  # the share of its readings since then that were busy
    job_id: int = 0
    quiet_for: float = 0


def _fields(job_info: JobInfo, totals: UsageTotals) -> dict[str, Value]:
    return asdict(job_info) | {key: value and round(value, 3) for key, value in asdict(totals).items()}


class UsageTracker:
    """For one round: call `update` with each assignment, then `close`."""

    def __init__(self, usage: UsageState, view: str, time: float) -> None:
        self.points: list[Point] = []
        self._view = view
        self._time = time
        self._before = usage
        self._after = UsageState()

    def update(
        self, node: str, assignment: Assignment, job_info: JobInfo | None, read_at: float, rules: IdleRules
    ) -> GpuResult:
        state, reason = assignment.reason or ("unknown", _NO_UTILIZATION)
        if assignment.idx is None:
            return GpuResult(job_info, state)
        tags = node, str(assignment.idx), self._view
        card, time = assignment.card, read_at if assignment.card else self._time
        unread = assignment.reason in (UNREAD, NO_CARD)
        usage = self._current_usage(node, assignment.idx, job_info, time, rules, exclusive=bool(card) or unread)
        if not usage:
            self.points.append(JOB.point(time, *tags, state=state, reason=reason, idle=0, **_NO_JOB))
            return GpuResult(None, state)
        usage.unread = unread
        if card:
            usage.add_reading(card, time, rules)
        else:
            usage.skip_reading(keep_counter=state == "unknown")
        usage.until = max(usage.until, time)
        fields = _fields(usage.job_info, usage.totals)
        if card:
            state = usage.state(rules)
            utilization, samples = mean_utilization(card)
            fields |= {
                "idle_for": None if state == "unknown" else round(usage.quiet_for, 3) if state == "idle" else 0,
                "uuid": card.uuid,
                "utilization": utilization,
                "samples": None if state == "unknown" else samples,
                "memory_used": card.memory_used,
                "power_draw": card.power_draw,
                "processes": None if card.processes is None else len(card.processes),
            }
        why = reason if state == "unknown" or not card else None
        self.points.append(JOB.point(time, *tags, state=state, reason=why, idle=int(state == "idle"), **fields))
        delta, usage.unreported = usage.unreported, None
        busy_share = usage.busy_readings / max(usage.readings, 1) if delta else state == "busy"
        usage.readings = usage.busy_readings = 0
        busy_share = busy_share if state != "unknown" and card else 0
        return GpuResult(
            job_info, state, delta, busy_share, assignment.job.id if assignment.job else 0, round(usage.quiet_for, 3)
        )

    def mark_rest_unknown(self, node: str, rules: IdleRules) -> list[GpuResult]:
        """For a node whose allocated GPUs Slurm has not reported: those allocated before may still be."""
        rest = list(self._before.gpus.get(node, ()))
        return [self.update(node, Assignment(idx, None, reason=UNKNOWN_JOB), None, self._time, rules) for idx in rest]

    def _current_usage(
        self, node: str, idx: int, job_info: JobInfo | None, time: float, rules: IdleRules, *, exclusive: bool
    ) -> GpuUsage | None:
        """The GPU's usage at `time`. Closes the previous period if its job has left or it is full."""
        usage = self._before.gpus.get(node, {}).pop(idx, None)
        if usage:
            same = job_info and (job_info.job, job_info.job_start) == (usage.job_info.job, usage.job_info.job_start)
            tentative, usage.unconfirmed = usage.unconfirmed, None
            if tentative and same and exclusive:
                usage = tentative
            clock_set_back = time < usage.read_at - rules.longest_step
            if not same or clock_set_back:
                self._close_period(node, idx, usage)
                usage = None
            # A period stays open while quiet time is pending, so that idle time is counted in the period it was in.
            elif time > usage.until >= usage.totals.since + PERIOD_SECONDS and not usage.pending:
                self._close_period(node, idx, usage)
                usage.totals = UsageTotals.starting(usage.until)
        if job_info:
            usage = usage or GpuUsage(job_info, UsageTotals.starting(time), time)
            usage.job_info = job_info
        self._after.gpus.setdefault(node, {})[idx] = usage
        return usage

    def _close_period(self, node: str, idx: int, usage: GpuUsage) -> None:
        self._before.closed.append(ClosedPeriod(node, idx, usage.job_info, usage.totals, usage.until))

    def close(self) -> UsageState:
        """Release the GPUs that were not updated, and return the state for the next round."""
        for node, gpus in self._before.gpus.items():
            for idx, usage in gpus.items():
                if usage:
                    self._close_period(node, idx, usage)
                if not usage or usage.until < self._time:
                    tags = node, str(idx), self._view
                    self.points.append(JOB.point(self._time, *tags, state="free", idle=0, idle_for=0, **_NO_JOB))
        for one in self._before.closed:
            tags = one.node, str(one.idx), self._view
            self.points.append(SUMMARY.point(one.until, *tags, **_fields(one.job_info, one.totals)))
        return self._after
