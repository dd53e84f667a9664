"""Counters whose increase is written once, also when `--once` runs beside the daemon."""

from typing import Generic, TypeVar

import msgspec

from exporter.core.state import State

T = TypeVar("T")

_CLOCK_STEP_SECONDS = 300  # a round that is earlier than this has a clock that was set back


class Counted(msgspec.Struct, Generic[T]):
    time: float
    counters: T


class Baseline(Generic[T]):
    """The counters up to which increases have been written."""

    def __init__(self, state: State, name: str, kind: type[T]) -> None:
        self._file = state.file(
            name,
            Counted[kind],  # type: ignore[valid-type]
            version=2,
            migrations={1: lambda data: Counted(0, msgspec.json.decode(data, type=kind))},
        )

    def load(self) -> Counted[T] | None:
        """Call it before the counters are read, so that they are sure to be the newer ones."""
        return self._file.load()

    def advance(self, before: Counted[T] | None, time: float, counters: T) -> bool:
        """Whether this round may write the increase since `before`. If not, the next one has it.

        It may not if another process has counted meanwhile, or has written points of this time, which ours would
        replace.
        """
        with self._file.locked():
            if self._file.load() != before or (before and 0 <= before.time - time < _CLOCK_STEP_SECONDS):
                return False
            self._file.save(Counted(time, counters))
        return True
