"""Turns samples into hourly points, by the declared kind of each field."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, groupby, pairwise
from operator import itemgetter, mul
from statistics import median_low
from typing import Any

from exporter.core.points import Field, Kind, Measurement, Point, Value
from exporter.core.times import HOUR
from exporter.store.influxql import Series

Rows = Sequence[Sequence[Any]]  # the time in milliseconds, and then the fields of `sampled`
Tags = tuple[str | None, ...]

SECONDS = "rollup_seconds"
SUMMED_OVER = "reporter"  # so that a total is one series, however many exporters write a part of it

_HOUR_MS = 1000 * HOUR
_GAP_FACTOR = 2.5
_NEVER_A_GAP_SECONDS = 900
_MEANS = (Kind.GAUGE, Kind.MEAN)
# InfluxDB stores a float in about as many bits as it has significant ones. These keep it within 0.1%.
_BITS = 10
_NUMEROUS = {"node", "host", "user", "account"}  # the tags of the series whose means and peaks are rounded


def sampled(measurement: Measurement) -> dict[str, Field]:
    """The fields that its rollups are made from."""
    assert measurement.rollup
    return {name: measurement.fields[name] for name in measurement.rollup.fields or measurement.fields}


def peak_of(measurement: Measurement, name: str) -> str:
    """The field of the rollups that has the highest value of the field `name`."""
    return f"max_{name}" if measurement.fields[name].kind is Kind.GAUGE else name


@cache
def hourly(measurement: Measurement) -> Measurement:
    """The declaration of its rollups. They have the same name, so that one query can read both."""
    fields = {SECONDS: Field(int, "The time that the samples cover.", "s", kind=Kind.DELTA)}
    assert measurement.rollup
    for name, field in sampled(measurement).items():
        as_float = Field(float, field.meaning, field.unit)
        fields[name] = as_float if field.kind in _MEANS else field
        if field.kind is Kind.GAUGE and name not in measurement.rollup.without_peak:
            fields[f"max_{name}"] = as_float if field.unit == "bytes" else field  # rounding shortens no integer
    tags = {tag: meaning for tag, meaning in measurement.tags.items() if tag != SUMMED_OVER}
    return Measurement(measurement.name, measurement.meaning, tags=tags, fields=fields, rollup=None)


def roll_up(measurement: Measurement, series: Iterable[Series], interval: float) -> Iterator[Point]:
    """`series` have all its tags and whole hours of Rows. `interval` is how long a lone sample holds."""
    fields, result = sampled(measurement), hourly(measurement)
    assert measurement.rollup
    per = measurement.rollup.per
    numerous = bool(_NUMEROUS & measurement.tags.keys())

    def point(time: float, tags: Tags, values: dict[str, Value]) -> Point:
        kept = {name: value for name, value in values.items() if name in result.fields}
        return Point(result, time, tags, _shortened(fields, result, kept) if numerous else kept)

    totals: defaultdict[tuple[Tags, int], _Total] = defaultdict(lambda: _Total(fields))
    for one in series:
        tags = tuple(one.tags.get(tag) or None for tag in result.tags)
        for hour, group in groupby(one.values, lambda row: row[0] // _HOUR_MS):
            rows = list(group)
            seconds = _durations([row[0] / 1000 for row in rows], interval)
            if SUMMED_OVER in measurement.tags:
                totals[tags, hour].add(rows, seconds)
            elif per:
                # At its last sample, which is the time of its counters, and lies within the job's run.
                keys = list(map(itemgetter(1 + list(fields).index(per)), rows))
                for key in filter(None, dict.fromkeys(keys)):
                    own = [other == key for other in keys]
                    some = list(compress(rows, own))
                    yield point(some[-1][0] / 1000, tags, _combined(fields, some, list(compress(seconds, own))))
            else:
                yield point(hour * HOUR, tags, _combined(fields, rows, seconds))
    for (tags, hour), total in totals.items():
        yield point(hour * HOUR, tags, total.fields())


def _durations(times: Sequence[float], interval: float) -> list[float]:
    """How long each sample holds: until the next. Before a gap, and at the end, it holds for a usual step."""
    steps = [later - earlier or 0.001 for earlier, later in pairwise(times)]
    if not steps:
        return [min(interval, HOUR)]
    usual = median_low(steps) if steps[1:] else min(steps[0], interval)
    longest = max(_GAP_FACTOR * usual, _NEVER_A_GAP_SECONDS)
    steps = [step if step <= longest else usual for step in steps]
    return [*steps, min(max(steps[-2:]), max(HOUR - sum(steps), 0.001))]


def _shortened(fields: dict[str, Field], result: Measurement, values: dict[str, Any]) -> dict[str, Value]:
    """Rounds the floats that are means or peaks. A whole number that did not change, such as a size, stays exact."""
    for name, field in fields.items():
        if field.kind in (*_MEANS, Kind.PEAK) and name in values:
            if field.type is int and values[name] == values.get(f"max_{name}"):
                continue
            for key in (name, f"max_{name}"):
                if key in values and result.fields[key].type is float:
                    fraction, exponent = math.frexp(values[key])
                    values[key] = math.ldexp(round(fraction * 2**_BITS), exponent - _BITS)
    return values


def _combined(fields: dict[str, Field], rows: Rows, seconds: Sequence[float]) -> dict[str, Value]:
    result: dict[str, Value] = {SECONDS: sum(seconds)}
    columns = zip(*rows, strict=True)
    next(columns)
    for (name, field), values in zip(fields.items(), columns, strict=True):
        weights = seconds
        if None in values:
            known = [value is not None for value in values]
            if not (values := tuple(compress(values, known))):
                continue
            weights = list(compress(seconds, known))
        if field.kind in _MEANS:
            mean = peak = max(values)
            if min(values) < peak:
                mean = min(sum(map(mul, values, weights)) / sum(weights), peak)
            result[name] = mean
            if field.kind is Kind.GAUGE:
                result[f"max_{name}"] = peak
        elif field.kind is Kind.PEAK:
            result[name] = max(values)
        else:
            result[name] = sum(values) if field.kind is Kind.DELTA else values[-1]
    return result


class _Total:
    """An hour of several series, added up. Their levels are taken in the middle of each minute."""

    def __init__(self, fields: dict[str, Field]) -> None:
        self._fields = fields
        self._levels: defaultdict[str, dict[int, float]] = defaultdict(dict)
        self._others: dict[str, Any] = {}
        self._minutes: set[int] = set()

    def add(self, rows: Rows, seconds: Sequence[float]) -> None:
        starts = [row[0] % _HOUR_MS / 1000 - 30 for row in rows]
        spans = [
            range(math.ceil(start / 60), min(math.ceil((start + length) / 60), 60))
            for start, length in zip(starts, seconds, strict=True)
        ]
        self._minutes.update(*spans)
        for at, (name, field) in enumerate(self._fields.items(), 1):
            if field.kind in _MEANS:
                levels = self._levels[name]
                for row, span in zip(rows, spans, strict=True):
                    for minute in span if row[at] is not None else ():
                        levels[minute] = levels.get(minute, 0) + row[at]
            elif values := [row[at] for row in rows if row[at] is not None]:
                values += [self._others[name]] if name in self._others else []
                self._others[name] = sum(values) if field.kind is Kind.DELTA else max(values)

    def fields(self) -> dict[str, Value]:
        result: dict[str, Value] = {SECONDS: 60 * len(self._minutes), **self._others}
        for name, levels in self._levels.items():
            if levels:
                result[name] = sum(levels.values()) / len(levels)
                if self._fields[name].kind is Kind.GAUGE:
                    result[f"max_{name}"] = max(levels.values())
        return result
