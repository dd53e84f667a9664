"""Runs one collector's rounds: never two at once, each within its deadline, each with its health point."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence

from exporter.collectors.contract import Feed, Round
from exporter.collectors.health import HealthBook
from exporter.context import Context
from exporter.deadline import Abandonable, Deadline, side_by_side
from exporter.errors import Failure, as_failure
from exporter.points import Point, encode

# A collector that keeps its deadline still needs this long to end its children and say what went wrong.
_GRACE_SECONDS = 1.5


def boundary(moment: float, interval: float) -> float:
    """The last multiple of `interval` since the epoch."""
    return round((moment + 0.001) // interval * interval, 3)


class Runner:
    def __init__(self, feed: Feed, context: Context, cluster: str | None, deliver: Callable[[list[str]], None]) -> None:
        self.feed = feed
        self.peers: Sequence[Runner] = ()
        self.failure: Failure | None = Failure("no round has ended")
        self.duration = 0.0
        self._notices = context.notices
        self._cluster = cluster
        self._deliver = deliver
        self._health = HealthBook(feed, context)
        self._worker = Abandonable(f"the {feed.label} collector")
        self._changed = threading.Condition()
        self._running = False
        self._retired = False
        self._stamp: float | None = None  # of the newest round, begun or skipped
        self._rounds = 0
        self._began = self._ended = time.monotonic()

    def begin(self, stamp: float) -> None:
        """Start a round in the background, or skip it if the last is still running."""
        with self._changed:
            if self._retired or stamp == self._stamp:
                return
            self._stamp = stamp
            if not self._running:
                self._running, self._began, work = True, time.monotonic(), self._round
            elif self._rounds == 0 and time.monotonic() - self._began < self.feed.interval:
                return  # the first round starts between boundaries, so it can meet one without being slow
            else:
                work = self._skip
        threading.Thread(target=work, args=(stamp,), name=self.feed.label, daemon=True).start()

    def wait(self, deadline: Deadline, stamp: float | None = None) -> None:
        """Until no round is running and, with `stamp`, the round that is due by then has been."""
        due = None if stamp is None else boundary(stamp, self.feed.interval)

        def settled() -> bool:
            begun = due is None or self._retired or (self._stamp is not None and self._stamp >= due)
            return begun and not self._running

        with self._changed:
            self._changed.wait_for(settled, deadline.remaining)

    def retire(self) -> None:
        """A round that ends after this is dropped: stopping it is what made it fail."""
        with self._changed:
            self._retired = True
            self._changed.notify_all()

    @property
    def patience(self) -> float:
        """The longest that a round can take, with its wait for others."""
        awaited = self._named(self.feed.starts_after + self.feed.follows)
        return self.feed.timeout + 2 * _GRACE_SECONDS + sum(peer.patience for peer in awaited)

    @property
    def stalled(self) -> bool:
        """No round has ended, well or badly, for longer than any can take."""
        return time.monotonic() - self._ended > 2 * self.feed.interval + self.patience

    def _named(self, names: tuple[str, ...]) -> list["Runner"]:
        return [peer for peer in self.peers if peer.feed.name in names]

    def _skip(self, stamp: float) -> None:
        if self.feed.reports_health:
            self._notices.failing(
                f"{self.feed.label} schedule",
                f"a round outlasted the interval of {self.feed.interval:g} s, so the next was skipped: "
                "lengthen the interval if this goes on",
            )
            self._deliver(encode([self._health.skipped(stamp)], self._cluster))

    def _round(self, stamp: float) -> None:
        try:
            for peer in self._named(self.feed.follows + (() if self._rounds else self.feed.starts_after)):
                peer.wait(Deadline(peer.patience), stamp)
            if self._retired:  # its collector is closed, and nobody would end a child that it started
                return
            began = time.monotonic()
            lines, failure = self._collect(stamp)
            self.duration = time.monotonic() - began
            if not self._retired:
                self._report(stamp, lines, failure)
        except Exception as error:
            self.failure = as_failure(error)
            self._notices.failing(self.feed.label, str(self.failure))
        finally:
            with self._changed:
                self._running, self._ended = False, time.monotonic()
                self._rounds += 1
                self._changed.notify_all()

    def _collect(self, stamp: float) -> tuple[list[str], Failure | None]:
        failures: list[Failure] = []

        def points() -> Iterator[Point]:
            try:
                yield from self.feed.collector.collect(Round(stamp, Deadline(self.feed.timeout)))
            except Exception as error:
                failures.append(as_failure(error))

        try:
            lines = self._worker.call(
                Deadline(self.feed.timeout + _GRACE_SECONDS), lambda: encode(points(), self._cluster)
            )
        except Exception as error:
            return [], as_failure(error)
        return lines, failures.pop() if failures else None

    def _report(self, stamp: float, lines: list[str], failure: Failure | None) -> None:
        error = str(failure) if failure else None
        if self.feed.reports_health:
            lines += encode([self._health.finished(stamp, self.duration, len(lines), error)], self._cluster)
        self._deliver(lines)
        self.failure = failure
        if error:
            self._notices.failing(self.feed.label, error)
        else:
            self._notices.working(self.feed.label)
        # Well inside the interval, so that rounds of about its length do not log a start and an end each.
        if self.duration < self.feed.interval / 2:
            self._notices.working(f"{self.feed.label} schedule")


def runners(
    feeds: Sequence[Feed], context: Context, cluster: str | None, deliver: Callable[[list[str]], None]
) -> list[Runner]:
    made = [Runner(feed, context, cluster, deliver) for feed in feeds]
    for runner in made:
        runner.peers = made
    return made


def run_once(group: Sequence[Runner], stamp: float) -> bool:
    """One round of each, side by side. True if all succeeded."""
    for runner in group:
        runner.begin(stamp)
    for runner in group:
        runner.wait(Deadline(runner.patience))
    return not any(runner.failure for runner in group)


def close_all(group: Sequence[Runner], rounds_end: Deadline) -> None:
    """Give running rounds until `rounds_end`, then close the collectors, whichever of them hang."""
    for runner in group:
        runner.wait(rounds_end)
        runner.retire()
    side_by_side([runner.feed.collector.close for runner in group], Deadline(0.7))
