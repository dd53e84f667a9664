"""The points about one allocated GPU."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import asdict

from exporter.collectors.gpu_jobs.assignment import Assignment
from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY, WAIT
from exporter.collectors.gpu_jobs.stall import Wait
from exporter.collectors.gpu_jobs.usage import GpuUsage, JobInfo, UsageTotals, mean_utilization
from exporter.core.points import Point, Value
from exporter.sources.devices.records import DeviceReading

_NO_JOB: dict[str, Value] = {"idle": 0, "stalled": 0, "job": "", "user": "", "account": "", "partition": ""}
_NO_UTILIZATION = "the card gave no utilization"


class AllocatedGpu(NamedTuple):
    """In one round."""

    node: str
    assignment: Assignment
    job_info: JobInfo | None
    time: float
    state: str
    usage: GpuUsage | None

    @property
    def known(self) -> bool:
        return self.state in ("busy", "quiet", "idle")


def _period(job_info: JobInfo, totals: UsageTotals) -> dict[str, Value]:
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


class GpuPoints(NamedTuple):
    view: str
    stalled_after: float

    def allocated(self, gpu: AllocatedGpu, stalled_for: float) -> Point:
        assignment, usage, idle = gpu.assignment, gpu.usage, gpu.state == "idle"
        reason = None if gpu.known else assignment.reason.text if assignment.reason else _NO_UTILIZATION
        fields: dict[str, Value] = {"state": gpu.state, "reason": reason}
        if usage:
            fields |= {"idle": int(idle), "stalled": int(stalled_for > 0)}
            fields |= _period(usage.job_info, usage.totals) | self._wait_fields(usage, usage.wait)
            if gpu.known:
                fields |= {"idle_for": round(usage.quiet_for, 3) if idle else 0, "stalled_for": stalled_for}
            if assignment.card:
                fields |= _evidence(assignment.card)
        else:
            fields |= _NO_JOB
        return Point(JOB, gpu.time, (gpu.node, str(assignment.idx), self.view), fields)

    def free(self, node: str, idx: int, time: float) -> Point:
        return JOB.point(time, node, str(idx), self.view, state="free", idle_for=0, stalled_for=0, **_NO_JOB)

    def summary(
        self, node: str, idx: int, job_info: JobInfo, totals: UsageTotals, until: float, uuid: str | None
    ) -> Point:
        return SUMMARY.point(until, node, str(idx), self.view, **_period(job_info, totals), uuid=uuid)

    def waits(self, node: str, idx: int, usage: GpuUsage, waits: Iterable[Wait | None]) -> Iterator[Point]:
        for wait in waits:
            if wait and (fields := self._wait_fields(usage, wait)):
                fields |= {"job": usage.job_info.job, "job_start": usage.job_info.job_start}
                yield WAIT.point(wait.until, node, str(idx), self.view, **fields)

    def _wait_fields(self, usage: GpuUsage, wait: Wait | None) -> dict[str, Value]:
        """Empty unless the wait may be part of a stall that only `waste` can find."""
        if not (wait and usage.several_nodes) or wait.until - wait.since < self.stalled_after:
            return {}
        return {"waiting_since": wait.since, "spinning": int(wait.spinning), "stalled_after": self.stalled_after}
