"""Asks squeue for rows whose delimiters no job can imitate.

squeue escapes nothing, and a job's account and the GRES types that it asks for can hold `|` and line breaks. So these
columns end in random marks, and are rewritten as the plain rows that the parser reads and a capture saves.
"""

import os
from collections.abc import Iterator
from itertools import chain, cycle

from exporter.sources.slurm.cli.squeue import COLUMNS, blocks
from exporter.sources.slurm.source import Chunks

_FIRST_TRES = COLUMNS.index("tres-alloc")
_TRES = COLUMNS[_FIRST_TRES:]
# For each piece of a row between marks: its plain ending, and what is replaced in it.
_PIECES: tuple[tuple[bytes, dict[bytes, bytes]], ...] = (
    (b"|", {}),
    *[(b"|", {b"|": b"_", b"\n": b"_"})] * len(_TRES),
    (b"\t", {b"\n": "\N{SYMBOL FOR LINE FEED}".encode()}),  # the account, as its tag would show it
    (b"|", {b"\n": b" ", b"\t": b" "}),  # the reason
)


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
        for block in blocks(chunks, self._end):
            *pieces, rest = block.replace(self._end, self._mark).split(self._mark)
            for at, (_, unsafe) in enumerate(_PIECES):
                column = slice(at, None, len(_PIECES))
                for old, new in unsafe.items():
                    if old in b"".join(pieces[column]):
                        pieces[column] = [piece.replace(old, new) for piece in pieces[column]]
            endings = cycle(ending for ending, _ in _PIECES)
            yield b"".join(chain.from_iterable(zip(pieces, endings, strict=False))) + rest
