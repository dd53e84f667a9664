"""Lines as they are kept and sent: gzipped, with their count and size."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

MAX_TEXT_BYTES = 2 * 2**20  # of one file and of one request: below every server's default limit
SMALL_TEXT_BYTES = MAX_TEXT_BYTES // 4  # from here on, joining files costs more than a request for each
_GZIP = 31


class Batch(NamedTuple):
    packed: bytes
    points: int
    text_bytes: int

    @classmethod
    def of(cls, text: bytes, points: int) -> Self:
        return cls(zlib.compress(text, 3, _GZIP), points, len(text))

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        # Packed anew, as some servers stop reading after a gzip stream's first member.
        if len(batches) == 1:
            return batches[0]
        return cls.of(b"".join(batch.text for batch in batches), sum(batch.points for batch in batches))

    @property
    def text(self) -> bytes:
        return zlib.decompress(self.packed, _GZIP, self.text_bytes)

    @property
    def lines(self) -> list[bytes]:
        return self.text.split(b"\n")[:-1]

    @property
    def intact(self) -> bool:
        """Whether its checksum and size are right. A server would store a truncated line as another value."""
        unpacker = zlib.decompressobj(_GZIP)
        size, last, rest = 0, b"", self.packed
        try:
            while size <= self.text_bytes and (chunk := unpacker.decompress(rest, 1 << 16)):
                size, last, rest = size + len(chunk), chunk, unpacker.unconsumed_tail
        except zlib.error:
            return False
        return unpacker.eof and not unpacker.unused_data and size == self.text_bytes and last.endswith(b"\n")


def chunks(lines: Iterable[bytes], limit: int = MAX_TEXT_BYTES) -> Iterator[list[bytes]]:
    """The lines in lists of up to `limit` bytes. A longer line has a list to itself."""
    chunk: list[bytes] = []
    size = 0
    for line in lines:
        if chunk and size + len(line) >= limit:
            yield chunk
            chunk, size = [], 0
        chunk.append(line)
        size += len(line) + 1
    if chunk:
        yield chunk


def pack(lines: Sequence[bytes], heading: bytes = b"") -> Batch:
    return Batch.of(heading + b"\n".join(lines) + b"\n", len(lines))
