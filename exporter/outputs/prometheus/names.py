"""The name, type, unit and help of each metric, from its field's declaration."""

import re
from functools import cache
from typing import Literal, NamedTuple

from exporter.core.points import Field, Kind, Measurement

_PREFIX = "cluster"  # Slurm and its other exporters have metrics that would have our names without it
# A declared unit's base unit, and the power of ten that leads there.
_UNITS = {
    "": ("", 0),
    "%": ("ratio", -2),
    "ratio": ("ratio", 0),
    **dict.fromkeys(("s", "GPU s", "CPU s", "billing s"), ("seconds", 0)),
    "epoch s": ("timestamp_seconds", 0),
    "bytes": ("bytes", 0),
    "bytes/s": ("bytes_per_second", 0),
    "°C": ("celsius", 0),
    "W": ("watts", 0),
    "J": ("joules", 0),
    "MHz": ("hertz", 6),
}
_LABELS = {"instance": "gpu_instance"}  # Prometheus has that one for the target


class Family(NamedTuple):
    name: str
    type: Literal["gauge", "counter"]
    help: str
    # What a point gives: a field's number, a sample for each field as a `state`, or 1 with the fields as labels.
    shape: Literal["number", "states", "labels"]
    fields: tuple[str, ...]
    power: int = 0  # of ten, by which a number is multiplied


def label_names(measurement: Measurement) -> list[str]:
    return [_LABELS.get(tag, tag) for tag in measurement.tags]


def _help(*sentences: str) -> str:
    return " ".join(sentences).replace("`", "")


def _about(measurement: Measurement) -> str:
    return f"From {measurement.name}: {re.split(r'(?<=[.]) ', measurement.meaning)[0]}"


def _number(measurement: Measurement, key: str, field: Field) -> Family:
    unit, power = _UNITS[field.unit]
    counter = field.kind in (Kind.COUNTER, Kind.DELTA)
    words = [word for word in key.split("_") if word not in ("value", "percent", *unit.split("_"))]
    if words[-1:] == ["time"] and unit.endswith("seconds"):
        words.pop()
    if words[-1:] == ["total"] and not unit:  # only a counter may end in it
        words = words[:-1] or ["all"]
    if words[:1] == measurement.name.split("_")[-1:]:  # such as slurm_power.power
        words.pop(0)
    name = "_".join(filter(None, [_PREFIX, measurement.name, *words, unit, "total" * counter]))
    meaning = f"The sum over all rounds of: {field.meaning}" if field.kind is Kind.DELTA else field.meaning
    return Family(name, "counter" if counter else "gauge", _help(meaning, _about(measurement)), "number", (key,), power)


@cache
def families(measurement: Measurement) -> tuple[Family, ...]:
    if not (metrics := measurement.metrics):
        return ()
    name, about, found = f"{_PREFIX}_{measurement.name}", _about(measurement), []
    if metrics.states:
        found.append(Family(name, "gauge", _help(measurement.meaning), "states", metrics.states))
    if state := measurement.fields.get("state"):
        found.append(Family(f"{name}_state", "gauge", _help("1 for its state:", state.meaning), "labels", ("state",)))
    if metrics.labels:
        found.append(Family(f"{name}_info", "gauge", _help("1, with labels.", about), "labels", metrics.labels))
    for key, field in measurement.fields.items():
        if field.type is not str and key not in (*metrics.states, *metrics.without):
            found.append(_number(measurement, key, field))
    return tuple(found)


def family_of(measurement: Measurement, field: str) -> Family | None:
    return next((family for family in families(measurement) if field in family.fields), None)
