"""The GPUs' readings at the two ends of a window, which say how much of a period lies inside it."""

from collections.abc import Mapping, Sequence
from typing import Literal

from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY
from exporter.core.deadline import Deadline
from exporter.core.times import HOUR, hour_start
from exporter.reports.waste.periods import SERIES
from exporter.reports.waste.rollup import HEAD_SECONDS, LAST_FIELDS, READINGS, gpu_view
from exporter.store.influxdb import keep_only
from exporter.store.store import Condition, Rollups, Selection, Store, Window, node_groups
from exporter.store.tiered import together

_ROUND_SECONDS = 60


class EdgeReader:
    """Each answer has one row for each series. With `rollups`, it needs no raw points at a local midnight."""

    def __init__(
        self, store: Store, rollups: Rollups | None, window: Window, where: Mapping[str, Condition], deadline: Deadline
    ) -> None:
        self._store = store
        self._rollups = rollups
        self._window = window
        self._where = where
        self._deadline = deadline

    def first(self, fields: Sequence[str]) -> Selection:
        start, end = self._window
        if self._rollups and self._rollups.expired.holds(start):
            return self._kept("after", fields, Window(start, start))
        return self._raw(fields, Window(start, min(start + HEAD_SECONDS, end)), "first")

    def first_of(self, wanted: set[tuple[str, ...]], fields: Sequence[str]) -> Selection:
        """A quicker `first`, which may lack the series that are not `wanted`."""
        start, end = self._window
        if not wanted:
            return together([])
        if self._rollups and self._rollups.expired.holds(start):
            return self.first(fields)
        soon = Window(start, min(start + _ROUND_SECONDS, end))
        found = self._store.select(
            JOB, fields, soon, self._deadline, by=SERIES, where=self._where, only="first", sparse=True
        )
        later = [
            EdgeReader(self._store, self._rollups, self._window, {"node": nodes}, self._deadline).first(fields)
            for nodes in node_groups([node for node, _, _ in wanted - set(map(gpu_view, found.series))])
        ]
        return keep_only("first", together([found, *later])) if later else found

    def last(self, fields: Sequence[str]) -> Selection:
        """Its rows have LAST_FIELDS too."""
        fields, window = (*fields, *LAST_FIELDS), self._window
        if not (rollups := self._rollups):
            return self._raw(fields, window, "last")
        # Looking for the last raw point in each shard of a long window would take longer than all the rest.
        last_hour = min(rollups.hours.end, hour_start(window.end)) - HOUR
        skipped = Window(rollups.hours.start, max(last_hour, rollups.expired.end))
        parts = [self._raw(fields, part, "last") for part in window.outside(skipped)]
        parts += [self._kept("silent", fields, part) for part in window.within(skipped)]
        if rollups.expired.holds(window.end):
            parts.append(self._kept("before", fields, Window(window.end, window.end)))
        return keep_only("last", together(parts))

    def unsummarized(self, last: Selection, hours: Window) -> Selection:
        """`last`, without the readings whose period has its summary in these hours."""
        old = {
            tuple(series.tags.items()): series.values[0][0]
            for series in last.series
            if series.values[0][1] and series.values[0][0] < 1000 * hours.end
        }
        closed = set()
        for nodes in node_groups([dict(tags)["node"] for tags in old]):
            during, where = Window(max(min(old.values()) / 1000, hours.start), hours.end).without_end, {"node": nodes}
            found = self._store.select(SUMMARY, ["since"], during, self._deadline, by=SERIES, where=where, only="last")
            for series in found.series:
                if (tags := tuple(series.tags.items())) in old and series.values[0][0] >= old[tags]:
                    closed.add(tags)
        return last._replace(series=[series for series in last.series if tuple(series.tags.items()) not in closed])

    def _raw(self, fields: Sequence[str], window: Window, only: Literal["first", "last"]) -> Selection:
        return self._store.select(JOB, fields, window, self._deadline, by=SERIES, where=self._where, only=only)

    def _kept(self, kept: str, fields: Sequence[str], window: Window) -> Selection:
        where = {**self._where, "kept": kept}
        found = self._store.select(
            READINGS, ("read_at", *fields), window, self._deadline, by=SERIES, where=where, only="last"
        )
        for series in found.series:
            series.name, series.values = JOB.name, [[round(1000 * row[1]), *row[2:]] for row in series.values]
        return found
