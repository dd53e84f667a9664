"""Validates a card's raw values, the same way for every source."""

import enum
import re
from collections.abc import Mapping
from typing import Any

from exporter.sources.devices.records import DeviceReading, Summary


class Missing(enum.Enum):
    """Why a value is missing."""

    UNSUPPORTED = enum.auto()  # the card or driver has no such value, or hides it from this user: no fault
    FAULTY = enum.auto()
    LOST = enum.auto()
    RESET = enum.auto()
    INFOROM = enum.auto()


_PERCENT = (0, 100)
_CELSIUS = (-40, 150)
_WATTS = (0, 10_000)
_BYTES = (0, 2**44)
_MEGAHERTZ = (0, 50_000)
_COUNT = (0, 2**32 - 2)  # all ones means "not available"
_LONG_COUNT = (0, 2**62)

# Far wider than any card goes: these catch sentinels and garbage, which are left out and never clamped.
RANGES: Mapping[str, tuple[float, float]] = {
    "pid": (1, 2**22),
    "index": (0, 1023),
    "minor": (0, 1023),
    "temperature": _CELSIUS,
    "memory_temperature": _CELSIUS,
    "utilization": _PERCENT,
    "memory_utilization": _PERCENT,
    **dict.fromkeys(("sm_activity", "tensor_activity", "dram_activity"), _PERCENT),
    **dict.fromkeys(("pcie_tx", "pcie_rx", "nvlink_tx", "nvlink_rx"), _BYTES),  # each second
    "memory_used": _BYTES,
    "memory_reserved": _BYTES,
    "memory_total": _BYTES,
    "power_draw": _WATTS,
    "power_limit": _WATTS,
    "energy": (0, 1e13),
    "fan": (0, 200),
    "graphics_clock": _MEGAHERTZ,
    "sm_clock": _MEGAHERTZ,
    "memory_clock": _MEGAHERTZ,
    "clock_reasons": _COUNT,
    "ecc_corrected": _LONG_COUNT,
    "ecc_uncorrected": _LONG_COUNT,
    "ecc_corrected_lifetime": _LONG_COUNT,
    "ecc_uncorrected_lifetime": _LONG_COUNT,
    "remapped_correctable": _COUNT,
    "remapped_uncorrectable": _COUNT,
    "retired_correctable": _COUNT,
    "retired_uncorrectable": _COUNT,
    "pcie_generation": (1, 16),
    "pcie_generation_max": (1, 16),
    "pcie_width": (1, 64),
    "pcie_width_max": (1, 64),
    "pcie_replays": _COUNT,
}
# What a card without the sensor, or without a PCIe link of its own, can answer instead of "not supported".
_ZERO_IS_ABSENT = {"memory_temperature", "pcie_generation", "pcie_generation_max", "pcie_width", "pcie_width_max"}

_BUS_ID = re.compile(r"([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])", re.IGNORECASE)


def bus_id(text: str) -> str | None:
    """The first PCI address in `text`, spelt as the kernel does."""
    match = _BUS_ID.search(text)
    return f"{int(match[1], 16):04x}:{match[2].lower()}" if match else None


def in_range(field: str, value: float) -> bool:
    least, most = RANGES[field]
    return least <= value <= most  # false for NaN too


def valid_bytes(value: object) -> int | None:
    return value if isinstance(value, int) and in_range("memory_used", value) else None


def classify(field: str, value: Any) -> Any:
    """`value` if it is valid, None if the card has no such value, or else the reason why it is missing."""
    if value is Missing.UNSUPPORTED or (value == 0 and field in _ZERO_IS_ABSENT):
        return None
    if isinstance(value, Missing) or field not in RANGES or in_range(field, value):
        return value
    return Missing.FAULTY


def to_card(values: Mapping[str, Any]) -> DeviceReading:
    """`values` has the results of `classify`, by field of DeviceReading."""
    missing = {}
    if Missing in map(type, values.values()):
        missing = {field: value for field, value in values.items() if isinstance(value, Missing)}
        values = {field: value for field, value in values.items() if field not in missing}
    reading = DeviceReading(**values)
    if reading.mig:  # whatever a MIG parent answers says nothing about its instances
        reading.utilization = reading.memory_utilization = None
        missing.pop("utilization", None)
        missing.pop("memory_utilization", None)
    action = reading.recovery_action or ""
    pending = reading.remap_pending or reading.retire_pending or reading.repair_pending
    reading.needs_reset = bool(pending) or "reset" in action or "reboot" in action
    if missing:
        kinds = set(missing.values())
        reading.lost = Missing.LOST in kinds
        reading.needs_reset |= Missing.RESET in kinds
        reading.inforom_corrupt = Missing.INFOROM in kinds
        reading.unreadable = tuple(sorted(missing))
    return reading


def add_buffer(reading: DeviceReading, field: str, buffer: Summary) -> None:
    """Take the driver's samples of `field`, unless they are invalid or stale: they must include the current value."""
    instant = getattr(reading, field)
    valid = in_range(field, buffer.mean) and in_range(field, buffer.peak)
    if instant is not None and valid and buffer.samples > 1 and buffer.peak >= max(instant, buffer.mean):
        reading.summaries = (reading.summaries or {}) | {field: buffer}
