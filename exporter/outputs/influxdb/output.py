"""Spools each round and sends it from a thread of its own: the newest round first, then the backlog."""

import hashlib
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from exporter.core.context import Context
from exporter.core.deadline import Deadline, TimedCall, start_thread
from exporter.core.errors import ProcessLimit, Timeout, as_failure
from exporter.outputs.influxdb.batch_writer import Outcome
from exporter.outputs.influxdb.sender import Sender
from exporter.outputs.influxdb.spool.batch import MAX_TEXT_BYTES, chunks, pack
from exporter.outputs.influxdb.spool.spool import LockedBatch, Spool
from exporter.outputs.influxdb.status import DeliveryStatus, DeliveryTracker, status_of
from exporter.outputs.influxdb.tiers import RAW, Tier
from exporter.sources.influxdb.replies import Kind
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings

_LINGER_SECONDS = 0.1  # collectors that end together share a request
_POLL_SECONDS = 10  # for files that other processes left
_CLEANUP_SECONDS = 600
_MAX_PENDING = 32
_FAILURES_PER_DRAIN = 3


def jitter_fraction(host: str) -> float:
    """From 0 to 1. It is the same on each start, and spreads evenly over host names that differ in one digit."""
    return int.from_bytes(hashlib.sha256(host.encode(errors="replace")).digest()[:4]) / 2**32


@dataclass(eq=False)
class _Pending:
    """Part of a recent round. Its file stays locked, so that this process is the one to send it."""

    locked: LockedBatch
    stamp: str
    due: Deadline
    tried: bool = False
    sending: bool = False


class InfluxOutput:
    """One tier's spool and destination."""

    def __init__(
        self, influx: InfluxSettings, spool: SpoolSettings, context: Context, *, jitter: float = 0, tier: Tier = RAW
    ) -> None:
        self._context = context = replace(context, failure_log=context.failure_log.prefixed(tier.prefix))
        self._tracker = DeliveryTracker(context.state, tier)
        self.spool = Spool(spool, context, self._tracker, tier)
        self._sender = Sender(influx, self.spool, self._tracker, context.failure_log)
        self._new_settings: InfluxSettings | None = None
        self._jitter = jitter
        self._pending: list[_Pending] = []
        self._next_save = self._next_cleanup = Deadline(0)
        self._mutex = threading.Lock()
        self._spooling = threading.RLock()  # a new file is in the spool a moment before it is pending
        self._wake = threading.Event()
        self._stop_by: Deadline | None = None
        self._started = self._closed = False
        self._thread: threading.Thread | None = None

    def write_lines(self, lines: list[str]) -> None:
        """The lines are on disk when this returns, or in memory if the disk has no room."""
        stamp = lines[-1].rpartition(" ")[2] if lines else ""
        due = Deadline(max(self._jitter * jitter_fraction(self._context.host), _LINGER_SECONDS))
        for chunk in chunks(line.encode(errors="replace") for line in lines):
            batch = pack(chunk)
            with self._spooling:
                if locked := self.spool.put(batch):
                    with self._mutex:
                        self._pending.append(_Pending(locked, stamp, due))
            surplus = [] if self._context.once else self._pending[:-_MAX_PENDING]
            self._move_to_backlog(self._pending if self._closed else surplus)
        if self._started and not self._stop_by:
            self.start()
        self._wake.set()

    def start(self) -> None:
        """Start the sending thread. If it cannot start, each round tries again."""
        self._started = True
        try:
            with self._mutex:
                if not self._closed and not (self._thread and self._thread.is_alive()):
                    self._thread = start_thread("sender", self._run)
        except ProcessLimit as error:
            self._failed("delivery", str(error))

    def close(self, deadline: Deadline) -> None:
        """Try once more to send. Returns by the deadline, even if the server or the disk hangs."""
        self._stop_by = sending = Deadline(deadline.remaining * 0.7)
        self._wake.set()
        self.start()
        self._join(sending.remaining)
        self._closed = True
        self._sender.writer.close()
        self._join(deadline.remaining / 3)
        try:
            TimedCall("the spool").call(Deadline(deadline.remaining * 0.9), self._save_all)
        except Timeout:
            pass
        except ProcessLimit:
            self._save_all()

    def reconfigure(self, influx: InfluxSettings, spool: SpoolSettings, *, jitter: float) -> None:
        with self._mutex:
            self.spool.settings, self._jitter, self._new_settings = spool, jitter, influx
        self._wake.set()

    def flush(self) -> bool:
        """Send this run's points, then the backlog for `drain_time`. True if nothing failed, was refused or lost."""
        self.spool.remove_temp_files()
        ok = self._sender.retry.throttled.passed
        if not ok:
            self._context.failure_log.failing("delivery", self._tracker.current().last_error or "the server is busy")
            self._move_to_disk()
        refused = False
        while ok and self._pending:
            outcome = self._send_pending(4 * self._sender.timeout)
            ok, refused = not outcome.failure, refused or bool(outcome.refused)
        if not ok:
            self.spool.merge(self.spool.backlog)
        ok = ok and self._drain_backlog()
        self._save_all()
        return ok and not refused and not self.spool.lost

    def status(self) -> DeliveryStatus:
        """It leaves out the round that is about to be sent, so that a healthy exporter shows no backlog."""
        spool = self.spool
        with self._spooling:
            with self._mutex:
                pending = {item.locked.lock.segment for item in self._pending if item.locked.lock and not item.tried}
            return status_of(self._tracker.current(), spool.backlog, spool.refused, pending, spool.points_in_memory)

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
                self._maintain(pause)
            except Exception as error:  # this thread must outlive any fault, or the spool would only grow
                self._failed("delivery", str(as_failure(error)))
                self._sender.retry.pending.failed()
                pause = self._sender.retry.pending.until.remaining
            if not self._stop_by:
                self._wake.wait(pause)
        with suppress(Exception):  # what is not sent stays in the spool
            self._final_flush(self._stop_by)

    def _maintain(self, pause: float) -> None:
        if pause > 0.5 or self._next_save.passed:
            self._next_save = Deadline(1)
            self._tracker.save()
        if self._next_cleanup.passed:
            self._next_cleanup = Deadline(_CLEANUP_SECONDS)
            self.spool.remove_temp_files()

    def _step(self) -> float:
        """Send one batch if one is due. Returns the seconds to wait before the next step."""
        if settings := self._new_settings:
            old = self._sender
            self._sender = Sender(settings, self.spool, self._tracker, self._context.failure_log)
            with self._mutex:
                if self._new_settings is settings:
                    self._new_settings = None
            old.writer.close()
        recent, retry = self._pending.copy(), self._sender.retry
        blocked = max(retry.throttled.remaining, retry.pending.until.remaining)
        # A round that failed makes way for the next, in case it is the round itself that the server fails on.
        self._move_to_backlog([item for item in recent if item.tried and item.stamp != recent[-1].stamp])
        with self._mutex:
            due = min((item.due.remaining for item in self._pending), default=_POLL_SECONDS)
        limit = 20 * self._sender.timeout
        if not blocked and not due:
            self._send_pending(limit)
            return 0
        paused = blocked or retry.backlog.until.remaining
        if not paused and due > _LINGER_SECONDS and self._send_backlog(limit):
            return 0
        if not retry.throttled.passed:
            self._move_to_disk()
        if blocked:
            self.spool.merge(self.spool.backlog)
        return blocked or min(due, paused or _POLL_SECONDS)

    def _final_flush(self, deadline: Deadline) -> None:
        just_failed = self._context.once and any(item.tried for item in self._pending)
        if self._sender.retry.throttled.passed and not just_failed:
            while self._pending:
                if self._send_pending(deadline.remaining).failure:
                    return
            while self.spool.points_in_memory:
                if not (outcome := self._send_backlog(deadline.remaining)) or outcome.failure:
                    return

    def _save_all(self) -> None:
        self._move_to_backlog(self._pending)
        self.spool.close()
        self._tracker.save()

    def _move_to_disk(self) -> None:
        """Sending has failed, so only eviction can make room for what is in memory."""
        with self._spooling:
            for item in [item for item in self._pending if not item.locked.lock]:
                locked = self.spool.put(item.locked.batch, evict=True)
                with self._mutex:
                    if locked:
                        item.locked = locked
                    else:
                        self._pending.remove(item)
            with suppress(OSError):
                self.spool.spill(evict=True)

    def _move_to_backlog(self, chosen: list[_Pending]) -> None:
        with self._spooling, self._mutex:
            leaving = [item for item in self._pending if item in chosen and not item.sending]
            self._pending = [item for item in self._pending if item not in leaving]
        self.spool.release(item.locked for item in leaving)

    def _send_pending(self, seconds: float) -> Outcome:
        chosen: list[_Pending] = []
        room = MAX_TEXT_BYTES
        with self._mutex:
            for item in reversed(self._pending):
                room -= item.locked.batch.text_bytes
                if chosen and room < 0:
                    break
                item.sending = True
                chosen.insert(0, item)
        outcome = Outcome()
        try:
            if chosen:
                outcome = self._sender.send_pending([item.locked for item in chosen], seconds)
        finally:
            with self._mutex:
                for item in chosen:
                    item.sending, item.tried = False, True
                if outcome.progressed:
                    self._pending = [item for item in self._pending if item not in chosen]
        if outcome.failure:
            self._failed("delivery", outcome.failure.reason)
            if not self._stop_by:  # the attempt at shutdown is too short to show that the server is down
                self._move_to_disk()
        return outcome

    def _send_backlog(self, seconds: float) -> Outcome | None:
        outcome = self._sender.send_backlog(seconds)
        if outcome and outcome.failure:
            # A subject of its own: one file that always fails must not make "delivery" fail and recover each round.
            self._failed("delivery" if self._tracker.current().ok is False else "backlog", outcome.failure.reason)
        elif not outcome and len(self.spool.backlog) <= len(self._pending):
            for subject in ("backlog", "spool files", "spool size"):
                self._context.failure_log.working(subject)
        elif outcome and not (self._pending or self.spool.backlog or self.spool.points_in_memory):
            # The next long-term point, which would show that the server is back, may be an hour away.
            self._tracker.set(ok=True)
            self._context.failure_log.working("delivery")
        return outcome

    def _failed(self, subject: str, reason: str) -> None:
        if not self._stop_by:  # otherwise the shutdown itself has cut the request
            self._tracker.set(last_error=reason, last_error_time=time.time())
            self._context.failure_log.failing(subject, reason)
