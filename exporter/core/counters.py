"""Counters whose increase is written once, also when `--once` runs beside the daemon."""

from typing import Generic, TypeVar

import msgspec

from exporter.core.contracts import Round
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

    def claim(self, before: Counted[T] | None, round: Round) -> bool:
        """Whether this round may write the increase since `before`. If not, the next one has it.

        It may not if another process has counted meanwhile, or has written points of this time, which ours would
        replace.
        """
        if not round.hold(self._file.locked()) or self._file.load() != before:
            return False
        return not (before and 0 <= before.time - round.time < _CLOCK_STEP_SECONDS)

    def advance(self, round: Round, counters: T) -> None:
        """Call it after the points with the increase are yielded."""
        round.on_commit(lambda: self._file.save(Counted(round.time, counters)))
