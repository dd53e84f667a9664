"""Follows every allocated GPU from round to round, and finds the jobs that are stalled."""

from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from exporter.collectors.gpu_jobs.assignment import NO_CARD, UNKNOWN_JOB, UNREAD, Assignment
from exporter.collectors.gpu_jobs.gpu_points import AllocatedGpu, GpuPoints
from exporter.collectors.gpu_jobs.stall import Wait, common_wait, is_component
from exporter.collectors.gpu_jobs.usage import GpuUsage, IdleRules, JobInfo, UsageTotals
from exporter.core.points import Point

# Longer periods make `waste` faster, but losing state_dir loses the open period.
PERIOD_SECONDS = 6 * 3600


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


class UsageTracker:
    """For one round: call `update` with each assignment, then `close`, which fills `points` and `results`."""

    def __init__(self, usage: UsageState, view: str, time: float, stalled_after: float) -> None:
        self.points: list[Point] = []
        self.results: list[GpuResult] = []
        self._points = GpuPoints(view, stalled_after)
        self._time = time
        self._stalled_after = stalled_after
        self._before = usage
        self._after = UsageState()
        self._gpus: list[AllocatedGpu] = []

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
        self._gpus.append(AllocatedGpu(node, assignment, job_info, time, state, usage))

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

    def _finish(self, gpu: AllocatedGpu, common: Wait | None) -> GpuResult:
        node, assignment, job_info, _, state, usage = gpu
        if assignment.idx is None:
            return GpuResult(job_info, state)
        stalled_for = self._count_stall(usage, common) if usage else 0
        self.points.append(self._points.allocated(gpu, stalled_for))
        if not usage:
            return GpuResult(None, state)
        self.points += self._points.waits(node, assignment.idx, usage, usage.ended_waits)
        delta, usage.unreported, usage.ended_waits = usage.unreported, None, ()
        busy_share = usage.busy_readings / usage.readings if usage.readings else state == "busy"
        usage.readings = usage.busy_readings = 0
        job_id, quiet_for = assignment.job.id if assignment.job else 0, round(usage.quiet_for, 3)
        return GpuResult(job_info, state, delta, busy_share if gpu.known else 0, job_id, quiet_for, stalled_for > 0)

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
        self.points += self._points.waits(node, idx, usage, [usage.wait])

    def close(self) -> UsageState:
        """Release the GPUs that were not updated, and return the state for the next round."""
        common = self._common_waits()
        self.results = [self._finish(gpu, common.get(gpu.job_info)) for gpu in self._gpus]
        for node, gpus in self._before.gpus.items():
            for idx, usage in gpus.items():
                if usage:
                    self._close_period(node, idx, usage)
                if not usage or usage.until < self._time:
                    self.points.append(self._points.free(node, idx, self._time))
        for one in self._before.closed:
            self.points.append(self._points.summary(one.node, one.idx, one.job_info, one.totals, one.until, one.uuid))
        return self._after
