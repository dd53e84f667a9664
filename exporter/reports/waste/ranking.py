"""Ranks jobs, users or accounts by the GPU-hours that they held, and by what they made of them."""

import bisect
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from math import inf
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.wording import iso_time
from exporter.reports.rows import Cell
from exporter.reports.waste.coverage import Coverage, coverage
from exporter.reports.waste.figures import FIGURES, USE, Totals
from exporter.reports.waste.runs import Run, Runs
from exporter.sources.devices.remote.hosts import fold
from exporter.store.store import Store, Window

Row = tuple[Cell, ...]
Only = Mapping[str, Collection[str]]  # the names to keep, under `user` or `account`

_NAMES = {
    "job": ("job", "user", "account", "partition", "gpus"),
    "user": ("user", "jobs"),
    "account": ("account", "jobs"),
}
# New columns go last, since a script may count the columns of the CSV.
_PLACE = ("nodes", "start", "end")  # of a job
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
    rows: list[Row]  # the top ones
    total: int  # of all rows
    stalled: list[tuple[str, float]]  # the name and stalled GPU-hours of each of all rows that has some
    ambiguous: Counter[str]  # the GPUs whose job is ambiguous at the window's end, by reason
    other_clusters: list[str]  # that have GPU jobs in the window; "" for those without the tag
    coverage: Coverage | None


def _kept(runs: Iterable[Run], only: Only) -> list[Run]:
    for kind, kept in only.items():
        runs = [run for run in runs if getattr(run, kind) in kept]
    return list(runs)


def _grouped(runs: Iterable[Run], only: Only, *names: str) -> dict[Any, list[Run]]:
    groups, key = defaultdict(list), attrgetter(*names)
    for run in _kept(runs, only):
        groups[key(run)].append(run)
    return groups


def _order(columns: tuple[str, ...], sort: str) -> Callable[[Row], tuple[float, float, Cell]]:
    column, sign = _ORDERS[sort]
    first, allocated = columns.index(column), columns.index("allocated_gpu_hours")
    unknown = inf if sign > 0 else 0  # never ahead of a row that is known to waste

    def order(row: Row) -> tuple[float, float, Cell]:
        figure = row[first]
        return unknown if figure is None else sign * float(figure), -float(row[allocated] or 0), row[0]

    return order


def _owner_rows(runs: Runs, by: str, only: Only, since: float) -> Iterator[Row]:
    totals: defaultdict[str, Totals] = defaultdict(Totals)
    for batch in runs.batches(brief=True, users=only.get("user")):
        for (name, _), some in _grouped(batch, only, by, "user").items():
            totals[name].add_runs(some, since)
    for name, some in _grouped(runs.rest_of_brief(), only, by).items():
        totals[name].add_runs(some, since)
    return ((name, one.jobs, *one.figures(), *one.use()) for name, one in totals.items())


def _job_row(runs: list[Run], since: float) -> Row:
    """Its place is the nodes on which its GPUs were read, its first start, and its last reading."""
    last, totals = max(runs, key=lambda run: run.start), Totals().add_runs(runs, since)
    nodes = sorted({node for run in runs for node in run.nodes})
    return (
        *(last.job, last.user, last.account, last.partition, last.gpus),
        *totals.figures(),
        fold(nodes) if nodes[1:] else nodes[0],
        iso_time(min(run.start for run in runs)),
        _round_time(max(run.end for run in runs)),
        *totals.use(),
    )


class _Leaders(NamedTuple):
    jobs: set[tuple[str, str]]  # with their users
    total: int
    stalled: list[tuple[str, float]]


def _leaders(runs: Runs, only: Only, sort: str, top: int, since: float) -> _Leaders:
    """The top jobs by idle or stalled time. Brief runs are enough for that, and few of them need their totals."""
    best: list[tuple[float, float, str, str]] = []
    total, stalled, seconds = 0, [], attrgetter(sort)

    def least() -> float:
        return -3600 * best[-1][0] - 0.01 if len(best) >= top else 0

    for batch in runs.batches(brief=True, users=only.get("user")):
        batch, needed = _kept(batch, only), least()
        starts = Counter(map(attrgetter("job"), batch))
        chances = [run for run in batch if (seconds(run) or 0) >= needed or run.stalled or starts[run.job] > 1]
        jobs = _grouped(chances, {}, "job", "user")
        total += len(jobs) + len(batch) - len(chances)
        for (job, user), some in jobs.items():
            if len(some) == 1 and not some[0].stalled and (seconds(some[0]) or 0) < least():
                continue
            totals = Totals().add_runs(some, since)
            stalled += [(job, hours)] if (hours := round((totals.stalled or 0) / 3600, 6)) else []
            entry = -round((seconds(totals) or 0) / 3600, 6), -round(totals.allocated / 3600, 6), job, user
            if len(best) < top or entry < best[-1]:
                bisect.insort(best, entry)
                del best[top:]
    return _Leaders({(job, user) for _, _, job, user in best}, total, stalled)


def _job_rows(runs: Runs, only: Only, since: float, chosen: set[tuple[str, str]] | None) -> Iterator[Row]:
    users = only.get("user") if chosen is None else {user for _, user in chosen}
    for batch in runs.batches(brief=False, users=users):
        for job, some in _grouped(batch, only, "job", "user").items():
            if chosen is None or job in chosen:
                yield _job_row(some, since)


def rank(
    store: Store,
    window: Window,
    by: str,
    interval: float,
    deadline: Deadline,
    only: Only = MappingProxyType({}),
    sort: str = "idle",
    top: int | None = None,
) -> Ranking:
    columns = _NAMES[by] + FIGURES + _PLACE * (by == "job") + USE
    total, stalled, leaders, at = 0, [], None, columns.index("stalled_gpu_hours")

    def counted(rows: Iterable[Row]) -> Iterator[Row]:
        nonlocal total
        for row in rows:
            total += 1
            if hours := row[at]:
                stalled.append((str(row[0]), float(hours)))
            yield row

    top_by_time = top if by == "job" and sort in ("idle", "stalled") else None
    runs = Runs(store, window, deadline, brief=bool(top_by_time))
    with ThreadPoolExecutor(1) as pool:
        covered = pool.submit(coverage, store, window, interval, deadline)
        if top_by_time:
            leaders = _leaders(runs, only, sort, top_by_time, window.start)
            runs.complete(leaders.jobs)
        found = counted(
            _job_rows(runs, only, window.start, leaders and leaders.jobs)
            if by == "job"
            else _owner_rows(runs, by, only, window.start)
        )
        order = _order(columns, sort)
        rows = heapq.nsmallest(top, found, key=order) if top else sorted(found, key=order)
    if leaders:
        _, total, stalled = leaders
    others = sorted(runs.other_clusters)
    return Ranking(by, window, columns, rows, total, stalled, runs.ambiguous, others, covered.result())


def figures_by(store: Store, window: Window, by: str, deadline: Deadline) -> dict[str, dict[str, Cell]]:
    """The seen and idle GPU-hours and the energy of each user, account or partition."""
    found = {}
    for name, runs in _grouped(Runs(store, window, deadline).sums(), {}, by).items():
        figures = dict(zip(FIGURES, Totals().add_runs(runs, window.start).figures(), strict=True))
        found[name] = {column: figures[column] for column in ("seen_gpu_hours", "idle_gpu_hours", "energy_kwh")}
    return found
