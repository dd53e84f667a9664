"""Parses what `nvidia-smi --query-gpu=... --format=csv` prints, with the errors that it prints among the rows."""

import csv
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress
from operator import call
from typing import NamedTuple

from exporter.core.errors import excerpt
from exporter.sources.devices.nvidia.faults import driver_failure
from exporter.sources.devices.nvidia.smi_columns import ALIASES, COLUMNS, DRIVER, SUBSTITUTES, cell_reader
from exporter.sources.devices.records import DeviceReading, Fault, NodeFailure, NodeReading
from exporter.sources.devices.values import Missing, bus_id, to_card

# What a file without a header holds: the first four, or all.
DEFAULT_COLUMNS = ("index", "uuid", "name", "temperature.gpu", "utilization.gpu", "utilization.memory", "power.draw")

_LOST = re.compile(r"Unable to determine the device handle for gpu ?(\d+(?=: ))?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\d+,\d{1,2}(?!\d)\D*")
_NO_DEVICES = "No devices were found"


class _Layout(NamedTuple):
    known: tuple[bool, ...]  # for each cell of a row
    fields: tuple[str, ...]  # for each known cell, like the next
    readers: tuple[Callable[[str], object], ...]

    def values(self, cells: list[str]) -> dict[str, object]:
        return dict(zip(self.fields, map(call, self.readers, compress(cells, self.known)), strict=True))


def _cells(line: str) -> list[str]:
    """nvidia-smi quotes nothing and separates with commas; a spreadsheet that saved the file may do otherwise.

    csv.Sniffer is not used: it misreads rows that have both semicolons and commas, and takes quadratic time on quotes.
    """
    if '"' not in line and ";" not in line and "\t" not in line:
        return line.split(",")
    try:
        rows = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for delimiter in ";\t,"]
    except csv.Error:
        return []
    cells = [cell.strip() for cell in max(rows, key=len)]
    return [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]


@lru_cache(maxsize=64)
def _layout(header: tuple[str, ...]) -> _Layout:
    names = [cell.partition("[")[0].strip().lower() for cell in header]
    names = [ALIASES.get(name, name) for name in names]
    names = [SUBSTITUTES[name] if SUBSTITUTES.get(name, name) not in names else name for name in names]
    columns = [COLUMNS[name] for name in names if name in COLUMNS]
    known = tuple(name in COLUMNS for name in names)
    return _Layout(known, tuple(column.field for column in columns), tuple(map(cell_reader, columns)))


def _layout_of_row(cells: list[str], layout: _Layout | None) -> _Layout | None:
    """The layout of this row, which may end in empty cells. A row of another width could only be misread."""
    layout = layout or _layout(DEFAULT_COLUMNS if "".join(cells[4:]).strip() else DEFAULT_COLUMNS[:4])
    extra = cells[len(layout.known) :]
    return layout if len(cells) >= len(layout.known) and not (extra and "".join(extra).strip()) else None


class _Table:
    def __init__(self, node: NodeReading, layout: _Layout | None) -> None:
        self.node = node
        self.layout = layout
        self.cards: dict[str, DeviceReading] = {}  # a later row for a card replaces an earlier one
        self.corrupt: set[str | None] = set()
        self.unparsed: list[str] = []

    def _row(self, cells: list[str]) -> bool:
        if not (layout := _layout_of_row(cells, self.layout)):
            return False
        values = layout.values(cells)
        uuid, driver = values.get("uuid"), values.pop(DRIVER, None)
        if isinstance(uuid, str):
            self.cards[uuid] = to_card(values)
        elif Missing.LOST in values.values() or Missing.RESET in values.values():
            address, index = values.get("bus_id"), values.get("index")
            self._lost(address if isinstance(address, str) else None, index if isinstance(index, int) else None)
        else:
            return False
        if isinstance(driver, str):
            self.node.driver = driver
        return True

    def _lost(self, address: str | None, index: int | str | None) -> None:
        name = address or (f"unknown {len(self.node.nameless) + 1}" if index is None else f"index {index}")
        if name not in self.node.nameless:
            self.node.nameless.append(name)

    def add_line(self, line: str) -> None:
        cells = _cells(line)
        if self._row(cells) or not "".join(cells).strip():
            return
        if lost := _LOST.search(line):
            self._lost(bus_id(line[lost.end() :]), lost[1])
        elif "infoROM is corrupted" in line:
            self.corrupt.add(bus_id(line))
        elif len(cells) < 1000 and "uuid" in (header := _layout(tuple(cells))).fields:
            self.layout = header
        else:
            self.unparsed.append(line)


def parse_gpus(
    node: str, time: float, text: str, columns: Sequence[str] | None = None, status: int | None = None
) -> NodeReading:
    """`columns` are those asked for; without them a header names them, or they are DEFAULT_COLUMNS.

    `status` is nvidia-smi's. It matters only when there are no rows: it can be non-zero beside good ones.
    """
    table = _Table(NodeReading(node, time), _layout(tuple(columns)) if columns else None)
    for line in unicodedata.normalize("NFKC", text).splitlines():
        table.add_line(line)
    reading = table.node
    reading.cards = sorted(table.cards.values(), key=lambda card: card.index or 0)
    if table.corrupt:
        for card in reading.cards:
            card.inforom_corrupt |= card.bus_id in table.corrupt or len(reading.cards) == 1
    if bad_rows := [line for line in table.unparsed if "GPU-" in line]:
        reading.error = f"a row does not fit the columns: {excerpt(bad_rows[0], 200)}"
    if reading.cards or reading.nameless or _NO_DEVICES in text:
        return reading
    return NodeReading.failed(node, time, _no_rows(table.unparsed, status, has_header=bool(table.layout)))


def _no_rows(lines: list[str], status: int | None, *, has_header: bool) -> NodeFailure:
    failure = driver_failure(status, " ".join(lines[:5]) or "no rows" + f" (status {status})" * bool(status))
    if failure.fault is not Fault.FAILED:
        return failure
    if not has_header:
        hint = f"give it a header with a uuid column, or the columns {', '.join(DEFAULT_COLUMNS)}"
        return NodeFailure(Fault.FAILED, f"no row can be read: {hint} ({excerpt(' '.join(lines[:2]), 200) or 'empty'})")
    return NodeFailure(Fault.FAILED, f"nvidia-smi: {failure}")
