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

BYTES_PER_RAW_VALUE = 2.0
BYTES_PER_ROLLUP_VALUE = 1.2
BYTES_PER_JOB = 120
ROLLUP_VALUES_PER_FIELD = 2  # in an hour: the mean and the peak
# In a round of the demo cluster, with each GPU's share of the values about nodes and jobs.
RAW_VALUES_PER_GPU = 86
ROLLED_UP_FIELDS_PER_GPU = 63

_YEAR = 365 * DAY


class _Rates(NamedTuple):
    """In bytes a second."""

    raw: float
    rollups: float
    jobs: float


def _rates(results: Iterable[Result], other_gpus: int, interval: float) -> _Rates:
    raw, fields, jobs = other_gpus * RAW_VALUES_PER_GPU / interval, other_gpus * ROLLED_UP_FIELDS_PER_GPU, 0.0
    for task, points, *_ in results:
        jobs += len(JOB.rows(points)) / min(task.interval, HOUR)  # a dry round reads an hour at most
        for measurement, _time, _tags, values, _nanoseconds in points:
            names = {name for name, value in values.items() if value is not None}
            raw += 0 if measurement.event else len(names) / task.interval
            if measurement.rollup:
                fields += len(names.intersection(measurement.rollup.fields or names))
    hourly = fields * ROLLUP_VALUES_PER_FIELD * BYTES_PER_ROLLUP_VALUE
    return _Rates(raw * BYTES_PER_RAW_VALUE, hourly / HOUR, jobs * BYTES_PER_JOB)


def _other_gpus(found: DryRun) -> int:
    """Those in Slurm that this host does not read."""
    total = sum(row["gpus_total"] or 0 for row in found.rows(capacity.CAPACITY) if row["scope"] == "cluster")
    return max(int(total - sum(row["cards"] or 0 for row in found.rows(gpu.NODE))), 0)


def check_growth(found: DryRun, interval: float, raw: Place | None, *, long_term: bool) -> Finding:
    """`raw` is None if the server does not tell its retention."""
    others = _other_gpus(found)
    rates = _rates(found.results, others, interval)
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
