"""Reads the usage periods near the two ends of a window whose other hours are rolled up."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from exporter.collectors.gpu_jobs.measurements import SUMMARY
from exporter.core.deadline import Deadline
from exporter.reports.waste.edges import EdgeReader
from exporter.reports.waste.periods import FIELDS, HEAD_FIELDS, SERIES, UsagePeriod
from exporter.reports.waste.query import NODE_GROUPS, GroupUsage, ended_waits, group_usage, widened
from exporter.reports.waste.rolled import read_periods
from exporter.reports.waste.rollup import gpu_view
from exporter.reports.waste.stalls import Gpu, counted_waits
from exporter.store.store import Condition, Rollups, Selection, Store, Window, node_groups, passes
from exporter.store.tiered import together

_DETAILS = ("energy", "energy_estimated", "instant_idle_seconds", "utilization_seconds", "memory_peak")


def _selected(select: Callable[[Sequence[str]], Selection], fields: Sequence[str], brief: bool) -> Selection:
    """With `brief`, the details are None, which spares the server a third of its time."""
    if not brief:
        return select(fields)
    found = select([name for name in fields if name not in _DETAILS])
    for at in (at for at, name in enumerate(fields, 1) if name in _DETAILS):
        for series in found.series:
            for row in series.values:
                row.insert(at, None)
    return found


def _begun_before(start: float, rolled: Mapping[Gpu, list[UsagePeriod]], *others: Selection) -> set[tuple[str, ...]]:
    """The series that have such a period."""
    since = 1 + FIELDS.index("since")
    return {(*gpu, one.view) for gpu, periods in rolled.items() for one in periods if one.since < start} | {
        gpu_view(series)
        for found in others
        for series in found.series
        if any(row[since] is not None and row[since] < start for row in series.values)
    }


class OuterUsage:
    """As `read_usage`, without the periods that end in the `inner` hours, where no GPU may have two views."""

    def __init__(self, store: Store, rollups: Rollups, window: Window, inner: Window, deadline: Deadline) -> None:
        self._store = store
        self._rollups = rollups
        self._inner = inner
        self._deadline = deadline
        self._whole, self._closing = widened(window)
        outer = [part for rolled in self._closing.within(rollups.hours) for part in rolled.outside(inner)]
        self._rolled = read_periods(rollups, outer, deadline)

    def read(self, *, brief: bool = False, nodes: Collection[str] | None = None) -> Iterator[GroupUsage]:
        # InfluxDB 1 and 2 give most of a query to one core.
        with ThreadPoolExecutor(3) as pool:
            yield from pool.map(partial(self._group, brief), NODE_GROUPS if nodes is None else node_groups(nodes))

    def _group(self, brief: bool, nodes: Condition) -> GroupUsage:
        store, whole, deadline, where = self._store, self._whole, self._deadline, {"node": nodes}

        def not_rolled_up(fields: Sequence[str]) -> Selection:
            return together(
                store.select(SUMMARY, fields, part, deadline, by=SERIES, where=where, sparse=part.start > whole.start)
                for part in self._closing.outside(self._rollups.hours)
            )

        edges = EdgeReader(store, self._rollups, whole, where, deadline)
        summaries = _selected(not_rolled_up, FIELDS, brief)
        last = edges.unsummarized(_selected(edges.last, FIELDS, brief), self._inner)
        # Copies, since they are cut to the window.
        rolled = {gpu: list(map(replace, some)) for gpu, some in self._rolled.items() if passes(gpu[0], nodes)}
        wanted = _begun_before(whole.start, rolled, summaries, last)
        first = _selected(partial(edges.first_of, wanted), HEAD_FIELDS, brief)
        waits = ended_waits(store, self._closing, where, deadline)
        usage = group_usage(summaries, last, first, waits, whole, rolled)
        return usage._replace(waits=[(gpu, counted_waits(some, None, whole)) for gpu, some in waits.items()])
