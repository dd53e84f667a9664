"""Delivery's counters and last words, in `state_dir`. The spool does not depend on them."""

import threading
from collections import Counter

import msgspec

from exporter.core.state import State, StateFile


class Record(msgspec.Struct):
    """Counters are in points, over all runs that share the state folder. Times are epoch seconds."""

    stored: int = 0
    refused: int = 0
    evicted: int = 0
    damaged: int = 0
    ok: bool | None = None  # the last attempt to send a round
    last_delivery: float | None = None
    last_error: str | None = None
    last_error_time: float | None = None
    last_refusal_time: float | None = None
    # What a daemon remembers between rounds, for the next `--once`. It holds only for this destination.
    destination: str = ""
    not_before: float = 0
    request_bytes: int | None = None
    grow_after: int = 1
    resume_after: str = ""


def record_file(state: State) -> StateFile[Record]:
    return state.file("delivery", Record)


class Recorder:
    """Gathers changes in memory, and adds them to what other processes have saved."""

    def __init__(self, state: State) -> None:
        self._file = record_file(state)
        self._counts: Counter[str] = Counter()
        self._values: dict[str, object] = {}
        self._mutex = threading.Lock()

    def count(self, **points: int) -> None:
        with self._mutex:
            self._counts.update(points)

    def set(self, **values: object) -> None:
        with self._mutex:
            self._values |= values

    def current(self) -> Record:
        with self._mutex:
            return self._merged()

    def save(self) -> None:
        if self._counts or self._values:
            with self._file.locked(), self._mutex:
                self._file.save(self._merged())
                self._counts.clear()
                self._values.clear()

    def _merged(self) -> Record:
        saved = self._file.load() or Record()
        sums = {name: getattr(saved, name) + count for name, count in self._counts.items()}
        return msgspec.structs.replace(saved, **sums, **self._values)
