"""Spools each round and sends it, apart from collection: the newest round first, then the backlog."""

import hashlib
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from exporter.core.context import Context
from exporter.core.deadline import Deadline, TimedCall, start_thread
from exporter.core.errors import ProcessLimit, Timeout, as_failure
from exporter.core.points import Point, encode
from exporter.outputs.influxdb.batch_writer import Outcome
from exporter.outputs.influxdb.measurements import delivery_point
from exporter.outputs.influxdb.sender import Sender
from exporter.outputs.influxdb.spool.batch import MAX_TEXT_BYTES, pack, runs
from exporter.outputs.influxdb.spool.spool import Held, Spool
from exporter.outputs.influxdb.status import DeliveryStatus, DeliveryTracker, status_of
from exporter.sources.influxdb.replies import Kind
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings

_GATHER_SECONDS = 0.1  # collectors that end together share a request
_LOOK_SECONDS = 10  # for files that other processes left
_SWEEP_SECONDS = 600
_MAX_FRESH = 32
_FAILURES_PER_DRAIN = 3


def jitter_fraction(host: str) -> float:
    """From 0 to 1. It is the same on each start, and spreads evenly over host names that differ in one digit."""
    return int.from_bytes(hashlib.sha256(host.encode(errors="replace")).digest()[:4]) / 2**32


@dataclass(eq=False)
class _Fresh:
    """Part of a recent round. It stays claimed, so that its own process is the one to send it."""

    held: Held
    stamp: str
    due: Deadline
    tried: bool = False
    sending: bool = False


class InfluxOutput:
    def __init__(self, influx: InfluxSettings, spool: SpoolSettings, context: Context, *, jitter: float = 0) -> None:
        self.cluster: str | None = None
        self._context = context
        self._tracker = DeliveryTracker(context.state)
        self.spool = Spool(spool, context, self._tracker)
        self._sender = Sender(influx, self.spool, self._tracker, context.failure_log)
        self._new_settings: InfluxSettings | None = None
        self._jitter = jitter
        self._fresh: list[_Fresh] = []
        self._next_save = self._next_sweep = Deadline(0)
        self._mutex = threading.Lock()
        self._spooling = threading.RLock()  # a new file is in the spool a moment before it is known as fresh
        self._wake = threading.Event()
        self._stop_by: Deadline | None = None
        self._started = self._closed = False
        self._thread: threading.Thread | None = None

    def write(self, task: str, points: Sequence[Point]) -> None:
        self.write_lines(encode(points, self.cluster))

    def health(self, time: float) -> Iterable[Point]:
        return [delivery_point(time, self._context.host, self.status())]

    def write_lines(self, lines: list[str]) -> None:
        """On disk when this returns, if the disk takes it."""
        stamp = lines[-1].rpartition(" ")[2] if lines else ""
        due = Deadline(max(self._jitter * jitter_fraction(self._context.host), _GATHER_SECONDS))
        for run in runs(line.encode(errors="replace") for line in lines):
            parcel = pack(run)
            with self._spooling:
                if held := self.spool.put(parcel):
                    with self._mutex:
                        self._fresh.append(_Fresh(held, stamp, due))
            surplus = [] if self._context.once else self._fresh[:-_MAX_FRESH]
            self._demote(self._fresh if self._closed else surplus)
        if self._started and not self._stop_by:
            self.start()
        self._wake.set()

    def start(self) -> None:
        """If the thread cannot start, each round tries again."""
        self._started = True
        try:
            with self._mutex:
                if not self._closed and not (self._thread and self._thread.is_alive()):
                    self._thread = start_thread("shipper", self._run)
        except ProcessLimit as error:
            self._failed("delivery", str(error))

    def close(self, deadline: Deadline) -> None:
        """One last try to send. Back by the deadline whatever hangs."""
        self._stop_by = sending = Deadline(deadline.remaining * 0.7)
        self._wake.set()
        self.start()
        self._join(sending.remaining)
        self._closed = True
        self._sender.writer.close()
        self._join(deadline.remaining / 3)
        try:
            TimedCall("the spool").call(Deadline(deadline.remaining * 0.9), self._put_away)
        except Timeout:
            pass
        except ProcessLimit:
            self._put_away()

    def reconfigure(self, influx: InfluxSettings, spool: SpoolSettings, *, jitter: float) -> None:
        with self._mutex:
            self.spool.settings, self._jitter, self._new_settings = spool, jitter, influx
        self._wake.set()

    def flush(self) -> bool:
        """This run's points, then the backlog for a bounded time. True if nothing failed, was refused or was lost."""
        self.spool.sweep()
        sound = self._sender.retry.throttled.passed
        if not sound:
            self._context.failure_log.failing("delivery", self._tracker.current().last_error or "the server is busy")
            self._move_to_disk()
        refused = False
        while sound and self._fresh:
            outcome = self._send_fresh(4 * self._sender.timeout)
            sound, refused = not outcome.failure, refused or bool(outcome.refused)
        if not sound:
            self.spool.merge(self.spool.waiting)
        sound = sound and self._drain_backlog()
        self._put_away()
        return sound and not refused and not self.spool.lost

    def status(self) -> DeliveryStatus:
        """Without the round that is on its way, so that a healthy exporter shows no backlog."""
        spool = self.spool
        with self._spooling:
            with self._mutex:
                coming = {fresh.held.claim.entry for fresh in self._fresh if fresh.held.claim and not fresh.tried}
            return status_of(self._tracker.current(), spool.waiting, spool.refused, coming, spool.points_in_memory)

    def _drain_backlog(self) -> bool:
        time_up = Deadline(self.spool.settings.drain_time)
        clean, failures, shrinking = True, 0, False
        while not time_up.passed and failures < _FAILURES_PER_DRAIN:
            if not (outcome := self._send_backlog(time_up.remaining + self._sender.timeout)):
                break
            clean = clean and not outcome.refused
            shrinking = bool(outcome.failure) and outcome.shrunk  # a failure only if the run ends on it
            if not outcome.failure:
                time.sleep(min(self._sender.retry.backlog.until.remaining, time_up.remaining))
            elif outcome.failure.kind in (Kind.THROTTLED, Kind.OVERLOADED):
                return False
            elif not shrinking:
                failures += 1
        return clean and not failures and not shrinking

    def _join(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    def _run(self) -> None:
        while not self._stop_by:
            self._wake.clear()
            try:
                pause = self._step()
                self._tidy(pause)
            except Exception as error:  # this thread must outlive any fault, or the spool would only grow
                self._failed("delivery", str(as_failure(error)))
                self._sender.retry.pending.failed()
                pause = self._sender.retry.pending.until.remaining
            if not self._stop_by:
                self._wake.wait(pause)
        with suppress(Exception):  # what it does not send is put away
            self._last_try(self._stop_by)

    def _tidy(self, pause: float) -> None:
        if pause > 0.5 or self._next_save.passed:
            self._next_save = Deadline(1)
            self._tracker.save()
        if self._next_sweep.passed:
            self._next_sweep = Deadline(_SWEEP_SECONDS)
            self.spool.sweep()

    def _step(self) -> float:
        """Send one batch if one is due. Returns how long nothing will be."""
        if settings := self._new_settings:
            old = self._sender
            self._sender = Sender(settings, self.spool, self._tracker, self._context.failure_log)
            with self._mutex:
                if self._new_settings is settings:
                    self._new_settings = None
            old.writer.close()
        recent, retry = self._fresh.copy(), self._sender.retry
        held_up = max(retry.throttled.remaining, retry.pending.until.remaining)
        # A round that failed makes way for the next, in case it is the round itself that the server fails on.
        self._demote([fresh for fresh in recent if fresh.tried and fresh.stamp != recent[-1].stamp])
        with self._mutex:
            due = min((fresh.due.remaining for fresh in self._fresh), default=_LOOK_SECONDS)
        limit = 20 * self._sender.timeout
        if not held_up and not due:
            self._send_fresh(limit)
            return 0
        resting = held_up or retry.backlog.until.remaining
        if not resting and due > _GATHER_SECONDS and self._send_backlog(limit):
            return 0
        if not retry.throttled.passed:
            self._move_to_disk()
        if held_up:
            self.spool.merge(self.spool.waiting)
        return held_up or min(due, resting or _LOOK_SECONDS)

    def _last_try(self, deadline: Deadline) -> None:
        just_failed = self._context.once and any(fresh.tried for fresh in self._fresh)
        if self._sender.retry.throttled.passed and not just_failed:
            while self._fresh:
                if self._send_fresh(deadline.remaining).failure:
                    return
            while self.spool.points_in_memory:
                if not (outcome := self._send_backlog(deadline.remaining)) or outcome.failure:
                    return

    def _put_away(self) -> None:
        self._demote(self._fresh)
        self.spool.close()
        self._tracker.save()

    def _move_to_disk(self) -> None:
        """Sending has failed, so only eviction can make room for what is in memory."""
        with self._spooling:
            for fresh in [fresh for fresh in self._fresh if not fresh.held.claim]:
                held = self.spool.put(fresh.held.parcel, evict=True)
                with self._mutex:
                    if held:
                        fresh.held = held
                    else:
                        self._fresh.remove(fresh)
            with suppress(OSError):
                self.spool.spill(evict=True)

    def _demote(self, chosen: list[_Fresh]) -> None:
        """Into the backlog."""
        with self._spooling, self._mutex:
            leaving = [fresh for fresh in self._fresh if fresh in chosen and not fresh.sending]
            self._fresh = [fresh for fresh in self._fresh if fresh not in leaving]
        self.spool.keep(fresh.held for fresh in leaving)

    def _send_fresh(self, seconds: float) -> Outcome:
        batch: list[_Fresh] = []
        room = MAX_TEXT_BYTES
        with self._mutex:
            for fresh in reversed(self._fresh):
                room -= fresh.held.parcel.text_bytes
                if batch and room < 0:
                    break
                fresh.sending = True
                batch.insert(0, fresh)
        outcome = Outcome()
        try:
            if batch:
                outcome = self._sender.send_pending([fresh.held for fresh in batch], seconds)
        finally:
            with self._mutex:
                for fresh in batch:
                    fresh.sending, fresh.tried = False, True
                if outcome.progressed:
                    self._fresh = [fresh for fresh in self._fresh if fresh not in batch]
        if outcome.failure:
            self._failed("delivery", outcome.failure.reason)
            if not self._stop_by:  # a last try is too short to show that the server is down
                self._move_to_disk()
        return outcome

    def _send_backlog(self, seconds: float) -> Outcome | None:
        outcome = self._sender.send_backlog(seconds)
        if outcome and outcome.failure:
            # A subject of its own: one file that always fails must not make "delivery" fail and recover each round.
            self._failed("delivery" if self._tracker.current().ok is False else "backlog", outcome.failure.reason)
        elif not outcome and len(self.spool.waiting) <= len(self._fresh):
            for subject in ("backlog", "spool files", "spool size"):
                self._context.failure_log.working(subject)
        return outcome

    def _failed(self, subject: str, reason: str) -> None:
        if not self._stop_by:  # stopping is what cut the request
            self._tracker.set(last_error=reason, last_error_time=time.time())
            self._context.failure_log.failing(subject, reason)
