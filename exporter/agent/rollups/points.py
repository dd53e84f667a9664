"""Everything that the long-term place gets for some hours."""

from collections.abc import Iterator
from itertools import chain

from exporter.agent.measurements import declared_in
from exporter.agent.rollups.all_hosts import AllHosts
from exporter.agent.rollups.job_index import JobIndex
from exporter.agent.rollups.old_releases import MissingTotals
from exporter.core.deadline import Deadline
from exporter.core.points import Measurement, Point
from exporter.reports.waste.rollup import period_points, reading_points
from exporter.store.influxdb import InfluxStore
from exporter.store.rollup import SUMMED_OVER, roll_up, sampled
from exporter.store.scan import scan
from exporter.store.store import Window


def _samples(
    raw: InfluxStore, measurement: Measurement, hours: Window, interval: float, deadline: Deadline
) -> Iterator[Point]:
    parts = scan(raw, measurement, list(sampled(measurement)), hours.without_end, deadline)
    if list(measurement.tags)[:1] == [SUMMED_OVER]:  # then each total needs all parts
        yield from roll_up(measurement, chain.from_iterable(parts), interval)
    for part in parts:
        yield from roll_up(measurement, part, interval)


def _events(exact: InfluxStore, measurement: Measurement, hours: Window, deadline: Deadline) -> Iterator[Point]:
    fields = list(measurement.fields)
    for series in chain.from_iterable(scan(exact, measurement, fields, hours.without_end, deadline)):
        tags = tuple(series.tags.get(tag) or None for tag in measurement.tags)
        for stamp, *values in series.values:
            milliseconds, nanoseconds = divmod(stamp, 10**6)
            yield Point(measurement, milliseconds / 1000, tags, dict(zip(fields, values, strict=True)), nanoseconds)


def long_term_points(
    raw: InfluxStore, exact: InfluxStore, hours: Window, interval: float, deadline: Deadline
) -> Iterator[Point]:
    """`exact` gives the raw points' times in nanoseconds. Job records are among them from before the section."""
    derived = AllHosts(), JobIndex(), MissingTotals()
    for measurement in declared_in("exporter.collectors", "exporter.outputs"):
        if measurement.event:
            yield from _events(exact, measurement, hours, deadline)
        elif measurement.rollup:
            for point in _samples(raw, measurement, hours, interval, deadline):
                for one in derived:
                    one.add(point)
                yield point
    yield from chain.from_iterable(one.points() for one in derived)
    yield from period_points(raw, hours, deadline)
    yield from reading_points(raw, hours, deadline)
