"""What a collector and an output are, and what the runner hands them."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from exporter.core.deadline import Deadline
from exporter.core.points import Point

T = TypeVar("T")


class Round:
    """One run of a collector. Its state may move only in `on_commit`, so that it is never ahead of the data."""

    def __init__(self, time: float, deadline: Deadline) -> None:
        self.time = time  # of this round's points, in epoch seconds
        self.deadline = deadline
        self.callbacks: list[Callable[[], object]] = []
        # For a collector that is about to wait: lets the outputs work on its points meanwhile, if there are many.
        self.before_wait: Callable[[], None] = lambda: None
        self._held: ExitStack | None = ExitStack()
        self._mutex = threading.Lock()

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Call it once every output has accepted the points that were yielded so far, and never otherwise."""
        self.callbacks.append(callback)

    def hold(self, lock: AbstractContextManager[T]) -> T:
        """Take `lock` until the round is over, and so until after its callbacks."""
        with self._mutex:
            if self._held is None:
                raise self.deadline.missed_by("the collector")
            return self._held.enter_context(lock)

    def close(self) -> None:
        with self._mutex:
            held, self._held = self._held, None
        if held:
            held.close()


class Collector(Protocol):
    """Building one starts nothing and waits for nothing: that happens in its first round."""

    def collect(self, round: Round) -> Iterable[Point]:
        """Yield points, or raise Failure if the source as a whole failed. Points yielded before that are kept."""

    def close(self) -> None:
        """Release threads, children and connections. May be called during a round, from another thread."""


@dataclass(frozen=True)
class Task:
    """A collector with its schedule."""

    name: str  # the `collector` tag
    collector: Collector
    interval: float
    timeout: float
    room: str | None = None
    starts_after: tuple[str, ...] = ()  # its first round waits for the first round of these tasks
    follows: tuple[str, ...] = ()  # each of its rounds waits for their round of the same time
    jitter: float = 0  # many hosts run it at the same instant, so each may delay its writes by up to this
    release: Callable[[], None] | None = None  # what SIGUSR1 does
    details: Callable[[], str] | None = None  # more lines for `check`, which may ask the source again
    reports_health: bool = True
    may_pass: bool = False  # a round without points says that nothing is new, and not that nothing is there
    only_events: bool = False  # so it has no use without InfluxDB

    @property
    def label(self) -> str:
        return f"{self.name} {self.room}" if self.room else self.name


class Ended(NamedTuple):
    """A round whose points the outputs have all got."""

    task: Task
    failed: bool
    health: Point | None  # its own point about that
    fresh_for: float  # seconds, within which the task's next round must end


class Output(Protocol):
    def write(self, task: str, points: Sequence[Point]) -> None:
        """The points are accepted when this returns. It never waits on a network, and any thread may call it."""

    def health(self, time: float) -> Iterable[Point]:
        """Points about the output itself."""

    def flush(self) -> bool:
        """Deliver what is waiting, at the end of `--once`. True if nothing failed."""

    def close(self, deadline: Deadline) -> None: ...
