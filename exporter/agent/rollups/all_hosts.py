"""The exporters' health over all hosts, so that a graph of a year need not read the rollups of each.

These points have the name of their measurement, because InfluxQL merges only such, and no `host`. Their fields are
named after what they aggregate, so no query for the ordinary fields counts them.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from exporter.core.points import Field, Measurement, Point
from exporter.store.rollup import SECONDS

# By measurement, the tags that stay and the aggregates.
AGGREGATES = {
    "exporter_collector": (("collector",), (("sum", "ok"), ("count", "ok"))),
    "exporter_delivery": ((), (("max", "backlog_points"),)),
}


def field_name(function: str, field: str) -> str:
    return f"all_{function}_{field}"


@cache
def _declaration(name: str) -> Measurement:
    tags, aggregates = AGGREGATES[name]
    fields = {field_name(*one): Field(float, "A sum or a count has one value a minute.") for one in aggregates}
    return Measurement(name, "All hosts in an hour.", tags=dict.fromkeys(tags, ""), fields=fields, rollup=None)


class AllHosts:
    def __init__(self) -> None:
        self._totals: defaultdict[tuple[str, float, tuple[str | None, ...]], dict[str, float]] = defaultdict(dict)

    def add(self, rollup: Point) -> None:
        if not (wanted := AGGREGATES.get(rollup.measurement.name)):
            return
        values: Any = rollup.fields
        totals = self._totals[rollup.measurement.name, rollup.time, tuple(map(rollup.named_tags.get, wanted[0]))]
        for function, field in (one for one in wanted[1] if one[1] in values):
            so_far = totals.get(name := field_name(function, field), 0)
            if function == "max":
                totals[name] = max(so_far, values[f"max_{field}"])
            else:
                totals[name] = so_far + values[SECONDS] / 60 * (values[field] if function == "sum" else 1)

    def points(self) -> Iterator[Point]:
        for (name, hour, tags), totals in self._totals.items():
            yield Point(_declaration(name), hour, tags, totals)
