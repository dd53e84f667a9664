"""The periods in which a device was idle, throttled, near full memory, or without data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from exporter.recording.analysis.devices import Device
from exporter.recording.analysis.series import Mask
from exporter.recording.storage.columns import throttle_names
from exporter.recording.storage.table import Values

IDLE_PERCENT = 5
FULL_PERCENT = 95
LONGEST_KEPT = 100


class Period(NamedTuple):
    start: float
    end: float
    detail: str = ""


class Periods(NamedTuple):
    """All periods of one kind on one device."""

    seconds: float
    number: int
    longest: list[Period]  # in order of time


def find(device: Device) -> dict[str, Periods]:
    """By kind: idle, throttled, full and gap. A kind whose column has no values is absent."""
    if device.kind == "command":
        return {}
    utilization, throttle = device.values("utilization_pct"), device.values("throttle")
    total = device.memory("total")
    fullness = 100 * device.memory("used") / np.where(total > 0, total, np.nan)
    conditions = {
        "idle": (utilization, utilization <= IDLE_PERCENT),
        "throttled": (throttle, throttle > 0),
        "full": (fullness, fullness >= FULL_PERCENT),
    }
    found = {
        kind: _periods_where(device, kind, values, condition)
        for kind, (values, condition) in conditions.items()
        if not np.isnan(values).all()
    }
    return found | {"gap": _summarize(*device.timeline.gaps())}


def _summarize(starts: Values, ends: Values, detail: Callable[[int], str] = lambda _index: "") -> Periods:
    kept = sorted(np.argsort(starts - ends, kind="stable")[:LONGEST_KEPT].tolist())
    longest = [Period(float(starts[index]), float(ends[index]), detail(index)) for index in kept]
    return Periods(float((ends - starts).sum()), starts.size, longest)


def _periods_where(device: Device, kind: str, values: Values, condition: Mask) -> Periods:
    firsts, lasts = device.timeline.ranges(condition)
    if kind == "idle":  # one reading covers a second at most, and the first is from before the command began
        firsts, lasts = firsts[lasts > firsts], lasts[lasts > firsts]
    starts, ends = device.timeline.times[firsts], device.timeline.ends[lasts]
    return _summarize(starts, ends, lambda index: _detail(kind, values[firsts[index] : lasts[index] + 1]))


def _detail(kind: str, values: Values) -> str:
    if kind == "throttled":
        return throttle_names(int(np.bitwise_or.reduce(values.astype(np.int64)))).replace("+", ", ")
    return f"up to {values.max():.1f} %" if kind == "full" else ""
