"""Estimates the disk space that InfluxDB needs, from one round's points."""

from collections.abc import Iterable
from typing import NamedTuple

from exporter.agent.dry_run import DryRun, Result
from exporter.cli.check.finding import Finding
from exporter.collectors.accounting.measurements import JOB
from exporter.collectors.gpu import health as gpu
from exporter.collectors.slurm import capacity
from exporter.core.times import DAY, HOUR
from exporter.core.wording import count, size, span
from exporter.store.setup.contracts import Place

_YEAR = 365 * DAY

# From `make bench ONLY=long_term`, whose values are noisier than most.
BYTES_PER_RAW_VALUE = 2.7
BYTES_PER_ROLLED_UP_FIELD = 1.8  # in an hour
BYTES_PER_JOB = 360
# Each with a quarter of a node's exporter.
RAW_BYTES_PER_GPU_ROUND = 335
ROLLUP_BYTES_PER_GPU_HOUR = 137
SUMMARY_BYTES_PER_GPU_HOUR = 47  # if it always has a job, and those last four hours


class _Rates(NamedTuple):
    """In bytes a second."""

    raw: float
    rollups: float
    jobs: float


def _rates(results: Iterable[Result], own_gpus: int, other_gpus: int, interval: float) -> _Rates:
    values, fields, jobs = 0.0, 0, 0.0
    for task, points, *_ in results:
        jobs += len(JOB.rows(points)) / min(task.interval, HOUR)  # a dry round reads an hour at most
        for measurement, _time, _tags, read, _nanoseconds in points:
            names = {name for name, value in read.items() if value is not None}
            values += 0 if measurement.event else len(names) / task.interval
            if measurement.rollup:
                fields += len(names.intersection(measurement.rollup.fields or names))
    hourly = fields * BYTES_PER_ROLLED_UP_FIELD + other_gpus * ROLLUP_BYTES_PER_GPU_HOUR
    hourly += (own_gpus + other_gpus) * SUMMARY_BYTES_PER_GPU_HOUR
    raw = values * BYTES_PER_RAW_VALUE + other_gpus * RAW_BYTES_PER_GPU_ROUND / interval
    return _Rates(raw, hourly / HOUR, jobs * BYTES_PER_JOB)


def _gpus(found: DryRun) -> tuple[int, int]:
    """Those that this host reads, and the others in Slurm."""
    total = sum(row["gpus_total"] or 0 for row in found.rows(capacity.CAPACITY) if row["scope"] == "cluster")
    own = int(sum(row["cards"] or 0 for row in found.rows(gpu.NODE)))
    return own, max(int(total) - own, 0)


def check_growth(found: DryRun, interval: float, raw: Place | None, *, long_term: bool) -> Finding:
    """`raw` is None if the server does not tell its retention."""
    own, others = _gpus(found)
    rates = _rates(found.results, own, others, interval)
    subject, rate = ("raw points", rates.raw) if long_term else ("points", rates.raw + rates.jobs)
    if raw and raw.seconds:
        # A shard is dropped once all of it has expired.
        steady = size(rate * (raw.seconds + (raw.shard_seconds or 0)))
        text = f"{subject} level off at about {steady}, as they are kept for {span(raw.seconds)}"
    else:
        text = f"{subject} take about {size(rate * _YEAR)} for each year that they are kept"
    if long_term:
        text += f"; long-term points grow by about {size((rates.rollups + rates.jobs) * _YEAR)} a year"
    basis = f", with {count(others, 'GPU')} added as if other hosts read them" * bool(others)
    return Finding("growth", "ok", f"{text}\nthis is an estimate for rounds like this one{basis}")
