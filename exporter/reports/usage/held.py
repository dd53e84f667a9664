"""The CPU time and GPU time that jobs held in a window, from the hourly points."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from exporter.collectors.accounting.measurements import CURRENT_USAGE, JOB, USAGE, USER_USAGE
from exporter.core.deadline import Deadline
from exporter.core.times import DAY, HOUR
from exporter.reports.rows import HIDDEN
from exporter.reports.usage.coverage import Coverage
from exporter.store.store import Below, Selection, Store, Window, one_of

_FIELDS = ("cpu_seconds", "gpu_seconds")
_LONGEST_RUN = 31 * DAY  # a longer one is spread evenly over the hour in which it began


class Held(Struct):
    cpu_seconds: float = 0
    gpu_seconds: float | None = None  # None if Slurm does not count GPUs

    def add(self, cpu_seconds: float | None, gpu_seconds: float | None) -> None:
        self.cpu_seconds += cpu_seconds or 0
        if gpu_seconds is not None:
            self.gpu_seconds = (self.gpu_seconds or 0) + gpu_seconds


def _overlap(one: Window, other: Window) -> float:
    return max(min(one.end, other.end) - max(one.start, other.start), 0)


def _total(found: Selection, by: str) -> defaultdict[str, Held]:
    held: defaultdict[str, Held] = defaultdict(Held)
    for series in found.series:
        for _, cpu_seconds, gpu_seconds in series.values:
            held[series.tags.get(by) or HIDDEN].add(cpu_seconds, gpu_seconds)
    return held


class HeldReader:
    def __init__(self, store: Store, window: Window, coverage: Coverage, by: str, deadline: Deadline) -> None:
        self._store = store
        self._window = window
        self._by = by
        self._deadline = deadline
        hours = coverage.hours
        self._whole = Window(
            math.ceil(window.start / HOUR) * HOUR, min(window.end // HOUR * HOUR, hours[-1] + HOUR if hours else 0)
        )
        # The hours that lie only partly in the window or are not over, by their start.
        self._parts = {
            hour: self._cut(Window(hour, hour + HOUR), self._sums(Window(hour, hour + HOUR)))
            for hour in {*hours[:1], *hours[-1:]}
            if not self._whole.start <= hour < self._whole.end
        }
        if current := coverage.current:
            found = store.sums(CURRENT_USAGE, _FIELDS, Window(current.end, current.end), deadline, by=[by])
            self._parts[int(current.start)] = self._cut(current, _total(found, by))

    def totals(self) -> dict[str, Held]:
        held = self._sums(self._whole)
        for part in self._parts.values():
            for name, one in part.items():
                held[name].add(one.cpu_seconds, one.gpu_seconds)
        return held

    def hourly(self, names: Sequence[str]) -> Iterator[tuple[float, str | None, float, float]]:
        """The hour, the name, CPU seconds and GPU seconds: for each of `names`, and under None for all together."""
        if self._whole.start < self._whole.end:
            window, by = self._whole.without_end, self._by
            where = {by: one_of(names)}
            named = USER_USAGE if by == "user" else USAGE
            for found in (
                self._store.sums(USAGE, _FIELDS, window, self._deadline, by=(), hourly=True),
                self._store.sums(named, _FIELDS, window, self._deadline, by=[by], where=where, hourly=True),
            ):
                for series in found.series:
                    yield from ((row[0] / 1000, series.tags.get(by), row[1], row[2] or 0) for row in series.values)
        for hour, part in self._parts.items():
            for name, one in part.items():
                for label in (None, name) if name in names else (None,):
                    yield hour, label, one.cpu_seconds, one.gpu_seconds or 0

    def _sums(self, hours: Window) -> defaultdict[str, Held]:
        def read(by_user: bool, *by: str) -> defaultdict[str, Held]:
            found = self._store.sums(
                USER_USAGE if by_user else USAGE, _FIELDS, hours.without_end, self._deadline, by=by
            )
            return _total(found, self._by)

        if hours.start >= hours.end:
            return defaultdict(Held)
        held = read(self._by == "user", self._by)
        if self._by == "user":  # what has no user's name
            rest = read(False)[HIDDEN]
            for one in held.values():
                rest.add(-one.cpu_seconds, one.gpu_seconds and -one.gpu_seconds)
            if rest.cpu_seconds > 0 or (rest.gpu_seconds or 0) > 0:
                held[HIDDEN] = rest
        return held

    def _cut(self, hour: Window, held: dict[str, Held]) -> dict[str, Held]:
        """The part of an hour's usage in the window: exact for finished runs, and spread evenly for the others."""
        share = _overlap(hour, self._window) / (hour.end - hour.start)
        if share in (0, 1):
            return held if share else {}
        inside = Window(max(hour.start, self._window.start), min(hour.end, self._window.end))
        exact: defaultdict[str, list[float]] = defaultdict(lambda: [0, 0, 0, 0])
        for name, ran, cpus, gpus in self._finished(hour):
            seconds, within, sums = _overlap(ran, hour), _overlap(ran, inside), exact[name]
            for at, amount in enumerate((cpus * seconds, cpus * within, gpus * seconds, gpus * within)):
                sums[at] += amount

        def part(total: float, known: float, known_inside: float) -> float:
            return known_inside + (total - known) * share if total >= known else known_inside * total / known

        parts = {
            name: Held(
                part(one.cpu_seconds, *exact[name][:2]), one.gpu_seconds and part(one.gpu_seconds, *exact[name][2:])
            )
            for name, one in held.items()
        }
        return {name: one for name, one in parts.items() if one.cpu_seconds or one.gpu_seconds}

    def _finished(self, hour: Window) -> Iterator[tuple[str, Window, int, int]]:
        by, later = self._by, Window(hour.start, hour.end + _LONGEST_RUN)
        fields, tags = ["start", "cpus", "gpus"], [by] * (by != "user")
        where = {"start": Below(int(hour.end))}
        found = self._store.select(JOB, fields + [by] * (not tags), later, self._deadline, by=tags, where=where)
        for series in found.series:
            for stamp, start, cpus, gpus, *user in series.values:
                name = (user[0] if user else series.tags[by]) or HIDDEN
                yield name, Window(start, stamp // 1000), cpus, gpus or 0
