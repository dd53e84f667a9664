"""Ranks jobs, users or accounts by the GPU-hours that they held, and by what they made of them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from math import inf
from sys import intern
from typing import NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.wording import iso_time
from exporter.reports.rows import HIDDEN, NONE, Cell
from exporter.reports.waste.coverage import Coverage, coverage
from exporter.reports.waste.periods import UsagePeriod
from exporter.reports.waste.query import read_usage
from exporter.reports.waste.stalls import Stalls
from exporter.reports.waste.sums import UsageSums
from exporter.sources.devices.remote.hosts import fold
from exporter.store.store import Store, Window

_NAMES = {
    "job": ("job", "user", "account", "partition", "gpus"),
    "user": ("user", "jobs"),
    "account": ("account", "jobs"),
}
_FIGURES = (
    "allocated_gpu_hours",
    "seen_gpu_hours",
    "idle_gpu_hours",
    "seen_percent",
    "idle_percent",
    "energy_kwh",
    "estimated_kwh",
    "instant_idle_gpu_hours",
)
# New columns go last, since a script may count the columns of the CSV.
_PLACE = ("nodes", "start", "end")  # of a job
_USE = ("stalled_gpu_hours", "mean_utilization_percent", "peak_memory_gib")
# The column of each order, and the sign that puts the most wasteful row first.
_ORDERS = {
    "idle": ("idle_gpu_hours", -1),
    "stalled": ("stalled_gpu_hours", -1),
    "utilization": ("mean_utilization_percent", 1),
    "memory": ("peak_memory_gib", 1),
}
_round_time = lru_cache(maxsize=2**14)(iso_time)  # many jobs are last seen in the same round


class Ranking(NamedTuple):
    by: str
    window: Window
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    ambiguous: Counter[str]  # the GPUs whose job is ambiguous at the window's end, by reason
    other_clusters: list[str]  # that have GPU jobs in the window; "" for those without the tag
    coverage: Coverage | None


class _Run(UsageSums):
    """A job from one start to its end or its requeueing."""

    job: str
    start: int
    account: str
    partition: str
    user: str = HIDDEN
    nodes: tuple[str, ...] = ()
    gpus: int = 0
    end: float = 0

    def add(self, node: str, period: UsagePeriod) -> None:
        if node not in self.nodes:
            self.nodes += (node,)
        if period.user and self.user == HIDDEN:
            self.user = intern(period.user)
        self.gpus = max(self.gpus, period.job_gpus)
        self.end = max(self.end, period.until)
        self.add_period(period)


def _read_runs(store: Store, window: Window, deadline: Deadline) -> tuple[Iterable[_Run], Counter[str], set[str]]:
    """With the ambiguous GPUs and the other clusters."""
    runs: dict[tuple[str, int], _Run] = {}
    ambiguous: Counter[str] = Counter()
    others: set[str] = set()
    stalls = Stalls(window)
    for usage in read_usage(store, window, deadline):
        ambiguous += usage.ambiguous
        others |= usage.other_clusters
        for gpu, waits in usage.waits:
            stalls.add(gpu, waits)
        for (node, _), periods in usage.periods:
            for period in periods:
                if (run := runs.get(key := (period.job, period.job_start))) is None:
                    run = runs[key] = _Run(*key, intern(period.account or NONE), intern(period.partition or NONE))
                run.add(node, period)
    for run in runs.values():
        if stalled := stalls.seconds(run.job, run.start, run.gpus):
            run.include_stall(sum(stalled.values()))
    return runs.values(), ambiguous, others


def rank(
    store: Store,
    window: Window,
    by: str,
    interval: float,
    deadline: Deadline,
    only: Mapping[str, Collection[str]] = {},
    sort: str = "idle",
) -> Ranking:
    """`only` has the names to keep, under `user` or `account`."""
    runs, ambiguous, others = _read_runs(store, window, deadline)
    groups: dict[tuple[str, ...], list[_Run]] = {}
    for kind, names in only.items():
        runs = [run for run in runs if getattr(run, kind) in names]
    for run in runs:
        groups.setdefault((run.job, run.user) if by == "job" else (getattr(run, by),), []).append(run)
    is_job = by == "job"
    columns = _NAMES[by] + _FIGURES + _PLACE * is_job + _USE
    rows = [
        (*_names(by, some), *_figures(some, window), *(_place(some) if is_job else ()), *_use(some))
        for some in groups.values()
    ]
    column, sign = _ORDERS[sort]
    first, allocated = columns.index(column), columns.index("allocated_gpu_hours")
    unknown = inf if sign > 0 else 0  # never ahead of a row that is known to waste

    def order(row: tuple[Cell, ...]) -> tuple[float, float, Cell]:
        figure = row[first]
        return unknown if figure is None else sign * float(figure), -float(row[allocated] or 0), row[0]

    rows.sort(key=order)
    covered = coverage(store, window, interval, deadline)
    return Ranking(by, window, columns, rows, ambiguous, sorted(others), covered)


def figures_by(store: Store, window: Window, by: str, deadline: Deadline) -> dict[str, dict[str, Cell]]:
    """The ranking's figures for each user, account or partition."""
    groups: dict[str, list[_Run]] = {}
    for run in _read_runs(store, window, deadline)[0]:
        groups.setdefault(getattr(run, by), []).append(run)
    return {name: dict(zip(_FIGURES, _figures(runs, window), strict=True)) for name, runs in groups.items()}


def _place(runs: list[_Run]) -> tuple[Cell, ...]:
    """The nodes on which its GPUs were read, its first start, and its last reading."""
    nodes = sorted({node for run in runs for node in run.nodes})
    return (
        fold(nodes) if nodes[1:] else nodes[0],
        iso_time(min(run.start for run in runs)),
        _round_time(max(run.end for run in runs)),
    )


def _names(by: str, runs: list[_Run]) -> tuple[Cell, ...]:
    if by != "job":
        return getattr(runs[0], by), len({run.job for run in runs})
    last = max(runs, key=lambda run: run.start)
    return last.job, last.user, last.account, last.partition, last.gpus


def _figures(runs: Iterable[_Run], window: Window) -> tuple[Cell, ...]:
    allocated = seen = idle = instant_idle = estimated = 0.0
    energy = None
    for run in runs:
        # From Slurm's own start and count, so that time without readings counts as allocated but not seen.
        allocated += max(run.gpus * (run.end - max(run.start, window.start)), run.seen)
        seen += run.seen
        idle += run.idle
        instant_idle += run.instant_idle
        if run.energy is not None:
            energy = (energy or 0) + run.energy
            estimated += run.estimated
    return (
        round(allocated / 3600, 6),
        round(seen / 3600, 6),
        round(idle / 3600, 6) if seen else None,
        round(100 * seen / allocated, 1) if seen else 0.0,
        round(100 * idle / seen, 1) if seen else None,
        None if energy is None else round(energy / 3.6e6, 7),
        None if energy is None else round(estimated / 3.6e6, 7),
        round(instant_idle / 3600, 6) if seen else None,
    )


def _use(runs: Iterable[_Run]) -> tuple[Cell, ...]:
    utilization = seen = 0.0
    stalled = memory = None
    for run in runs:
        utilization += run.utilization_seconds
        seen += run.utilization_seen
        if run.stalled is not None and run.seen:
            stalled = (stalled or 0) + run.stalled
        if run.memory_peak is not None and run.memory_peak >= (memory or 0):
            memory = run.memory_peak
    return (
        None if stalled is None else round(stalled / 3600, 6),
        round(utilization / seen, 1) if seen else None,
        None if memory is None else round(memory / 2**30, 3),
    )
