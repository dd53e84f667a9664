"""Passes one collector's records to another."""

import threading
from typing import Generic, NamedTuple, TypeVar

from exporter.core.deadline import Deadline

T = TypeVar("T")


class Stamped(NamedTuple, Generic[T]):
    time: float
    record: T
    complete: bool = True  # else its source failed midway


class Latest(Generic[T]):
    """One collector's newest record, for another that needs it. One that needs every record raises `keep`."""

    def __init__(self) -> None:
        self.keep = 1
        self._records: list[tuple[Stamped[T], Deadline]] = []
        self._mutex = threading.Lock()

    def put(self, time: float, record: T, *, fresh_for: float, complete: bool = True) -> None:
        with self._mutex:
            self._records = [*self._records, (Stamped(time, record, complete), Deadline(fresh_for))][-self.keep :]

    def get(self) -> Stamped[T] | None:
        """None when there is no record or it is stale."""
        return next((stamped for stamped, stale in self._records[-1:] if not stale.passed), None)

    def take_until(self, time: float) -> list[Stamped[T]]:
        """Remove and return the records up to `time`, oldest first."""
        with self._mutex:
            taken = [stamped for stamped, _ in self._records if stamped.time <= time]
            self._records = [pair for pair in self._records if pair[0].time > time and not pair[1].passed]
        return taken
