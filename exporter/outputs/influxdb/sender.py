"""Sends spooled batches to one destination, and works out when to try again."""

import random
import time
from dataclasses import replace

from exporter.core.deadline import Deadline
from exporter.core.failure_log import FailureLog
from exporter.outputs.influxdb.batch_writer import BatchWriter, Outcome
from exporter.outputs.influxdb.request_size import RequestSize
from exporter.outputs.influxdb.spool.batch import MAX_TEXT_BYTES, Batch
from exporter.outputs.influxdb.spool.spool import MAX_BATCH_FILES, LockedBatch, Spool
from exporter.outputs.influxdb.status import DeliveryTracker
from exporter.sources.influxdb.replies import MAX_RETRY_AFTER_SECONDS, Kind, WriteResult
from exporter.sources.influxdb.settings import InfluxSettings

FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0
_SLOW_SECONDS = 2.0
_REFUSALS_OVER_SECONDS = 3600  # after this long without a refused line, the log reports a recovery


class Backoff:
    def __init__(self) -> None:
        self.until = Deadline(0)
        self._seconds = 0.0

    def failed(self) -> None:
        self._seconds = min(2 * self._seconds or FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        self.until = Deadline(self._seconds * random.uniform(0.5, 1))

    def succeeded(self, pause: float = 0) -> None:
        self._seconds = 0
        self.until = Deadline(pause)


class RetryState:
    """When to send next, how much, and from which file. The first three attributes carry over to the next run."""

    def __init__(self, destination: str, tracker: DeliveryTracker) -> None:
        if tracker.current().destination != destination:
            tracker.set(destination=destination, not_before=0, request_bytes=None, grow_after=1, resume_after="")
        saved = tracker.current()
        wait = saved.not_before - time.time()
        self.throttled = Deadline(wait if wait <= MAX_RETRY_AFTER_SECONDS else 0)  # by Retry-After
        self.size = RequestSize(saved.request_bytes or MAX_TEXT_BYTES, saved.grow_after)
        self.resume_after = saved.resume_after
        self.files = MAX_BATCH_FILES
        self.pending, self.backlog = Backoff(), Backoff()


class Sender:
    def __init__(self, settings: InfluxSettings, spool: Spool, tracker: DeliveryTracker, log: FailureLog) -> None:
        self.retry = RetryState(f"{settings.url} {settings.target}", tracker)
        self.writer = BatchWriter(settings, self.retry.size)
        self.timeout = settings.timeout
        self._spool = spool
        self._tracker = tracker
        self._failure_log = log

    def send_pending(self, batches: list[LockedBatch], seconds: float) -> Outcome:
        """Send recent rounds. If the outcome has not progressed, the caller still holds them."""
        outcome = self._send(batches, seconds)
        self._tracker.set(ok=not outcome.failure)
        if outcome.failure:
            self.retry.pending.failed()
        else:
            self.retry.pending.succeeded()
            self._failure_log.working("delivery")
            if abs(time.time() - (self._tracker.current().last_refusal_time or 0)) > _REFUSALS_OVER_SECONDS:
                self._failure_log.working("refused lines")
        return outcome

    def send_backlog(self, seconds: float) -> Outcome | None:
        """Send the next files of the backlog. Returns None if there are none.

        After a failure, sending resumes behind the first file that failed, with one file and then twice as many each
        time. A file that always fails therefore ends up alone and blocks no other.
        """
        retry, began = self.retry, time.monotonic()
        batches = self._spool.take(retry.resume_after, retry.files)
        if not batches and retry.resume_after:
            self._resume("")
            batches = self._spool.take("", retry.files)
        if not batches:
            return None
        outcome = Outcome()
        try:
            outcome = self._send(batches, seconds)
        finally:
            if not outcome.progressed:
                self._spool.release(batches)
        if outcome.failure:
            retry.files = 1
            retry.backlog.failed()
            if lock := batches[0].lock:
                self._resume(f"{lock.segment.sequence:012}~" if outcome.progressed else lock.segment.name)
        else:
            retry.files = min(2 * retry.files, MAX_BATCH_FILES)
            took = time.monotonic() - began
            retry.backlog.succeeded(took if took > _SLOW_SECONDS else took / 50)  # a slow server rests half the time
        return outcome

    def _send(self, batches: list[LockedBatch], seconds: float) -> Outcome:
        """Send the batches as one, remove them from the spool, and update the delivery counters."""
        size, before = self.retry.size, replace(self.retry.size)
        outcome = self.writer.write(Batch.joined([batch for batch, _ in batches]), seconds)
        now = time.time()
        if size != before:
            self._tracker.set(request_bytes=size.limit, grow_after=size.grow_after)
        if outcome.failure and (wait := outcome.failure.retry_after):
            self.retry.throttled = Deadline(wait)
            self._tracker.set(not_before=now + wait)
        if not outcome.progressed:
            return outcome
        try:
            self._spool.remove(batches, outcome.refused, outcome.unsent)
        except OSError as error:
            cause = f"cannot write in {self._spool.backlog.folder} ({error.strerror})"
            reason = f"{cause}, so a partly stored file will be sent again in full: free some space"
            return Outcome(failure=outcome.failure or WriteResult(Kind.FAILED, reason))
        if outcome.refused:
            reason = next(iter(outcome.refused))
            self._tracker.count(refused=sum(map(len, outcome.refused.values())))
            self._tracker.set(last_refusal_time=now, last_error=f"lines were refused: {reason}", last_error_time=now)
            hint = "they are set aside; see `cluster-exporter spool`, which can send them again"
            self._failure_log.failing("refused lines", f"{reason}: {hint}")
        if outcome.stored:
            self._tracker.count(stored=outcome.stored)
            self._tracker.set(last_delivery=now)
        return outcome

    def _resume(self, after: str) -> None:
        self.retry.resume_after = after
        self._tracker.set(resume_after=after)
