"""Chooses the hours to roll up, and stores their rollups.

They are sent directly and not through the spool, which may change their order. An hour is marked as done only after
its points are stored, and one that fails is simply made again.
"""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from exporter.agent.rollups.points import long_term_points
from exporter.collectors.accounting.measurements import HOURS as ACCOUNTING
from exporter.collectors.gpu.health import XID
from exporter.collectors.gpu_jobs.measurements import SUMMARY, WAIT
from exporter.collectors.internal.collector import COLLECTOR
from exporter.collectors.room.collector import TEMPERATURE
from exporter.collectors.slurm.classic import NCPUS_ALLOCATED
from exporter.core.deadline import Deadline
from exporter.core.times import DAY, HOUR, hour_start
from exporter.outputs.influxdb.direct import DirectWriter
from exporter.reports.waste.rollup import SILENCE_SECONDS
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxdb import InfluxStore
from exporter.store.ledger import HOURS, VERSION, read_ledger
from exporter.store.store import Window

SETTLE_SECONDS = SILENCE_SECONDS  # after an hour's end, for jitter and for readings that are dated
# A round's health point follows its other points through the spool. Events may be dated far back.
_COUNTED = {COLLECTOR: "ok", SUMMARY: "since", WAIT: "job_start", XID: "events"}
# With those that a site may have from a script, or from `import`.
_OLDEST = {COLLECTOR: "ok", NCPUS_ALLOCATED: "value", TEMPERATURE: "value", ACCOUNTING: "jobs_hidden"}
_EARLIEST = 1_262_304_000  # 2010: an older point has a wrong time
_BATCH_POINTS = 2000


class Roller:
    """A step should take `step_seconds`. Long ones are faster, as a query costs InfluxDB most for each series."""

    def __init__(
        self, settings: InfluxSettings, cluster: str | None, host: str, interval: float, step_seconds: float = 10
    ) -> None:
        long_term = settings.long_term_target
        assert long_term
        self._raw, self._exact = InfluxStore(settings, cluster), InfluxStore(settings, cluster, "ns")
        self._long_term = InfluxStore(long_term, cluster)
        self._writer = DirectWriter(long_term, cluster)
        self._host = host
        self._interval = interval
        self._step_seconds = step_seconds
        self._step = HOUR
        self.hours = Window(0, 0)  # that are rolled up, without the end

    def open(self, now: float, deadline: Deadline) -> None:
        ledger, settled = read_ledger(self._long_term, deadline), settled_until(now)
        self.hours = ledger.hours if ledger else Window(settled, settled)

    def oldest_raw(self, now: float, deadline: Deadline) -> float | None:
        firsts = [
            series.values[0][0] / 1000
            for measurement, field in _OLDEST.items()
            for series in self._raw.select(
                measurement, [field], Window(_EARLIEST, now), deadline, by=(), only="first"
            ).series
        ]
        return min(firsts, default=None)

    def new_hours(self, now: float) -> Iterator[Window]:
        """Like the next two, it gives the hours of each step. The caller rolls those up before it asks for more."""
        while self.hours.end < (settled := settled_until(now)):
            yield Window(self.hours.end, min(self.hours.end + self._step, settled))

    def old_hours(self, since: float) -> Iterator[Window]:
        while self.hours.start > (first := hour_start(since)):
            yield Window(max(self.hours.start - self._step, first), self.hours.start)

    def late_hours(self, window: Window, deadline: Deadline) -> Iterator[Window]:
        """Those that have got more points since their rollups were made: in the window, or in a stretch up to it."""
        start, late = window.start, self._late(window, deadline)
        while start in late:
            late |= self._late(Window(start - DAY, start + HOUR), deadline)
            start -= DAY
        while late:
            start = end = min(late)
            while end in late and end < start + self._step:
                late.remove(end)
                end += HOUR
            yield Window(start, end)

    def _late(self, window: Window, deadline: Deadline) -> set[int]:
        for part in window.without_end.within(self.hours):
            stored = self._long_term.select(HOURS, ["points"], part, deadline, by=()).series
            known = {stamp // 1000: points for series in stored for stamp, points in series.values}
            counts = self._counts(part, deadline)
            late = {hour for hour, points in known.items() if counts[hour] > points}
            # A round may bring readings that are dated in the hour before. With fewer points, that has expired.
            return late | {hour for hour, points in known.items() if hour + HOUR in late and counts[hour] == points}
        return set()

    def roll(self, hours: Window, deadline: Deadline) -> None:
        began = time.monotonic()
        counts = self._counts(hours.without_end, deadline)  # first, so that what arrives meanwhile is late
        points = long_term_points(self._raw, self._exact, hours, self._interval, deadline)
        while batch := list(islice(points, _BATCH_POINTS)):
            self._writer.write(batch)
        each = range(int(hours.start), int(hours.end), HOUR)
        self._writer.write(HOURS.point(hour, version=VERSION, host=self._host, points=counts[hour]) for hour in each)
        self.hours = Window(min(self.hours.start, hours.start), max(self.hours.end, hours.end))
        fitting = int(len(each) * self._step_seconds / (time.monotonic() - began))
        self._step = min(max(fitting, 1) * HOUR, 4 * self._step, DAY)

    def _counts(self, window: Window, deadline: Deadline) -> Counter[int]:
        counts: Counter[int] = Counter()
        for measurement, field in _COUNTED.items():
            for series in self._raw.steps(
                measurement, [("count", field)], window, deadline, seconds=HOUR, by=()
            ).series:
                counts.update({stamp // 1000: count for stamp, count in series.values})
        return counts

    def close(self) -> None:
        for one in (self._raw, self._exact, self._long_term, self._writer):
            one.close()


def settled_until(now: float) -> int:
    return hour_start(now - SETTLE_SECONDS)
