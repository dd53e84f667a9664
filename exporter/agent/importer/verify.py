"""Reads back what an import has sent.

InfluxDB 1.6 can acknowledge the first write to an idle shard and then drop it. InfluxDB 3 hides expired points.
"""

from collections import Counter

from exporter.collectors.accounting.measurements import HOURS, JOB
from exporter.core.deadline import Deadline
from exporter.core.points import Measurement
from exporter.core.times import HOUR
from exporter.store.store import Store, Window


def missing_periods(
    store: Store, start: int, end: int, jobs: Counter[int], deadline: Deadline
) -> list[tuple[int, int]]:
    """The hours that lack their usage or some of their jobs, joined. `jobs` has the number sent for each hour."""

    def stored(measurement: Measurement, field: str) -> Counter[int]:
        found = store.steps(
            measurement, [("count", field)], Window(start, end).without_end, deadline, seconds=HOUR, by=()
        )
        return Counter({stamp // 1000: many for series in found.series for stamp, many in series.values})

    hours, lost = stored(HOURS, "cpu_seconds"), jobs - stored(JOB, "job_id")
    periods: list[tuple[int, int]] = []
    for hour in range(start, end, HOUR):
        if lost[hour] or (hour + HOUR <= end and not hours[hour]):
            since = periods.pop()[0] if periods and periods[-1][1] == hour else hour
            periods.append((since, min(hour + HOUR, end)))
    return periods
