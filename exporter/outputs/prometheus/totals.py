"""Adds up the fields that hold only one round's part, since Prometheus wants counters."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec import Struct

from exporter.core.points import Kind, Measurement, Point
from exporter.core.state import State
from exporter.core.times import DAY
from exporter.outputs.prometheus.names import family_of

_KEPT_SECONDS = 7 * DAY  # after a series' last point. If it returns later, it starts again at 0


class _Series(Struct, array_like=True, gc=False):
    time: float
    sums: dict[str, float]


@cache
def _deltas(measurement: Measurement) -> list[str]:
    return [
        key for key, field in measurement.fields.items() if field.kind is Kind.DELTA and family_of(measurement, key)
    ]


def with_totals(state: State, measurement: Measurement, points: Sequence[Point]) -> Sequence[Point]:
    """The totals are in a file, so that they go on under cron and after a restart."""
    if not (keys := [key for key in _deltas(measurement) if any(one.fields.get(key) is not None for one in points)]):
        return points
    file, summed = state.file(f"prometheus-{measurement.name}", dict[str, _Series]), []
    with file.locked():
        known = file.load() or {}
        for point in points:
            series, fields = known.setdefault(repr(point.tags), _Series(0, {})), dict[str, Any](point.fields)
            series.time = point.time
            for key in (key for key in keys if fields.get(key) is not None):
                series.sums[key] = round(series.sums.get(key, 0) + max(fields[key], 0), 3)
            summed.append(point._replace(fields=fields | series.sums))
        file.save({tags: one for tags, one in known.items() if one.time > points[0].time - _KEPT_SECONDS})
    return summed
