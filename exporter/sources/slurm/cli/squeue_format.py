"""Asks squeue for rows whose delimiters no job can imitate.

squeue escapes nothing, and a job's account and the GRES types that it asks for can hold `|` and line breaks. So these
columns end in random marks, and are rewritten as the plain rows that the parser reads and a capture saves.
"""

import os
from collections.abc import Iterator
from itertools import repeat

from exporter.sources.slurm.cli.squeue import COLUMNS, blocks
from exporter.sources.slurm.source import Chunks

_FIRST_TRES = COLUMNS.index("tres-alloc")
_TRES = COLUMNS[_FIRST_TRES:]
# For each text that follows a mark: the plain delimiter before it, and what is replaced in it.
_TEXTS: tuple[tuple[bytes, dict[bytes, bytes]], ...] = (
    *[(b"|", {b"|": b"_", b"\n": b"_"})] * len(_TRES),
    (b"|", {b"\n": "\N{SYMBOL FOR LINE FEED}".encode()}),  # the account, as its tag would show it
    (b"\t", {b"\n": b" ", b"\t": b" "}),  # the reason
)


class _PlainTexts(dict[bytes, bytes]):
    """By what follows a row's first mark. Most jobs share that with others, so each is rewritten once."""

    def __init__(self, mark: bytes) -> None:
        self._mark = mark

    def __missing__(self, marked: bytes) -> bytes:
        plain = b""
        for text, (delimiter, unsafe) in zip(marked.split(self._mark), _TEXTS, strict=False):
            for old, new in unsafe.items():
                text = text.replace(old, new)
            plain += delimiter + text
        return self.setdefault(marked, plain)


class MarkedFormat:
    """For one run of squeue."""

    def __init__(self) -> None:
        mark, end = (f"~{os.urandom(4).hex()}" for _ in range(2))
        self._mark, self._end = mark.encode(), end.encode()
        self.columns = ",".join(
            [
                *(f"{column}:|" for column in COLUMNS[: _FIRST_TRES - 1]),
                *(f"{column}:{mark}" for column in (*COLUMNS[_FIRST_TRES - 1 :], "Account")),
                f"Reason:{end}",
            ]
        )

    def plain(self, chunks: Chunks) -> Iterator[bytes]:
        texts = _PlainTexts(self._mark)
        for block in blocks(chunks, self._end):
            rows = map(bytes.partition, block.split(self._end), repeat(self._mark))
            yield b"|".join([start + texts[marked] if mark else start for start, mark, marked in rows])
