"""Measurement declarations, and the line-protocol encoder that they drive."""

import re
from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from math import isfinite
from typing import Any, NamedTuple

Value = int | float | str | bool | None
Row = dict[str, Any]

MAX_TAG_CHARS = 256
MAX_STRING_CHARS = 4096
EMPTY_TAG = "(none)"


class Kind(StrEnum):
    """How a field's values may be combined over time."""

    GAUGE = "gauge"  # a level at one time: take the mean or the last
    MEAN = "mean"  # the mean since the point before, whose peak is another field: take the mean
    PEAK = "peak"  # the highest over some time: take the maximum
    COUNTER = "counter"  # a running total, which may restart: take the difference
    DELTA = "delta"  # what was added since the point before: take the sum
    STATE = "state"  # an id, a time, a bit mask or a fixed size: take the last
    TEXT = "text"


class Field:
    def __init__(self, type: type, meaning: str, unit: str = "", *, kind: Kind = Kind.GAUGE) -> None:
        self.type = type
        self.meaning = meaning
        self.unit = unit
        self.kind = Kind.TEXT if type is str else Kind.STATE if unit == "epoch s" else kind


class Rollup(NamedTuple):
    """What a measurement's hourly points keep."""

    fields: tuple[str, ...] = ()  # none named means all
    per: str | None = None  # a field, such as a job's id: each of its values in an hour gets its own point
    without_peak: tuple[str, ...] = ()  # gauges of which the mean is enough


class Metrics(NamedTuple):
    """What Prometheus gets of a measurement. By default that is each number, and a field `state` as a label."""

    without: tuple[str, ...] = ()  # numbers that other metrics have already
    labels: tuple[str, ...] = ()  # text fields that have few values
    states: tuple[str, ...] = ()  # fields that each count one state, and become one metric with that label
    health: bool = False  # it is served also after a failed round, which it explains


class Measurement:
    """Declared once, at module level: the encoder, the metrics reference and the dashboard tests read it."""

    def __init__(
        self,
        name: str,
        meaning: str,
        *,
        tags: Mapping[str, str],
        fields: Mapping[str, Field],
        event: bool = False,
        long_term: bool = False,
        rollup: Rollup | None = Rollup(),  # noqa: B008
        metrics: Metrics | None = Metrics(),  # noqa: B008
    ) -> None:
        """An `event`'s points each record something that happened. Other points sample a state, round by round.

        With `long_term`, the points go to `[influxdb.long_term]` if the config has it, and only there. Other
        events are copied there, and samples get there as hourly rollups, unless `rollup` is None. Prometheus gets
        the samples, unless `metrics` is None.
        """
        keys = [*tags, *fields, "cluster", "time"]
        # InfluxDB 3 refuses a tag and a field of one name; 1.x would hide the mistake.
        if len(set(keys)) != len(keys) or not all(re.fullmatch("[a-z][a-z0-9_]*", key) for key in [name, *keys]):
            raise ValueError(f"{name}: tag and field names must be distinct lower-case words")
        self.name = name
        self.meaning = meaning
        self.tags = tags
        self.fields = fields
        self.event = event
        self.long_term = long_term
        self.rollup = None if event else rollup
        self.metrics = None if event else metrics

    def point(self, time: float, /, *tags: str | None, **fields: Value) -> "Point":
        """A point at `time` (epoch seconds), with tag values in declared order. None leaves a tag or field out."""
        return Point(self, time, tags, fields)

    def rows(self, points: Iterable["Point"]) -> list[Row]:
        """Its own points among these, each as its tags and all its declared fields, with None for the absent ones."""
        blank: Row = dict.fromkeys(self.fields)
        return [
            blank | one.named_tags | dict(one.fields) | {"time": one.time} for one in points if one.measurement is self
        ]


class Point(NamedTuple):
    measurement: Measurement
    time: float
    tags: tuple[str | None, ...]
    fields: Mapping[str, Value]
    nanoseconds: int = 0  # added to `time`, so that events of one moment do not replace each other

    @property
    def named_tags(self) -> dict[str, str | None]:
        return dict(zip(self.measurement.tags, self.tags, strict=True))


# Control characters become their Unicode pictures, so that a point is always one line.
_UNSAFE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
# Servers disagree on a backslash at the end of a tag, or before a character that needs one.
_AMBIGUOUS_BACKSLASH = re.compile(r"\\(?=[\\, =]|\Z)")
_PLAIN_TAG = re.compile(rf"[\w.:/+-]{{1,{MAX_TAG_CHARS}}}", re.ASCII)


def _picture(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(0x2400 + code) if code < 0x20 else "\u2421" if code == 0x7F else "\ufffd"


def one_line(text: str, limit: int) -> str:
    return _UNSAFE.sub(_picture, text if len(text) <= limit else text[: limit - 1] + "…")


def _tag(text: str) -> str:
    if _PLAIN_TAG.fullmatch(text):
        return str.__str__(text)  # an enum's value, never its name
    text = _AMBIGUOUS_BACKSLASH.sub("\uff3c", one_line(text, MAX_TAG_CHARS)) or EMPTY_TAG
    return text.replace(",", r"\,").replace("=", r"\=").replace(" ", r"\ ")


def _integer(value: float) -> str | None:
    # The comparison is false for NaN too.
    return f"{round(value)}i" if -(2**63) <= value < 2**63 else None


def _float(value: float) -> str | None:
    try:
        return repr(float(value)) if isfinite(value) else None
    except OverflowError:
        return None


def _string(value: str) -> str:
    return '"' + one_line(value, MAX_STRING_CHARS).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _boolean(value: bool) -> str:
    return "true" if value else "false"


_FORMATS: Mapping[type, Callable[[Any], str | None]] = {int: _integer, float: _float, str: _string, bool: _boolean}


class _Pairs(dict[Value, str]):
    """One field's `key=text` by value, or "" to leave it out. Thousands of nodes and cards repeat a few values."""

    def __init__(self, key: str, field: Field) -> None:
        self._key = key
        self._format = _FORMATS[field.type]

    def __missing__(self, value: Value) -> str:
        text = self._format(value)
        self[value] = pair = f"{self._key}={text}" if text else ""
        return pair


class _Layout:
    """What all points of one measurement share."""

    def __init__(self, measurement: Measurement, cluster: str | None) -> None:
        self._name = measurement.name
        self._count = len(measurement.tags)
        self._cluster = (cluster,)
        self.keys = sorted((f",{key}=", at) for at, key in enumerate([*measurement.tags, "cluster"]))
        self.pairs = {key: _Pairs(key, field) for key, field in measurement.fields.items()}

    def tag_set(self, tags: tuple[str | None, ...], escaped: dict[str, str]) -> str:
        if len(tags) != self._count:
            raise ValueError(f"{self._name} takes {self._count} tags, not {len(tags)}")
        values = tags + self._cluster
        text = ""
        for key, at in self.keys:
            if (value := values[at]) is not None:
                text += key + (escaped.get(value) or escaped.setdefault(value, _tag(value)))
        return text


def encode(points: Iterable[Point], cluster: str | None = None) -> list[str]:
    """One line for each point that has a field left, without a line end. Times keep their milliseconds."""
    layouts: dict[Measurement, _Layout] = {}
    escaped: dict[str, str] = {}
    stamps: dict[float, str] = {}
    lines = []
    last_tags, last_keys, tag_set = None, None, ""
    for measurement, time, tags, fields, nanoseconds in points:
        layout = layouts.get(measurement) or layouts.setdefault(measurement, _Layout(measurement, cluster))
        known = layout.pairs
        if pairs := [pair for key, value in fields.items() if value is not None and (pair := known[key][value])]:
            stamp = stamps.get(time) or stamps.setdefault(time, str(round(time * 1000) * 1_000_000))
            if nanoseconds:
                stamp = str(int(stamp) + nanoseconds)
            if tags != last_tags or layout.keys != last_keys:  # a card's points follow each other, with the same tags
                last_tags, last_keys, tag_set = tags, layout.keys, layout.tag_set(tags, escaped)
            lines.append(f"{measurement.name}{tag_set} {','.join(pairs)} {stamp}")
    return lines
