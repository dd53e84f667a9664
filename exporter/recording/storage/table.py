"""Reads a recording's CSV into arrays: as we wrote it, as a kill left it, or as a spreadsheet saved it."""

import csv
import functools
import itertools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from exporter.core.errors import Failure, excerpt
from exporter.recording.storage.columns import THROTTLES

Values = NDArray[np.float64]  # NaN where a value is not known
Columns = dict[str, Values]

_UNUSED = ("timestamp_iso", "memory_util_pct")
_LARGEST = {"timestamp_epoch": 1e11, "elapsed_s": 1e9, "gpu_index": 1023}  # these are never empty
_NO_VALUE = re.compile(r"|\[.*\]|n/?a|#n/a|nan|null|none|-|err!")
_TITLE_LINES = 20
_CHUNK_ROWS = 8192
_MAX_LINE = 65536


@dataclass
class Table:
    devices: dict[int, Columns] = field(default_factory=dict)  # by gpu_index, or 0 in a file without one
    problem: str | None = None  # about the rows that were left out


def read(path: Path, header: str) -> Table:
    """`header` names the columns that we know. Others are ignored, and missing ones are absent from the result."""
    try:
        with path.open("rb") as raw:  # `decode_text` would hold the whole file in memory, and only its ASCII matters
            encoding = json.detect_encoding(raw.read(4))
        with path.open(encoding=encoding, errors="replace") as file:
            return _Reader(path, file, header.split(",")).table()
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None


def _delimiter(line: str) -> str:
    """Sniffed from the punctuation around the timestamp's column name, because a name may contain a comma."""
    if around := re.search(r"(?<![\W_])([\W_]*)timestamp[\W_]+epoch([\W_]*)", line, re.IGNORECASE):
        with suppress(csv.Error):
            return csv.Sniffer().sniff(f"{around[1]}x{around[2]}".replace('"', ""), ",;\t|").delimiter
    return ","


def _cells(line: str, delimiter: str) -> list[str]:
    """A line at a time, so that a stray quote spoils only one row."""
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _names(cells: Sequence[str]) -> list[str]:
    return ["_".join(re.findall(r"[a-z0-9]+", cell.lower())) for cell in cells]


@functools.lru_cache(maxsize=32)
def _throttle(cell: str) -> float:
    words = cell.strip().lower().split("+")
    if words == ["none"]:
        return 0
    return sum(THROTTLES[word] for word in set(words)) if set(words) <= THROTTLES.keys() else math.nan


class _Reader:
    def __init__(self, path: Path, file: TextIO, known: list[str]) -> None:
        self._path = path
        self._lines = iter(lambda: file.readline(_MAX_LINE), "")
        self._required = [name for name in ("timestamp_epoch", "gpu_index") if name in known]
        self._line = 0
        self._bad = 0
        self._first_bad = ""
        self._delimiter, self._header = self._find_header()
        self._indices = {
            name: self._header.index(name) for name in known if name in self._header and name not in _UNUSED
        }

    def _find_header(self) -> tuple[str, list[str]]:
        for line in itertools.islice(self._lines, _TITLE_LINES):
            self._line += 1
            names = _names(_cells(line, delimiter := _delimiter(line)))
            if set(self._required) <= set(names):
                return delimiter, names
        if self._line:
            raise Failure(f"{self._path} has no header with {' and '.join(self._required)}: restore its first line")
        return ",", []

    def table(self) -> Table:
        blocks: dict[int, list[Values]] = defaultdict(list)
        good = 0
        for block in self._blocks():
            good += block.shape[1]
            owner = block[list(self._indices).index("gpu_index")] if "gpu_index" in self._indices else block[0] * 0
            for device in np.unique(owner):
                blocks[int(device)].append(block[:, owner == device])
        problem = f"{self._bad:,} of {self._bad + good:,} rows cannot be read; the first is {self._first_bad}"
        if self._bad > max(good, 1):
            raise Failure(f"{self._path}: {problem}. Save it with plain numbers, one value in each cell")
        devices = {
            device: dict(zip(self._indices, np.concatenate(blocks.pop(device), axis=1), strict=True))
            for device in sorted(blocks)
        }
        return Table(devices, f"{self._path.name}: {problem}" if self._bad else None)

    def _blocks(self) -> Iterator[Values]:
        """The good rows, a row of the array for each column."""
        while chunk := list(itertools.islice(self._lines, _CHUNK_ROWS)):
            try:
                yield self._parse_fast(chunk)
            except ValueError:
                numbered = enumerate(chunk, self._line + 1)
                good = [values for line, text in numbered if (values := self._parse_row(line, text))]
                yield np.array(good).reshape(-1, len(self._indices)).T
            self._line += len(chunk)

    def _parse_fast(self, chunk: list[str]) -> Values:
        """Parse rows in the exact format that we write. Raises ValueError for any other."""
        text = "".join(chunk)
        if self._delimiter != "," or '"' in text or text.count(",") != len(chunk) * (len(self._header) - 1):
            raise ValueError
        lines = text.replace(",,", ",nan,").replace(",,", ",nan,").replace(",\n", ",nan\n").split("\n")
        converters: Any = {index: _throttle for name, index in self._indices.items() if name == "throttle"}
        indices = list(self._indices.values())
        block = np.loadtxt(
            lines, delimiter=",", comments=None, usecols=indices, converters=converters, ndmin=2, encoding=None
        ).T
        if not all(self._in_range(name, values).all() for name, values in zip(self._indices, block, strict=True)):
            raise ValueError
        return block

    def _in_range(self, name: str, value: Any) -> Any:
        """For one number, or for each in an array."""
        valid = (value >= (-273 if name == "temperature_c" else 0)) & (value <= _LARGEST.get(name, 1e15))
        if name == "gpu_index" or name.endswith("_mb"):  # whole, so that 81.559 is never taken for 81,559
            with np.errstate(invalid="ignore"):
                valid &= value % 1 == 0
        return valid if name in _LARGEST else valid | (value != value)

    def _parse_row(self, line: int, text: str) -> list[float] | None:
        row = _cells(text, self._delimiter)
        if not "".join(row).strip("\x1a \t") or _names(row) == self._header:
            return None
        values = []
        reason = f"{len(row)} cells under {len(self._header)} columns"
        if max(self._indices.values()) < len(row) and not "".join(row[len(self._header) :]).strip():
            for name, index in self._indices.items():
                if (value := self._number(name, row[index])) is None:
                    reason = f"{name} {excerpt(row[index], 40)!r}"
                    break
                values.append(value)
            else:
                return values
        self._bad += 1
        self._first_bad = self._first_bad or f"line {line:,}, with {reason}"
        return None

    def _number(self, name: str, cell: str) -> float | None:
        if name == "throttle":
            return _throttle(cell)
        text = cell.strip().lower()
        if self._delimiter != ",":
            text = text.replace(",", ".")
        with suppress(ValueError):
            value = math.nan if _NO_VALUE.fullmatch(text) else float(text)
            if self._in_range(name, value):
                return value
        return None
