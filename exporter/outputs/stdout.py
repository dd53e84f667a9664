"""Prints points as line protocol."""

import os
import threading
from collections.abc import Iterable, Sequence

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.points import Point, encode


class StdoutOutput:
    def __init__(self, cluster: str | None, *, buffered: bool) -> None:
        """`buffered`: print only in `flush`, so that a slow reader, such as a pager, takes none of a round's time."""
        self.cluster = cluster
        self.closed = False
        self.failure: Failure | None = None  # a reader that has exited is no failure
        self._buffered = buffered
        self._lines: list[str] = []
        self._mutex = threading.Lock()

    def write(self, task: str, points: Sequence[Point]) -> None:
        (self._lines.extend if self._buffered else self._print)(encode(points, self.cluster))

    def health(self, time: float) -> Iterable[Point]:
        return ()

    def flush(self) -> bool:
        lines, self._lines = self._lines, []
        self._print(lines)
        return not self.failure

    def close(self, deadline: Deadline) -> None:
        pass

    def _print(self, lines: list[str]) -> None:
        data = memoryview("\n".join([*lines, ""]).encode())
        with self._mutex:
            try:
                # Not through sys.stdout, whose flush at exit a stopped reader would block. Nothing follows a cut line.
                while data and not self.closed:
                    data = data[os.write(1, data) :]
            except OSError as error:
                if not isinstance(error, BrokenPipeError):
                    self.failure = Failure(f"cannot print the points ({error.strerror}): check where stdout goes")
                self.closed = True
