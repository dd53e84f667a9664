"""What every kind of thermometer gives, and what counts as a room's temperature."""

import re
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import excerpt

# Wide enough for outdoor air and a failed cooling plant. The common sentinels (-127, 85, 127, 255) lie outside.
MIN_CELSIUS, MAX_CELSIUS = -50.0, 80.0

Unit = Literal["C", "F", "K"]
S = TypeVar("S")

_DECIMAL = re.compile(r"[+-]?(?:\d{1,20}(?:[.,]\d{0,20})?|\.\d{1,20})(?:[eE][+-]?\d{1,2})?", re.ASCII)


class SensorReading(NamedTuple):
    """One sensor of a device. It has a temperature or a problem; a stale one has both."""

    name: str
    celsius: float | None = None
    humidity: float | None = None
    problem: str | None = None  # worded to follow the name: "is not reachable"
    time: float | None = None  # when it was measured, if the device says; else now
    battery: float | None = None
    aliases: tuple[str, ...] = ()  # other names that pick it, best first


class Thermometer(Protocol):
    """Building one starts nothing. Both questions raise Failure if the device does not answer."""

    def read(self, deadline: Deadline) -> SensorReading:
        """The configured sensor."""

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        """All that the device offers, whichever is configured."""

    def close(self) -> None: ...


class BaseThermometer(Generic[S]):
    def __init__(self, settings: S, context: Context) -> None:
        self._settings = settings
        self._context = context

    def close(self) -> None:
        """Most kinds hold nothing open between rounds."""


def number(value: object) -> float | None:
    """A number, or text that is one, with a decimal point or comma. Never NaN, infinity or a boolean."""
    if isinstance(value, str) and _DECIMAL.fullmatch(value.strip()):
        return float(value.replace(",", "."))
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100:
        return float(value)
    return None


def parse_humidity(value: object, scale: float = 1) -> float | None:
    """A relative humidity. Devices without the probe report 0 or less, which no room has."""
    raw = number(value)
    return round(raw * scale, 3) if raw is not None and 0 < raw * scale <= 100 else None


def parse_temperature(
    name: str, value: object, *, scale: float = 1, unit: Unit = "C", sentinels: tuple[float, ...] = ()
) -> SensorReading:
    """Validate and convert a raw value. Sentinels are compared before scaling, which would make them look valid."""
    raw = number(value)
    if raw is None:
        given = "nothing" if value is None or value == "" else f'"{excerpt(str(value), 60)}"'
        return SensorReading(name, problem=f"gives {given} instead of a number")
    if raw in sentinels:
        return SensorReading(name, problem=f"gives {raw:g}, which stands for no reading: check the probe")
    scaled = raw * scale
    celsius = round({"C": scaled, "F": (scaled - 32) / 1.8, "K": scaled - 273.15}[unit], 3) + 0.0
    if not MIN_CELSIUS <= celsius <= MAX_CELSIUS:
        return SensorReading(name, problem=f"reads {celsius:g} °C, which is out of range: check the sensor")
    return SensorReading(name, celsius)
