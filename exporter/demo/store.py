"""What an exporter would have stored about the demo cluster. It is made when asked for, so a report needs no server."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from statistics import fmean
from typing import Any, Literal

from exporter.collectors.accounting.jobs import job_points
from exporter.collectors.accounting.usage import Period, usage_points
from exporter.collectors.gpu.health import XID
from exporter.collectors.gpu_jobs.measurements import SUMMARY
from exporter.collectors.job_usage.measurements import USAGE
from exporter.core.deadline import Deadline
from exporter.core.points import Measurement, Point
from exporter.demo import cluster, jobs, readings
from exporter.demo.accounting import DemoHistory, gpu_watts
from exporter.demo.cluster import DAY, HOUR
from exporter.demo.hardware import card_uuid, job_load, job_memory
from exporter.store.influxql import Series
from exporter.store.store import Aggregate, Condition, Selection, Window, passes

_DAYS = 7 * jobs.WEEKS  # of the past that it has


def _card_use(job: jobs.Job, gpu: int, since: int, until: int) -> dict[str, Any]:
    seconds, memory = until - since, 80 * 2**30
    return {
        "uuid": card_uuid(job.node, gpu),
        "stalled_seconds": seconds * job.hung,
        "utilization_seconds": seconds * job_load(job, (since + until) / 2) * (gpu in job.busy),
        "memory_peak": job_memory(job, gpu, memory),
        "memory_total": memory,
    }


def _gpu_periods(start: int, end: int) -> Iterator[Point]:
    """A period for each quarter of a day. MIG instances have no readings."""
    for first in range(start, end, 6 * HOUR):
        for job in jobs.between(first, last := min(first + 6 * HOUR, end)):
            since, until = max(job.start, first), min(job.end, last)
            for gpu in job.gpus if since < until else ():
                seen = (until - since) * (job.node != cluster.MIG_NODE)
                yield SUMMARY.point(
                    *(until, job.node, str(gpu), "head"),
                    job=str(job.id),
                    user=f"user{job.user}",
                    account=job.account,
                    partition=job.partition,
                    job_start=job.start,
                    job_gpus=len(job.gpus),
                    since=since,
                    seen_seconds=seen,
                    idle_seconds=seen * (gpu not in job.busy),
                    instant_idle_seconds=0,
                    energy=seen * gpu_watts(job, gpu) or None,
                    energy_estimated=0,
                    **(_card_use(job, gpu, since, until) if seen else {}),
                )


@lru_cache(maxsize=70)
def _points(start: int, end: int) -> dict[Measurement, list[Point]]:
    history, deadline = DemoHistory(), Deadline(0)
    runs = history.listed(start, end, deadline, whole=False)
    period = Period(start, end, runs, {}, history.node_events(start, end, deadline))
    found = defaultdict(list)
    for point in (
        *job_points((run for run in runs if (run.end or end) < end), user_names=True, counts_gpus=True),
        *usage_points(period, history.access(deadline), user_names=True),
        *_gpu_periods(start, end),
    ):
        found[point.measurement].append(point)
    return found


_FUNCTIONS: Mapping[str, Callable[[list[float]], float]] = {"mean": fmean, "max": max, "count": len}


def _aggregated(aggregates: Sequence[Aggregate], rows: Sequence[Sequence[Any]]) -> Iterator[float | None]:
    for at, (function, _) in enumerate(aggregates, 1):
        values = [row[at] for row in rows if row[at] is not None]
        yield _FUNCTIONS[function](values) if values else None


class DemoStore:
    def __init__(self) -> None:
        self._now = int(time.time()) + 1
        self._mutex = threading.Lock()  # so that no day is made twice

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
        return self._select(self._stored(measurement, window, where), measurement, fields, by, where, only)

    def _select(
        self,
        points: Iterable[Point],
        measurement: Measurement,
        fields: Sequence[str],
        by: Sequence[str],
        where: Mapping[str, Condition],
        only: str | None,
    ) -> Selection:
        rows = defaultdict(list)
        for point in points:
            named = {**point.named_tags, **point.fields}
            if all(passes(named[name], test) for name, test in where.items()):
                rows[tuple(str(named[tag]) for tag in by)].append([point.time * 1000, *map(named.get, fields)])
        series = []
        for tags, values in rows.items():
            values.sort(key=lambda row: row[0] or 0, reverse=only == "last")
            series.append(
                Series(measurement.name, dict(zip(by, tags, strict=True)), values=values[: 1 if only else None])
            )
        return Selection(series, set())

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
        return self.select(measurement, fields, window, deadline, by=by, where=where)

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
        fields = [name for _, name in aggregates]
        found = self._select(readings.points(measurement, window, where), measurement, fields, by, where, None)
        for series in found.series:
            steps = (
                (step, list(rows)) for step, rows in groupby(series.values, lambda row: row[0] // (1000 * seconds))
            )
            series.values = [[step * seconds * 1000, *_aggregated(aggregates, rows)] for step, rows in steps]
        return found

    def _stored(self, measurement: Measurement, window: Window, where: Mapping[str, Condition]) -> Iterator[Point]:
        if measurement in (USAGE, XID):
            yield from readings.points(measurement, window, where)
            return
        first = max(int(window.start - 1) // DAY, self._now // DAY - _DAYS)
        for start in range(first * DAY, min(int(window.end) + 1, self._now), DAY):
            with self._mutex:
                points = _points(start, min(start + DAY, self._now)).get(measurement, [])
            yield from (point for point in points if window.start <= point.time <= window.end)

    def rollups(self, deadline: Deadline) -> None:
        return None

    def close(self) -> None:
        pass
