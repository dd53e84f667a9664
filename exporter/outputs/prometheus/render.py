"""Turns points into Prometheus' text format."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import Metric

from exporter.core.points import EMPTY_TAG, MAX_TAG_CHARS, Measurement, Point, one_line
from exporter.outputs.prometheus.names import Family, families, label_names

_Series = tuple[dict[str, str], Mapping[str, Any]]  # a point's labels and its fields


class _Single(NamedTuple):
    """What `generate_latest` reads. It gets one family at a time, which keeps a large cluster out of memory."""

    metric: Metric

    def collect(self) -> list[Metric]:
        return [self.metric]


def _label(text: str) -> str:
    return one_line(text, MAX_TAG_CHARS) or EMPTY_TAG


def _samples(family: Family, series: Sequence[_Series]) -> Iterator[tuple[dict[str, str], float]]:
    keys, power = family.fields, family.power
    for labels, fields in series:
        if family.shape == "number":
            if (value := fields.get(keys[0])) is not None and isfinite(value):
                yield labels, round(value * 10.0**power, 12) if power else value
        elif family.shape == "states":
            yield from ((labels | {"state": key}, fields[key]) for key in keys if fields.get(key) is not None)
        elif texts := {key: _label(fields[key]) for key in keys if fields.get(key)}:
            yield labels | texts, 1


def render(measurement: Measurement, points: Sequence[Point], cluster: str | None) -> bytes:
    """The samples have no times, so that Prometheus drops one as soon as it is not served."""
    names = [*label_names(measurement), "cluster"]
    series = [
        (
            {name: _label(tag) for name, tag in zip(names, (*one.tags, cluster), strict=True) if tag is not None},
            one.fields,
        )
        for one in points
    ]
    parts = []
    for family in families(measurement):
        metric = Metric(family.name.removesuffix("_total"), family.help, family.type)
        for labels, value in _samples(family, series):
            metric.add_sample(family.name, labels, value)
        if metric.samples:
            parts.append(generate_latest(_Single(metric)))
    return b"".join(parts)
