"""What a collector is, and what it is handed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Protocol, TypeVar

from exporter.deadline import Deadline
from exporter.points import Point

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
class Feed:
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


class Latest(Generic[T]):
    """One collector's newest record, for another that needs it."""

    def __init__(self) -> None:
        self._newest: tuple[Stamped[T], Deadline] | None = None

    def put(self, time: float, record: T, *, fresh_for: float) -> None:
        self._newest = Stamped(time, record), Deadline(fresh_for)

    def get(self) -> Stamped[T] | None:
        """None when there is no record or it is stale."""
        newest = self._newest
        return newest[0] if newest and not newest[1].passed else None
