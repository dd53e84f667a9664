"""What `[gpu]` has stored about a run's cards, beyond their totals: time lines, Xids and throttling."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from exporter.collectors.gpu.cards import CARD
from exporter.collectors.gpu.health import XID
from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.core.deadline import Deadline
from exporter.core.wording import count, duration, local_minute
from exporter.reports.job.nodes import Line, line, step_seconds
from exporter.store.store import Aggregate, Store, Window, node_groups

Gpu = tuple[str, int]  # the node, and Slurm's index

_FIELDS = ("utilization", "memory_used", "power_draw", "memory_utilization", "sm_activity", "tensor_activity")
_THROTTLES = {"throttled_thermal": "heat", "throttled_hardware": "its hardware"}
_XID_LAG_SECONDS = 5


class GpuLines(NamedTuple):
    utilization: Line
    memory_used: Line
    power_draw: Line
    memory_utilization: Line
    sm_activity: Line
    tensor_activity: Line


def gpu_name(gpu: Gpu) -> str:
    return f"{gpu[0]}:{gpu[1]}"


def read_lines(store: Store, job: str, nodes: Sequence[str], window: Window, deadline: Deadline) -> dict[Gpu, GpuLines]:
    found, step = {}, step_seconds(window)
    means: list[Aggregate] = [("mean", name) for name in _FIELDS]
    for group in node_groups(nodes):
        where = {"node": group, "job": job}
        for series in store.steps(JOB, means, window, deadline, seconds=step, by=["node", "idx"], where=where).series:
            lines = GpuLines(*(line(series.values, at + 1) for at in range(len(_FIELDS))))
            found[series.tags["node"], int(series.tags["idx"])] = lines
    return dict(sorted(found.items()))


def read_events(store: Store, cards: Mapping[str, Gpu], window: Window, deadline: Deadline) -> Iterator[str]:
    """Sentences about these cards, which are given by UUID. The power limit is left out: full load reaches it."""
    step, by = max(step_seconds(window), 60), ["uuid"]
    means: list[Aggregate] = [("mean", name) for name in _THROTTLES]
    for group in node_groups([node for node, _ in cards.values()]):
        during, where = Window(window.start, window.end + _XID_LAG_SECONDS), {"node": group}
        for series in store.select(XID, ["events", "critical"], during, deadline, by=[*by, "code"], where=where).series:
            if gpu := cards.get(series.tags["uuid"]):
                (first, _, critical), times = series.values[0], sum(row[1] for row in series.values)
                when = f"{count(times, 'time')}, first " * (times > 1) + f"at {local_minute(first / 1000)}"
                cause = (
                    "That points at the hardware: tell your administrators" if critical else "A program can cause that"
                )
                yield f"GPU {gpu_name(gpu)} reported Xid {series.tags['code']} {when}. {cause}."
        for series in store.steps(CARD, means, window, deadline, seconds=step, by=by, where=where).series:
            for at, cause in enumerate(_THROTTLES.values(), 1):
                shares = line(series.values, at)
                seconds = sum(part * (min(time + step, window.end) - max(time, window.start)) for time, part in shares)
                if seconds and (gpu := cards.get(series.tags["uuid"])):
                    yield f"GPU {gpu_name(gpu)} was slowed by {cause} for about {duration(seconds)}."
