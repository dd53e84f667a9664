"""The raw points and the long-term place, read as one store."""

import math
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from exporter.core.deadline import Deadline
from exporter.core.points import Measurement
from exporter.core.times import HOUR, hour_start
from exporter.store.influxdb import keep_only
from exporter.store.influxql import joined
from exporter.store.ledger import read_ledger
from exporter.store.rollup import SECONDS, hourly, peak_of
from exporter.store.store import Aggregate, Condition, Rollups, Selection, Store, Window


def together(parts: Iterable[Selection]) -> Selection:
    """The answers to one question about several windows."""
    if len(parts := list(parts)) == 1:
        return parts[0]
    others: set[str] = set().union(*(part.other_clusters for part in parts))
    return Selection(joined(series for part in parts for series in part.series), others)


def _in_each_step(rows: list[list[Any]], window: Window, step: int, *, at_end: bool) -> list[list[Any]]:
    """Repeats each rollup for the steps that it covers. A row's last column has its seconds, and is left out."""
    values = {}
    for stamp, *row, seconds in rows:
        at = stamp // 1000
        start, end = (max(at + 1 - seconds, hour_start(at)), at + 1) if at_end else (at, at + HOUR)
        first = max(min(math.ceil(start / step), at // step), int(window.start) // step) * step
        for moment in range(first, min(end, int(window.end) + 1), step):
            values[1000 * moment] = row
    return [[stamp, *row] for stamp, row in values.items()]


class TieredStore:
    """It reads raw points where there still are some. `rounds` has a point in each round, with `host` and `ok`."""

    def __init__(self, raw: Store, long_term: Store, rounds: Measurement) -> None:
        self._raw = raw
        self._long_term = long_term
        self._rounds = rounds
        self._known: list[Rollups | None] = []
        self._mutex = threading.Lock()

    def rollups(self, deadline: Deadline) -> Rollups | None:
        with self._mutex:
            self._known = self._known or [self._find_rollups(deadline)]
        return self._known[0]

    def _find_rollups(self, deadline: Deadline) -> Rollups | None:
        if not (ledger := read_ledger(self._long_term, deadline)):
            return None
        # One host stands for all: raw points expire together, and asking for each would take seconds.
        ask = partial(self._raw.select, self._rounds, ["ok"], Window(0, time.time()), deadline, by=(), only="first")
        first = ask(where={"host": ledger.host}).series or ask().series
        start, end = ledger.hours
        oldest = first[0].values[0][0] / 1000 if first else end
        # An hour can expire in part. The very first is partial only because nothing came before it.
        raw_since = start if oldest < start + HOUR and first else math.ceil(oldest / HOUR) * HOUR
        return Rollups(self._long_term, ledger.hours, Window(start, min(raw_since, end)))

    def _parts(
        self, measurement: Measurement, fields: Iterable[str], window: Window, deadline: Deadline
    ) -> list[tuple[Store, Window]]:
        """Where each part of the window is, the oldest first."""
        if measurement.long_term:
            return [(self._long_term, window)]
        kept = measurement.event or (measurement.rollup and set(fields) <= hourly(measurement).fields.keys())
        if not kept or not (rollups := self.rollups(deadline)):
            return [(self._raw, window)]
        parts = [(self._raw, part) for part in window.outside(rollups.expired)]
        for part in window.within(rollups.expired):
            at_start = measurement.rollup and not measurement.rollup.per
            parts.append((self._long_term, Window(hour_start(part.start), part.end) if at_start else part))
        return sorted(parts, key=lambda part: part[1])

    def select(
        self,
        measurement: Measurement,
        fields: Sequence[str],
        window: Window,
        deadline: Deadline,
        *,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
        only: Literal["first", "last"] | None = None,
        sparse: bool = False,
    ) -> Selection:
        found = together(
            store.select(measurement, fields, part, deadline, by=by, where=where, only=only, sparse=sparse)
            for store, part in self._parts(measurement, fields, window, deadline)
        )
        return keep_only(only, found)

    def sums(
        self,
        measurement: Measurement,
        fields: Sequence[str],
        window: Window,
        deadline: Deadline,
        *,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
        hourly: bool = False,
    ) -> Selection:
        return together(
            store.sums(measurement, fields, part, deadline, by=by, where=where, hourly=hourly)
            for store, part in self._parts(measurement, fields, window, deadline)
        )

    def steps(
        self,
        measurement: Measurement,
        aggregates: Sequence[Aggregate],
        window: Window,
        deadline: Deadline,
        *,
        seconds: int,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
    ) -> Selection:
        def ask(store: Store, part: Window) -> Selection:
            if store is self._raw or not measurement.rollup:
                return store.steps(measurement, aggregates, part, deadline, seconds=seconds, by=by, where=where)
            asked = [(how, peak_of(measurement, name) if how == "max" else name) for how, name in aggregates]
            found = store.steps(
                measurement, [*asked, ("max", SECONDS)], part, deadline, seconds=seconds, by=by, where=where
            )
            for series in found.series:
                series.values = _in_each_step(series.values, window, seconds, at_end=bool(measurement.rollup.per))
            return found

        parts = self._parts(measurement, (name for _, name in aggregates), window, deadline)
        return together(ask(*part) for part in parts)

    def close(self) -> None:
        self._raw.close()
        self._long_term.close()
