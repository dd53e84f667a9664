"""Which hours of a window accounting has read, and how much of the cluster was in service in them."""

from typing import NamedTuple

from exporter.collectors.accounting.measurements import CURRENT, HOURS
from exporter.core.deadline import Deadline
from exporter.core.times import HOUR, hour_start
from exporter.store.store import Store, Window


class Coverage(NamedTuple):
    hours: list[int]  # the whole ones that touch the window, in order
    current: Window | None  # what has been read of the hour after them
    gaps: list[Window]
    hidden_hours: int  # in which PrivateData hid jobs
    available_percent: float | None  # of the CPUs' time
    allocated_percent: float | None
    other_clusters: set[str]


def _gaps(window: Window, covered: list[Window]) -> list[Window]:
    gaps, reached = [], window.start
    for start, end in covered:
        gaps.append(Window(reached, min(start, window.end)))
        reached = max(reached, end)
    return [gap for gap in [*gaps, Window(reached, window.end)] if gap.start < gap.end]


def read_coverage(store: Store, window: Window, deadline: Deadline) -> Coverage:
    fields = ("jobs_hidden", "cpu_seconds", "capacity_cpu_seconds", "down_cpu_seconds")
    found = store.select(HOURS, fields, Window(hour_start(window.start), window.end).without_end, deadline, by=())
    rows = sorted(row for series in found.series for row in series.values)
    hours, hidden, current = [row[0] // 1000 for row in rows], sum(bool(row[1]) for row in rows), None
    others = found.other_clusters
    after = Window(hours[-1] + HOUR if hours else hour_start(window.start), hour_start(window.end - 0.001) + HOUR)
    if after.start < after.end:
        last = store.select(CURRENT, ["jobs_hidden"], after, deadline, by=(), only="last")
        others |= last.other_clusters
        for stamp, jobs_hidden in (series.values[0] for series in last.series):
            current, hidden = Window(hour_start(stamp / 1000), stamp / 1000), hidden + bool(jobs_hidden)
    allocated, capacity, down = (sum(row[at] or 0 for row in rows if row[3]) for at in (2, 3, 4))
    return Coverage(
        hours,
        current,
        _gaps(window, [*(Window(hour, hour + HOUR) for hour in hours), *([current] if current else [])]),
        hidden,
        round(100 * (1 - down / capacity), 2) if capacity else None,
        round(100 * allocated / capacity, 1) if capacity else None,
        others,
    )
