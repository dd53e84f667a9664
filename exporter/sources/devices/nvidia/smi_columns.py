"""The columns of `nvidia-smi --query-gpu`, and how each cell is read."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import NamedTuple

from exporter.sources.devices.values import Missing, bus_id, classify

_UNSUPPORTED = ("n/a", "not supported", "insufficient permissions", "function not found", "deprecated", "not available")
_MISSING = (("is lost", Missing.LOST), ("requires res", Missing.RESET), ("inforom", Missing.INFOROM))
_NUMBER = re.compile(r"([-+]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,2})?)\s*(\D{0,8})", re.ASCII)
_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}(?![\deE])")  # 20.000 is twenty thousand in some spreadsheets
_UUID = re.compile(r"GPU-[\w-]{1,100}", re.ASCII)
_BOOLEANS = {"yes": True, "enabled": True, "1": True, "no": False, "disabled": False, "0": False}


class Column(NamedTuple):
    field: str  # of DeviceReading
    parse: Callable[[str], object]  # None if the cell holds no value


def _why_missing(cell: str) -> Missing:
    """Why a cell holds no value. Unknown wording counts as a fault."""
    text = cell.lower()
    if any(phrase in text for phrase in _UNSUPPORTED):
        return Missing.UNSUPPORTED
    return next((kind for phrase, kind in _MISSING if phrase in text), Missing.FAULTY)


@cache
def cell_reader(column: Column) -> Callable[[str], object]:
    """A function that parses and classifies the cells of this column."""

    @lru_cache(maxsize=1024)  # thousands of cards show the same few hundred values
    def read(cell: str) -> object:
        value = column.parse(cell.strip())
        return classify(column.field, _why_missing(cell) if value is None else value)

    return read


def _number(*units: str) -> Callable[[str], float | None]:
    def parse(cell: str) -> float | None:
        match = _NUMBER.fullmatch(cell)
        return float(match[1]) if match and match[2].lower() in ("", *units) else None

    return parse


def _integer(*units: str, scale: int = 1) -> Callable[[str], int | None]:
    number = _number(*units)

    def parse(cell: str) -> int | None:
        value = None if _GROUPED.match(cell) else number(cell)
        return int(value) * scale if value is not None and value.is_integer() else None

    return parse


def _text(cell: str) -> str | None:
    return None if not cell or cell[0] == "[" or cell in ("N/A", "ERR!") else cell


def _lowercase(cell: str) -> str | None:
    return cell.lower() if _text(cell) and _why_missing(cell) is Missing.FAULTY else None


def _succeeded(cell: str) -> bool | None:
    """From the name of one of NVML's return codes."""
    return text == "success" if (text := _lowercase(cell)) else None


def _mask(cell: str) -> int | None:
    return int(cell, 16) if re.fullmatch("0[xX][0-9a-fA-F]{1,16}", cell) else None


def _boolean(cell: str) -> bool | None:
    return _BOOLEANS.get(cell.lower())


_celsius = _number("c", "°c")
_percent = _number("%")
_watts = _number("w")
_count = _integer()
_megahertz = _integer("mhz")
mebibytes = _integer("mib", scale=2**20)

DRIVER = "driver"  # the one column that belongs to the node

# By the name that the most drivers accept.
COLUMNS: Mapping[str, Column] = {
    "index": Column("index", _count),
    "uuid": Column("uuid", lambda cell: cell if _UUID.fullmatch(cell) else None),
    "name": Column("model", _text),
    "pci.bus_id": Column("bus_id", bus_id),
    "driver_version": Column(DRIVER, _text),
    "temperature.gpu": Column("temperature", _celsius),
    "temperature.memory": Column("memory_temperature", _celsius),
    "utilization.gpu": Column("utilization", _percent),
    "utilization.memory": Column("memory_utilization", _percent),
    "memory.used": Column("memory_used", mebibytes),
    "memory.reserved": Column("memory_reserved", mebibytes),
    "memory.total": Column("memory_total", mebibytes),
    "power.draw": Column("power_draw", _watts),
    "enforced.power.limit": Column("power_limit", _watts),
    "fan.speed": Column("fan", _percent),
    "clocks.current.graphics": Column("graphics_clock", _megahertz),
    "clocks.current.sm": Column("sm_clock", _megahertz),
    "clocks.current.memory": Column("memory_clock", _megahertz),
    "clocks_throttle_reasons.active": Column("clock_reasons", _mask),
    "ecc.errors.corrected.volatile.total": Column("ecc_corrected", _count),
    "ecc.errors.uncorrected.volatile.total": Column("ecc_uncorrected", _count),
    "ecc.errors.corrected.aggregate.total": Column("ecc_corrected_lifetime", _count),
    "ecc.errors.uncorrected.aggregate.total": Column("ecc_uncorrected_lifetime", _count),
    "remapped_rows.correctable": Column("remapped_correctable", _count),
    "remapped_rows.uncorrectable": Column("remapped_uncorrectable", _count),
    "remapped_rows.pending": Column("remap_pending", _boolean),
    "remapped_rows.failure": Column("remap_failed", _boolean),
    "retired_pages.single_bit_ecc.count": Column("retired_correctable", _count),
    "retired_pages.double_bit.count": Column("retired_uncorrectable", _count),
    "retired_pages.pending": Column("retire_pending", _boolean),
    "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded": Column("sram_threshold_exceeded", _boolean),
    "fabric.state": Column("fabric_state", _lowercase),
    "fabric.status": Column("fabric_registered", _succeeded),
    "fabric.health.summary": Column("fabric_health", _lowercase),
    "pcie.link.gen.current": Column("pcie_generation", _count),
    "pcie.link.gen.max": Column("pcie_generation_max", _count),
    "pcie.link.width.current": Column("pcie_width", _count),
    "pcie.link.width.max": Column("pcie_width_max", _count),
    "gpu_recovery_action": Column("recovery_action", lambda cell: _text(cell) and cell.lower()),
    "mig.mode.current": Column("mig", _boolean),
}

# Other names for them in a header, in lower case.
ALIASES = {
    **{name.lower(): name for name in COLUMNS if not name.islower()},
    "retired_pages.sbe": "retired_pages.single_bit_ecc.count",
    "retired_pages.dbe": "retired_pages.double_bit.count",
    "gpu_uuid": "uuid",
    "gpu_name": "name",
    "gpu_bus_id": "pci.bus_id",
    "clocks.gr": "clocks.current.graphics",
    "clocks.sm": "clocks.current.sm",
    "clocks.mem": "clocks.current.memory",
    "clocks_event_reasons.active": "clocks_throttle_reasons.active",
    "pcie.link.gen.gpucurrent": "pcie.link.gen.current",
}
# Taken where a header lacks the column that we would have asked for.
SUBSTITUTES = {"power.limit": "enforced.power.limit", "power.draw.average": "power.draw"}
