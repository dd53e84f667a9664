"""Works out which part of a window has rounds of job attribution."""

import math
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from exporter.collectors.gpu_jobs.measurements import ALL
from exporter.collectors.gpu_jobs.usage import Cadence
from exporter.core.deadline import Deadline
from exporter.core.times import HOUR, hour_start
from exporter.store.rollup import SECONDS
from exporter.store.store import Store, Window

# Where every node reports, reading all their rounds would take longer than the ranking.
_MAX_REPORTERS = 8
_NEIGHBOURS = 9


class Coverage(NamedTuple):
    first_round: float
    missing_seconds: float


def _overlaps(gaps: list[Window], others: list[Window]) -> list[Window]:
    """The intersection of two sorted lists."""
    found, at = [], 0
    for gap in gaps:
        while at < len(others) and others[at].start < gap.end:
            if others[at].end > gap.start:
                found.append(Window(max(gap.start, others[at].start), min(gap.end, others[at].end)))
            if others[at].end > gap.end:
                break
            at += 1
    return found


def _seconds(gaps: list[Window]) -> float:
    return sum(gap.end - gap.start for gap in gaps)


def _gaps(times: list[float], window: Window, interval: float) -> list[Window]:
    """Each step is judged by those before it and those after it, since a site may have changed its interval."""
    spans = [Window(*pair) for pair in pairwise([window.start, *times, window.end])]
    steps = [span.end - span.start for span in spans]
    never_a_gap = Cadence().longest_step(interval)  # nearly every step, which then needs no median

    def too_long(at: int) -> bool:
        sides = steps[max(at - _NEIGHBOURS, 1) : at], steps[at + 1 : min(at + 1 + _NEIGHBOURS, len(steps) - 1)]
        return all(steps[at] > Cadence(steps=side).longest_step(interval) for side in sides)

    return [span for at, span in enumerate(spans) if steps[at] > never_a_gap and too_long(at)]


def coverage(store: Store, window: Window, interval: float, deadline: Deadline) -> Coverage | None:
    """None if the window has no round. A moment counts as covered if any exporter had a round about then."""
    if not (rollups := store.rollups(deadline)):
        return _of_rounds(store, window, interval, deadline)
    whole = Window(math.ceil(window.start / HOUR) * HOUR, hour_start(window.end))
    if rollups.expired.holds(window.start):
        whole = Window(hour_start(window.start), whole.end)
    if rollups.expired.holds(window.end):
        whole = Window(whole.start, math.ceil(window.end / HOUR) * HOUR)
    rolled = Window(max(whole.start, rollups.hours.start), min(whole.end, rollups.hours.end))
    parts = [(part, _of_rounds(store, part, interval, deadline)) for part in window.outside(rolled)]
    parts += [(part, _of_hours(rollups.store, part, interval, deadline)) for part in window.within(rolled)]
    if not (firsts := [found.first_round for _, found in parts if found]):
        return None
    missing = sum(found.missing_seconds if found else _seconds([part]) for part, found in parts)
    return Coverage(min(firsts), missing if missing > Cadence().longest_step(interval) else 0)


def _of_hours(long_term: Store, window: Window, interval: float, deadline: Deadline) -> Coverage | None:
    hours = Window(hour_start(window.start), window.end)
    found = long_term.steps(ALL, [("max", SECONDS)], hours, deadline, seconds=HOUR, by=())
    if not (covered := {stamp // 1000: seconds for series in found.series for stamp, seconds in series.values}):
        return None
    first, seconds = min(covered), 0.0
    for hour, length in covered.items():
        inside = _seconds(_overlaps([window], [Window(hour, hour + HOUR)]))
        seconds += inside * (1 if HOUR - length < Cadence().longest_step(interval) else length / HOUR)
    return Coverage(max(first + HOUR - covered[first], window.start), _seconds([window]) - seconds)


def _of_rounds(store: Store, window: Window, interval: float, deadline: Deadline) -> Coverage | None:
    def rounds(only: Literal["first", "last"] | None = None, **where: str) -> dict[str, list[float]]:
        found = store.select(ALL, ["allocated"], window, deadline, by=["reporter"], where=where, only=only)
        return {series.tags["reporter"]: sorted(row[0] / 1000 for row in series.values) for series in found.series}

    @cache
    def gaps_of(reporter: str) -> list[Window]:
        return _gaps(rounds(None, reporter=reporter).get(reporter, []), window, interval)

    if not (first := rounds("first")):
        return None
    earliest = min(first, key=first.__getitem__)
    if not gaps_of(earliest):
        return Coverage(first[earliest][0], 0)
    last = rounds("last")
    if not (spans := {name: Window(times[0], last[name][-1]) for name, times in first.items() if name in last}):
        return None
    first_round, gaps = min(span.start for span in spans.values()), [window]
    for tried in range(min(len(spans), _MAX_REPORTERS)):
        may_fill = {name: _seconds(_overlaps(gaps, [span])) for name, span in spans.items()}
        best = max(may_fill, key=may_fill.__getitem__)
        if tried and may_fill[best] < interval:
            break
        del spans[best]
        gaps = _overlaps(gaps, gaps_of(best))
    return Coverage(first_round, _seconds(gaps))
