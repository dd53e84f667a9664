"""What `[job_usage]` has stored about a run, node by node."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from exporter.collectors.job_usage.measurements import USAGE
from exporter.core.deadline import Deadline
from exporter.sources.slurm.accounting.records import Run
from exporter.store.store import Aggregate, Store, Window, node_groups

Line = list[tuple[float, float]]  # times and values

_STEPS = (1, 10, 60, 300, 900, 3600, 4 * 3600, 86400)
_MOST_STEPS = 300
_PRESSURES = ("cpu", "memory", "io")
_AGGREGATES: list[Aggregate] = [
    ("mean", "cpus_used"),
    ("max", "memory"),
    *(("max", name) for name in ("cpus_used", "memory_peak", "oom_kills", "cpus")),
    *(("mean", f"{resource}_pressure") for resource in _PRESSURES),
]


class NodeUse(NamedTuple):
    """None is not known."""

    read_until: float
    cpus: int | None
    cpus_used: float | None  # the mean
    cpus_peak: float | None  # of a round
    memory_peak: int | None
    oom_kills: int | None
    pressure: dict[str, float]  # the mean percent of the time in which some task waited, by resource
    cpu_line: Line
    memory_line: Line


def step_seconds(window: Window) -> int:
    return next((step for step in _STEPS if window.end - window.start <= step * _MOST_STEPS), _STEPS[-1])


def line(rows: Sequence[Sequence[Any]], column: int) -> Line:
    return [(row[0] / 1000, row[column]) for row in rows if row[column] is not None]


def read_nodes(
    store: Store, run: Run, nodes: Sequence[str], window: Window, began: float, deadline: Deadline
) -> dict[str, NodeUse]:
    """`began` is when the counters started, which a resize does not repeat."""
    found = {}
    for group in node_groups(nodes):
        where = {"node": group, "job_id": run.id}
        last = store.select(USAGE, ["cpu_seconds", "job_id"], window, deadline, by=["node"], where=where, only="last")
        latest = {series.tags["node"]: series.values[0] for series in last.series}
        steps = store.steps(
            USAGE, _AGGREGATES, window, deadline, seconds=step_seconds(window), by=["node"], where=where
        )
        for series in (series for series in steps.series if series.tags["node"] in latest):
            node, rows = series.tags["node"], series.values
            stamp, cpu_seconds, _ = latest[node]
            busy, age = line(rows, 1), stamp / 1000 - began - run.suspended
            rates = [cpu_seconds / age] if cpu_seconds is not None and age >= 1 else []
            # On all nodes but the first, the counter may start afresh with each step.
            rates += [fmean(value for _, value in busy)] if busy and node != nodes[0] else []
            peak, memory, kills, cpus = (
                max((value for _, value in line(rows, at)), default=None) for at in range(3, 7)
            )
            pressures = {name: line(rows, at) for at, name in enumerate(_PRESSURES, 7)}
            found[node] = NodeUse(
                stamp / 1000,
                None if cpus is None else int(cpus),
                max(rates, default=None),
                peak,
                None if memory is None else int(memory),
                None if kills is None else int(kills),
                {name: fmean(value for _, value in some) for name, some in pressures.items() if some},
                busy,
                line(rows, 2),
            )
    return {node: found[node] for node in nodes if node in found}
