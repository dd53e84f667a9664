"""Runs one collector's rounds: never two at once, each within its deadline, each with its health point."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from exporter.agent.batcher import Batcher
from exporter.agent.health import HealthRecorder
from exporter.core.context import Context
from exporter.core.contracts import Ended, Output, Round, Task
from exporter.core.deadline import Deadline, TimedCall, boundary, run_parallel, start_thread
from exporter.core.errors import Failure, ProcessLimit, as_failure
from exporter.core.points import Point

# A collector that keeps its deadline still needs this long to end its children and say what went wrong.
_GRACE_SECONDS = 1.5


class _Skipped(NamedTuple):
    """Rounds that are lost and not counted yet, with the time and the cause of the last."""

    rounds: int
    stamp: float
    cause: str | None


class Runner:
    def __init__(self, task: Task, context: Context, outputs: Sequence[Output]) -> None:
        self.task = task
        self.on_end: Callable[[Ended], None] = lambda _: None
        self.peers: Sequence[Runner] = ()
        self.failure: Failure | None = Failure("no round has ended")
        self.duration = 0.0
        self.stamp: float | None = None  # of the newest round, begun or skipped
        self._failure_log = context.failure_log
        self._outputs = outputs
        self._batcher: Batcher | None = None  # of the running round
        self._health = HealthRecorder(task, context)
        self._worker = TimedCall(f"the {task.label} collector")
        self._changed = threading.Condition()
        self._running = False
        self._cancelled = False
        self._waiting = False  # the running round waits for another collector's
        self._collecting = False  # the running round has not handed over its points yet
        self._skipped: _Skipped | None = None
        self._counting = False  # one thread reports skipped rounds, so a blocked output cannot make more
        self._rounds = 0
        self._began = self._ended = time.monotonic()

    def begin(self, stamp: float) -> None:
        """Start a round in the background, or skip it if the last is still running."""
        with self._changed:
            if self._cancelled or stamp == self.stamp:
                return
            self.stamp = stamp
            if not self._running:
                self._start(stamp)
            elif self._waiting:
                return  # it is the other collector that is slow, and that one says so
            # The first round starts between boundaries, so it can meet one without being slow.
            elif self._rounds or time.monotonic() - self._began >= self.task.interval:
                self._skip(
                    stamp,
                    f"a round outlasted the interval of {self.task.interval:g} s, so the next was skipped: "
                    "lengthen the interval if this goes on",
                )

    def wait(self, deadline: Deadline, stamp: float | None = None) -> None:
        """Until no round is running and, with `stamp`, the round that is due by then has been."""
        due = None if stamp is None else boundary(stamp, self.task.interval)

        def settled() -> bool:
            begun = due is None or self._cancelled or (self.stamp is not None and self.stamp >= due)
            return begun and not self._running

        with self._changed:
            self._changed.wait_for(settled, deadline.remaining)

    def wait_for_count(self, deadline: Deadline) -> None:
        """Until the skipped rounds are on record."""
        with self._changed:
            self._changed.wait_for(lambda: not self._counting, deadline.remaining)

    def cancel(self) -> None:
        """A round that ends after this is dropped, and counted as skipped: stopping it is what made it fail."""
        with self._changed:
            if self._collecting and not self._cancelled and self.stamp is not None:
                self._skip(self.stamp, None)
                if self._batcher:
                    self._batcher.discarded = True
            self._cancelled = True
            self._changed.notify_all()

    @property
    def longest_round(self) -> float:
        """The longest that a round can take, with its wait for others."""
        awaited = self._named(self.task.starts_after + self.task.follows)
        return self.task.timeout + 2 * _GRACE_SECONDS + sum(peer.longest_round for peer in awaited)

    @property
    def stalled(self) -> bool:
        """No round has ended, well or badly, for longer than any can take."""
        return time.monotonic() - self._ended > self._longest_silence

    @property
    def _longest_silence(self) -> float:
        return 2 * self.task.interval + self.longest_round

    def _named(self, names: tuple[str, ...]) -> list["Runner"]:
        return [peer for peer in self.peers if peer.task.name in names]

    def _start(self, stamp: float) -> None:
        try:
            start_thread(self.task.label, lambda: self._round(stamp))
        except ProcessLimit as failure:
            self.failure = ProcessLimit()
            self._skip(stamp, f"a round was skipped: {failure}")
            self._changed.notify_all()
        else:
            self._running = self._collecting = True
            self._began = time.monotonic()
            self._count_soon()

    def _skip(self, stamp: float, cause: str | None) -> None:
        if self.task.reports_health:
            self._skipped = _Skipped(1 + (self._skipped.rounds if self._skipped else 0), stamp, cause)
            self._count_soon()

    def _count_soon(self) -> None:
        if self._skipped and not self._counting:
            with suppress(ProcessLimit):  # then with the next round
                start_thread(self.task.label, self._count)
                self._counting = True

    def _count(self) -> None:
        while True:
            with self._changed:
                skipped, self._skipped = self._skipped, None
                if not skipped:
                    self._counting = False
                    self._changed.notify_all()
                    return
            try:
                if skipped.cause:
                    self._failure_log.failing(f"{self.task.label} schedule", skipped.cause)
                self._write(self._health.skipped(skipped.stamp, skipped.rounds))
            except Exception as error:
                self._failure_log.failing(self.task.label, str(as_failure(error)))

    def _round(self, stamp: float) -> None:
        try:
            for peer in self._named(self.task.follows + (() if self._rounds else self.task.starts_after)):
                self._waiting = True
                peer.wait(Deadline(peer.longest_round), stamp)
                self._waiting = False
            with closing(Round(stamp, Deadline(self.task.timeout))) as round:
                self._collect(round)
        except Exception as error:
            self.failure = as_failure(error)
            self._failure_log.failing(self.task.label, str(self.failure))
        finally:
            with self._changed:
                self._running = self._collecting = False
                self._ended = time.monotonic()
                self._rounds += 1
                self._changed.notify_all()

    def _collect(self, round: Round) -> None:
        with self._changed:
            if self._cancelled:  # its collector is closed, and nobody would end a child that it started
                return
            self._batcher = batcher = Batcher(self.task.label, round, self._outputs)
        began, failure = time.monotonic(), None
        try:
            limit = Deadline(self.task.timeout + _GRACE_SECONDS)
            self._worker.call(limit, lambda: batcher.add(self.task.collector.collect(round)))
        except Exception as error:
            failure = as_failure(error)
        self.duration = time.monotonic() - began
        with self._changed:
            self._collecting = False
            if self._cancelled:
                return
        try:
            batcher.write(health := self._health_points(round.time, batcher.count, failure), last=True)
        except Exception as error:  # an output did not take the round's points
            failure = as_failure(error)
            self._write(*(health := self._health_points(round.time, 0, failure)))
        self.on_end(Ended(self.task, bool(failure), next(iter(health), None), self._longest_silence))
        self._log(failure)

    def _health_points(self, stamp: float, count: int, failure: Failure | None) -> list[Point]:
        error = str(failure) if failure else None
        return [self._health.finished(stamp, self.duration, count, error)] if self.task.reports_health else []

    def _write(self, *points: Point) -> None:
        for output in self._outputs:
            output.write(self.task.label, points)

    def _log(self, failure: Failure | None) -> None:
        self.failure = failure
        if failure:
            self._failure_log.failing(self.task.label, str(failure))
        else:
            self._failure_log.working(self.task.label)
        # Well inside the interval, so that rounds of about its length do not log a start and an end each.
        if self.duration < self.task.interval / 2:
            self._failure_log.working(f"{self.task.label} schedule")


def runners(tasks: Sequence[Task], context: Context, outputs: Sequence[Output]) -> list[Runner]:
    made = [Runner(task, context, outputs) for task in tasks]
    for runner in made:
        runner.peers = made
    return made


def run_once(group: Sequence[Runner], stamp: float) -> bool:
    """One round of each, side by side. True if all succeeded."""
    for runner in group:
        runner.begin(stamp)
    for runner in group:
        runner.wait(Deadline(runner.longest_round))
    return not any(runner.failure for runner in group)


def close_all(group: Sequence[Runner], rounds_end: Deadline) -> None:
    """Give running rounds until `rounds_end`, then close the collectors, whichever of them hang."""
    for runner in group:
        runner.wait(rounds_end)
        runner.cancel()
    limit = Deadline(0.7)
    run_parallel([runner.task.collector.close for runner in group], limit)
    for runner in group:
        runner.wait_for_count(limit)
