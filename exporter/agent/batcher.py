"""Hands a round's points to the outputs in batches, and commits what they have accepted."""

import threading
from collections.abc import Iterable, Sequence

from exporter.core.contracts import Output, Round
from exporter.core.points import Point

# A large round is then encoded while its source is still answering, and is never whole in memory.
BATCH_POINTS = 5000
# Fewer are encoded sooner than an extra batch is synced to the spool.
_EARLY_POINTS = 1000


class Batcher:
    """One thread adds the points. Another may finish or discard the round meanwhile."""

    def __init__(self, task: str, round: Round, outputs: Sequence[Output]) -> None:
        self.count = 0
        self.discarded = False  # what is added from now on
        self._task = task
        self._round = round
        self._outputs = outputs
        self._pending: list[Point] = []
        self._error: Exception | None = None
        self._mutex = threading.Lock()
        round.before_wait = self._write_if_many

    def add(self, points: Iterable[Point]) -> None:
        pending = self._pending
        for point in points:
            for value in point.fields.values():
                if value is not None:  # else there is nothing to store
                    pending.append(point)
                    self.count += 1
                    break
            if len(pending) >= BATCH_POINTS:
                self.write()

    def _write_if_many(self) -> None:
        if len(self._pending) >= _EARLY_POINTS:
            self.write()

    def write(self, extra: Sequence[Point] = (), *, last: bool = False) -> None:
        with self._mutex:
            # The callbacks first: each was registered after its points were added.
            callbacks, points = self._round.callbacks.copy(), self._pending.copy()
            del self._round.callbacks[: len(callbacks)], self._pending[: len(points)]
            if self._error:  # with a batch missing, nothing later may be committed either
                raise self._error
            if self.discarded:
                return
            try:
                for output in self._outputs:
                    output.write(self._task, [*points, *extra])
            except Exception as error:
                self._error = error
                raise
            self.discarded |= last
            for callback in callbacks:
                callback()
