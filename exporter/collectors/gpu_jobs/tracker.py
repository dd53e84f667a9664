"""Follows every allocated GPU from round to round, and writes its points and summaries."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from exporter.collectors.gpu_jobs.assignment import NO_CARD, UNKNOWN_JOB, UNREAD, Assignment
from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY, WAIT
from exporter.collectors.gpu_jobs.stall import Wait, common_wait, is_component
from exporter.collectors.gpu_jobs.usage import GpuUsage, IdleRules, JobInfo, UsageTotals, mean_utilization
from exporter.core.points import Point, Value
from exporter.sources.devices.records import DeviceReading

# Longer periods make `waste` faster, but losing state_dir loses the open period.
PERIOD_SECONDS = 6 * 3600

_NO_JOB = {"job": "", "user": "", "account": "", "partition": ""}
_FREE: dict[str, Value] = {"state": "free", "idle": 0, "idle_for": 0, "stalled": 0, "stalled_for": 0, **_NO_JOB}
_NO_UTILIZATION = "the card gave no utilization"


class ClosedPeriod(Struct, array_like=True):
    node: str
    idx: int
    job_info: JobInfo
    totals: UsageTotals
    until: float
    uuid: str | None = None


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
    stalled: bool = False


class _Gpu(NamedTuple):
    """An allocated GPU in this round."""

    node: str
    assignment: Assignment
    job_info: JobInfo | None
    time: float
    state: str
    usage: GpuUsage | None = None


def _fields(job_info: JobInfo, totals: UsageTotals) -> dict[str, Value]:
    return asdict(job_info) | {key: value and round(value, 3) for key, value in asdict(totals).items()}


def _evidence(card: DeviceReading) -> dict[str, Value]:
    utilization, samples = mean_utilization(card)
    traffic = card.mean("memory_utilization")
    fields: dict[str, Value] = {
        "uuid": card.uuid,
        "utilization": utilization,
        "samples": samples,
        "memory_used": card.memory_used,
        "memory_utilization": traffic and round(traffic, 2),
        "power_draw": card.power_draw,
        "power_limit": card.power_limit,
        "processes": None if card.processes is None else len(card.processes),
    }
    if card.activity:
        fields |= {name: getattr(card.activity, name) for name in ("sm_activity", "tensor_activity", "dram_activity")}
    return fields


class UsageTracker:
    """For one round: call `update` with each assignment, then `close`, which fills `points` and `results`."""

    def __init__(self, usage: UsageState, view: str, time: float, stalled_after: float) -> None:
        self.points: list[Point] = []
        self.results: list[GpuResult] = []
        self._view = view
        self._time = time
        self._stalled_after = stalled_after
        self._before = usage
        self._after = UsageState()
        self._gpus: list[_Gpu] = []

    def update(
        self, node: str, assignment: Assignment, job_info: JobInfo | None, read_at: float, rules: IdleRules
    ) -> None:
        card, time = assignment.card, read_at if assignment.card else self._time
        state, usage = assignment.reason.state if assignment.reason else "unknown", None
        unread = assignment.reason in (UNREAD, NO_CARD)
        if assignment.idx is not None:
            usage = self._current_usage(node, assignment.idx, job_info, time, rules, exclusive=bool(card) or unread)
        if usage:
            usage.unread = unread
            usage.several_nodes = bool(assignment.job and len(assignment.job.gres) > 1)
            if card:
                usage.add_reading(card, time, rules)
                state = usage.state(rules)
            else:
                usage.skip_reading(keep_counter=state == "unknown")
            usage.until = max(usage.until, time)
        self._gpus.append(_Gpu(node, assignment, job_info, time, state, usage))

    def mark_rest_unknown(self, node: str, rules: IdleRules) -> None:
        """For a node whose allocated GPUs Slurm has not reported: those allocated before may still be."""
        for idx in list(self._before.gpus.get(node, ())):
            self.update(node, Assignment(idx, None, reason=UNKNOWN_JOB), None, self._time, rules)

    def _common_waits(self) -> dict[JobInfo | None, Wait | None]:
        """For each job whose GPUs all wait. An exporter that reads only some of them cannot tell."""
        waits: defaultdict[JobInfo, list[Wait]] = defaultdict(list)
        for gpu in self._gpus:
            if gpu.usage and gpu.usage.wait:
                waits[gpu.usage.job_info].append(gpu.usage.wait)
        return {
            job: common_wait(some)
            for job, some in waits.items()
            if len(some) == job.job_gpus and not is_component(job.job)
        }

    def _count_stall(self, usage: GpuUsage, common: Wait | None) -> float:
        """How long the GPU has been stalled. One that has stopped while the others spin is idle instead."""
        usage.stall_pending = False
        if not (common and usage.wait and usage.wait.spinning):
            return 0
        if common.until - common.since < self._stalled_after:
            usage.stall_pending = True
            return 0
        usage.add_stall(common)
        return round(common.until - common.since, 3)

    def _wait_fields(self, usage: GpuUsage, wait: Wait | None) -> dict[str, Value]:
        """Empty unless the wait may be part of a stall that only `waste` can find."""
        if not (wait and usage.several_nodes) or wait.until - wait.since < self._stalled_after:
            return {}
        return {"waiting_since": wait.since, "spinning": int(wait.spinning), "stalled_after": self._stalled_after}

    def _write_waits(self, node: str, idx: int | None, usage: GpuUsage, waits: Iterable[Wait | None]) -> None:
        for wait in waits:
            if wait and (fields := self._wait_fields(usage, wait)):
                job = {"job": usage.job_info.job, "job_start": usage.job_info.job_start, **fields}
                self.points.append(WAIT.point(wait.until, node, str(idx), self._view, **job))

    def _write(self, gpu: _Gpu, common: Wait | None) -> GpuResult:
        node, assignment, job_info, time, state, usage = gpu
        if assignment.idx is None:
            return GpuResult(job_info, state)
        tags, card = (node, str(assignment.idx), self._view), assignment.card
        known = bool(card) and state != "unknown"
        reason = None if known else assignment.reason.text if assignment.reason else _NO_UTILIZATION
        if not usage:
            self.points.append(JOB.point(time, *tags, state=state, reason=reason, idle=0, stalled=0, **_NO_JOB))
            return GpuResult(None, state)
        stalled_for, quiet_for = self._count_stall(usage, common), round(usage.quiet_for, 3)
        fields: dict[str, Value] = {"state": state, "reason": reason, "idle": int(state == "idle")}
        fields |= _fields(usage.job_info, usage.totals) | self._wait_fields(usage, usage.wait)
        fields["stalled"] = int(stalled_for > 0)
        if known:
            fields |= {"idle_for": quiet_for if state == "idle" else 0, "stalled_for": stalled_for}
        if card:
            fields |= _evidence(card)
        self.points.append(Point(JOB, time, tags, fields))
        self._write_waits(node, assignment.idx, usage, usage.ended_waits)
        delta, usage.unreported, usage.ended_waits = usage.unreported, None, ()
        busy_share = usage.busy_readings / usage.readings if usage.readings else state == "busy"
        usage.readings = usage.busy_readings = 0
        job_id = assignment.job.id if assignment.job else 0
        return GpuResult(job_info, state, delta, busy_share if known else 0, job_id, quiet_for, stalled_for > 0)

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
            # A period stays open while idle or stalled time is pending, so that it counts in the period it was in.
            elif time > usage.until >= usage.totals.since + PERIOD_SECONDS and not (
                usage.pending or usage.stall_pending
            ):
                self._close_period(node, idx, usage)
                usage.totals = UsageTotals.starting(usage.until)
        if job_info:
            usage = usage or GpuUsage(job_info, UsageTotals.starting(time), time)
            usage.job_info = job_info
        self._after.gpus.setdefault(node, {})[idx] = usage
        return usage

    def _close_period(self, node: str, idx: int, usage: GpuUsage) -> None:
        self._before.closed.append(ClosedPeriod(node, idx, usage.job_info, usage.totals, usage.until, usage.uuid))
        self._write_waits(node, idx, usage, [usage.wait])

    def close(self) -> UsageState:
        """Release the GPUs that were not updated, and return the state for the next round."""
        common = self._common_waits()
        self.results = [self._write(gpu, common.get(gpu.job_info)) for gpu in self._gpus]
        for node, gpus in self._before.gpus.items():
            for idx, usage in gpus.items():
                if usage:
                    self._close_period(node, idx, usage)
                if not usage or usage.until < self._time:
                    tags = node, str(idx), self._view
                    self.points.append(JOB.point(self._time, *tags, **_FREE))
        for one in self._before.closed:
            tags = one.node, str(one.idx), self._view
            self.points.append(SUMMARY.point(one.until, *tags, uuid=one.uuid, **_fields(one.job_info, one.totals)))
        return self._after
