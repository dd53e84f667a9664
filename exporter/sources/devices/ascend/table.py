"""Divides the tables of `npu-smi info` by their headers, since their columns differ with the chip and the version."""

import re
from typing import NamedTuple

from exporter.core.errors import excerpt
from exporter.sources.devices.records import Fault, NodeFailure

Row = dict[str, str]
_NEEDED = {"NPU", "Name", "Health", "AICore(%)", "Memory-Usage(MB)"}


class NotUnderstood(NodeFailure):
    def __init__(self, line: str) -> None:
        quoted = excerpt(" ".join(line.split()), 160)
        hint = "report it, with the file that `cluster-exporter capture --devices` writes"
        super().__init__(Fault.FAILED, f'cannot understand this line of npu-smi: "{quoted}": {hint}')


class Tables(NamedTuple):
    """Their lines, with the headers and without the borders."""

    chips: list[str]
    processes: list[str]


def split_tables(output: str) -> Tables:
    lines = [line.strip() for line in output.split("\n") if line.lstrip().startswith("|")]
    lines = lines[1:] if lines and "npu-smi" in lines[0] else lines
    at = next((at for at, line in enumerate(lines) if "Process id" in line), len(lines))
    return Tables(lines[:at], lines[at:])


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("|")[1:-1]]


def _names(cell: str) -> list[str]:
    return cell.replace("NPU ID", "NPU").replace("NPU Util(%)", "AICore(%)").split()


def _row(header: str, line: str) -> Row:
    names = [_names(cell) for cell in _cells(header)]
    values = [re.sub(" ?/ ?", "/", " ".join(cell.split())).split() for cell in _cells(line)]
    if list(map(len, names)) != list(map(len, values)):
        raise NotUnderstood(line)
    return {name: value for cell in zip(names, values, strict=True) for name, value in zip(*cell, strict=True)}


def chip_key(row: Row, line: str) -> tuple[int, int]:
    """The NPU's id and the chip's."""
    npu, chip = row.get("NPU", ""), row.get("Chip", "0")
    if not re.fullmatch("[0-9]{1,9} [0-9]{1,9}", f"{npu} {chip}"):
        raise NotUnderstood(line)
    return int(npu), int(chip)


def chips(lines: list[str]) -> dict[tuple[int, int], Row]:
    """The header has two lines, and so has each chip."""
    header, found = lines[:2], {}
    if len(header) < 2 or _NEEDED - {name for line in header for cell in _cells(line) for name in _names(cell)}:
        raise NotUnderstood(" ".join(header))
    if len(lines) % 2:
        raise NotUnderstood(lines[-1])
    for first, second in zip(lines[2::2], lines[3::2], strict=True):
        row = _row(header[0], first) | _row(header[1], second)
        if (key := chip_key(row, first)) in found:
            raise NotUnderstood(first)
        found[key] = row
    return found


def processes(lines: list[str]) -> list[tuple[tuple[int, int], int, str]]:
    """Each one's chip, id and memory. Its name may hold a bar, so what follows that is counted from the end."""
    header, found = _cells(lines[0]), []
    if header[1:2] != ["Process id"] or "Process memory(MB)" not in header:
        raise NotUnderstood(lines[0])
    names, memory = _names(header[0]), header.index("Process memory(MB)") - len(header)
    for line in lines[1:]:
        cells = _cells(line)
        if cells and cells[0].startswith("No running processes"):
            continue
        if len(cells) < len(header) or len(cells[0].split()) != len(names) or not re.fullmatch("[0-9]{1,7}", cells[1]):
            raise NotUnderstood(line)
        found.append((chip_key(dict(zip(names, cells[0].split(), strict=True)), line), int(cells[1]), cells[memory]))
    return found


def mapping(output: str) -> dict[tuple[int, int], Row]:
    """Of `npu-smi info -m`, whose columns stand apart by tabs or several spaces."""
    lines = [line.strip() for line in output.split("\n") if line.strip()]
    start = next((at for at, line in enumerate(lines) if line.startswith("NPU ID")), None)
    if start is None:
        raise NotUnderstood(lines[0] if lines else "")
    names, *rows = (re.split(r"\s{2,}|\t", line) for line in lines[start:])
    found = {}
    for line, cells in zip(lines[start + 1 :], rows, strict=True):
        if len(cells) != len(names):
            raise NotUnderstood(line)
        row = dict(zip(names, cells, strict=True))
        if row.get("Chip Logic ID") == "-" or row.get("Chip Name") == "Mcu":  # a board's controller
            continue
        found[chip_key({"NPU": row.get("NPU ID", ""), "Chip": row.get("Chip ID", "0")}, line)] = row
    return found
