"""The few GPUs that are idle or stalled, in measurements of their own."""

from collections.abc import Collection, Iterator, Sequence

from exporter.collectors.gpu_jobs.measurements import JOB, JOB_IDLE, JOB_STALLED
from exporter.core.points import Point
from exporter.core.series import Test, sparse


def _flagged(field: str) -> Test:
    return lambda fields: bool(fields.get(field))


def excerpts(points: Sequence[Point], names: dict[str, set[str]], nodes: Collection[str]) -> Iterator[Point]:
    """Updates `names`, which has the GPUs that each measurement lists. Those of other `nodes` are forgotten."""
    gpus = [point for point in points if point.measurement is JOB]
    for measurement, flag in ((JOB_IDLE, "idle"), (JOB_STALLED, "stalled")):
        listed = names[measurement.name] = {one for one in names.get(measurement.name, ()) if one.split()[0] in nodes}
        for point in sparse(measurement, gpus, _flagged(flag), listed):
            # A GPU whose use is not known has no length, and `last()` would find the one before.
            yield point._replace(fields={**point.fields, f"{flag}_for": point.fields[f"{flag}_for"] or 0})
