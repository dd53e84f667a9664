"""Adds up the fields that hold only one round's part, since Prometheus wants counters."""

from collections.abc import Sequence
from functools import cache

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
    if not (keys := _deltas(measurement)):
        return points
    file, summed = state.file(f"prometheus-{measurement.name}", dict[str, _Series]), []
    with file.locked():
        known = file.load() or {}
        for point in points:
            sums = known.get(name := repr(point.tags), _Series(0, {})).sums
            for key in keys:
                if isinstance(part := point.fields.get(key), int | float):
                    sums[key] = round(sums.get(key, 0) + part, 3)
            if sums:
                known[name] = _Series(point.time, sums)
            summed.append(point._replace(fields={**point.fields, **sums}))
        if known:
            file.save({name: one for name, one in known.items() if one.time > points[0].time - _KEPT_SECONDS})
    return summed
