"""Deadlines on the monotonic clock, and a way to hold a blocking call to one."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from exporter.core.errors import ProcessLimit, Stuck, Timeout

T = TypeVar("T")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end

    def sooner(self, seconds: float) -> "Deadline":
        """This deadline, or one `seconds` from now if that comes first."""
        return Deadline(seconds) if seconds < self.remaining else self

    def missed_by(self, what: str) -> Timeout:
        return Timeout(f"{what} did not answer within {self.seconds:.3g} s")


def boundary(moment: float, interval: float) -> float:
    """The last multiple of `interval` since the epoch."""
    return round((moment + 0.001) // interval * interval, 3)


def start_thread(name: str | None, work: Callable[[], object]) -> threading.Thread:
    """A thread that does not delay the exit. Raises ProcessLimit."""
    thread = threading.Thread(target=work, name=name, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        raise ProcessLimit from None
    return thread


class TimedCall:
    """Runs one call at a time in a thread that can be left behind. No second starts while one is stuck."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._thread: threading.Thread | None = None

    def call(self, deadline: Deadline, work: Callable[[], T], interrupt: Callable[[], None] | None = None) -> T:
        """Return or raise what `work` does. At the deadline, call `interrupt` and raise Timeout."""
        if self._thread and self._thread.is_alive():
            raise Stuck(f"{self._what} has not returned from an earlier call")
        results: list[T] = []
        errors: list[BaseException] = []

        def run() -> None:
            try:
                results.append(work())
            except BaseException as error:
                errors.append(error)

        self._thread = thread = start_thread(self._what, run)
        thread.join(deadline.remaining)
        if thread.is_alive():
            if interrupt:
                interrupt()
                thread.join(0.2)
            raise deadline.missed_by(self._what)
        if errors:
            raise errors.pop()
        return results.pop()


def run_parallel(calls: Iterable[Callable[[], object]], deadline: Deadline) -> None:
    """Run each in a thread of its own, and leave behind those that have not returned by the deadline."""
    threads = []
    for call in calls:
        try:
            threads.append(start_thread(None, call))
        except ProcessLimit:
            call()  # these calls end children, which is what frees the limit
    for thread in threads:
        thread.join(deadline.remaining)
