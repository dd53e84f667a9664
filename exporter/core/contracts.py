"""What a collector is, and what it is handed."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from exporter.core.deadline import Deadline
from exporter.core.points import Point

T = TypeVar("T")


class Round(NamedTuple):
    time: float  # the stamp of this round's points, in epoch seconds
    deadline: Deadline


class Collector(Protocol):
    """Building one starts nothing and waits for nothing: that happens in its first round."""

    def collect(self, round: Round) -> Iterable[Point]:
        """Yield points, or raise Failure if the source as a whole failed. Points yielded before that are kept."""

    def close(self) -> None:
        """Let go of threads, children and connections. May be called during a round, from another thread."""


@dataclass(frozen=True)
class Task:
    """A collector with its place in the schedule."""

    name: str
    collector: Collector
    interval: float
    timeout: float
    room: str | None = None
    starts_after: tuple[str, ...] = ()  # its first round waits for these feeds' first
    follows: tuple[str, ...] = ()  # each of its rounds waits for these feeds' round of the same time
    release: Callable[[], None] | None = None  # what SIGUSR1 does
    reports_health: bool = True

    @property
    def label(self) -> str:
        return f"{self.name} {self.room}" if self.room else self.name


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
