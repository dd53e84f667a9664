"""Sends one batch of the spool, and books what came of it."""

import time
from dataclasses import replace

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.outputs.influxdb.record import Recorder
from exporter.outputs.influxdb.request_size import RequestSize
from exporter.outputs.influxdb.sender import Outcome, Sender
from exporter.outputs.influxdb.spool.batch import MAX_TEXT_BYTES, Batch
from exporter.outputs.influxdb.spool.spool import MAX_BATCH_FILES, Held, Spool
from exporter.sources.influxdb.replies import MAX_RETRY_AFTER_SECONDS, Kind, Verdict
from exporter.sources.influxdb.settings import InfluxSettings

_FORGIVE_SECONDS = 3600  # after this long, refusals count as over


class Courier:
    """For one destination. What it learns of the server outlives the run."""

    def __init__(self, settings: InfluxSettings, spool: Spool, recorder: Recorder, context: Context) -> None:
        self.settings = settings
        self._spool = spool
        self._recorder = recorder
        self._failure_log = context.failure_log
        self._files = MAX_BATCH_FILES
        destination = f"{settings.url} {settings.target}"
        if recorder.current().destination != destination:
            recorder.set(destination=destination, not_before=0, request_bytes=None, grow_after=1, resume_after="")
        record = recorder.current()
        wait = record.not_before - time.time()
        self.throttled = Deadline(wait if wait <= MAX_RETRY_AFTER_SECONDS else 0)
        self._sender = Sender(settings, RequestSize(record.request_bytes or MAX_TEXT_BYTES, record.grow_after))
        self._resume_after = record.resume_after

    def send(self, batch: list[Held], seconds: float) -> Outcome:
        """If the outcome has not progressed, the batch is still the caller's."""
        size = self._sender.size
        before = replace(size)
        outcome = self._sender.send(Batch.joined([parcel for parcel, _ in batch]), seconds)
        now = time.time()
        if size != before:
            self._recorder.set(request_bytes=size.limit, grow_after=size.grow_after)
        if outcome.failure and (wait := outcome.failure.retry_after):
            self.throttled = Deadline(wait)
            self._recorder.set(not_before=now + wait)
        if not outcome.progressed:
            return outcome
        try:
            self._spool.remove(batch, outcome.refused, outcome.unsent)
        except OSError as error:
            reason = (
                f"cannot write in {self._spool.waiting.folder} ({error.strerror}), so a file that is stored in part"
            )
            return Outcome(failure=outcome.failure or Verdict(Kind.FAILED, f"{reason} stays whole: free some space"))
        if outcome.refused:
            self._count_refused(outcome.refused)
        if outcome.stored:
            self._recorder.count(stored=outcome.stored)
            self._recorder.set(last_delivery=now)
        return outcome

    def send_backlog(self, seconds: float) -> Outcome | None:
        """None if there is nothing to send.

        After a failure it goes on behind the batch's first file, one file at a time and then twice as many,
        so a file that always fails ends up alone and holds up no other.
        """
        batch = self._spool.take(self._resume_after, self._files)
        if not batch and self._resume_after:
            self._resume("")
            batch = self._spool.take("", self._files)
        if not batch:
            return None
        outcome = Outcome()
        try:
            outcome = self.send(batch, seconds)
        finally:
            if not outcome.progressed:
                self._spool.keep(batch)
        self._files = 1 if outcome.failure else min(2 * self._files, MAX_BATCH_FILES)
        if outcome.failure and (claim := batch[0].claim):
            self._resume(f"{claim.entry.sequence:012}~" if outcome.progressed else claim.entry.name)
        return outcome

    def close_old_refusals(self) -> None:
        if abs(time.time() - (self._recorder.current().last_refusal_time or 0)) > _FORGIVE_SECONDS:
            self._failure_log.working("refused lines")

    def close(self) -> None:
        self._sender.close()

    def _resume(self, after: str) -> None:
        self._resume_after = after
        self._recorder.set(resume_after=after)

    def _count_refused(self, refused: dict[str, list[bytes]]) -> None:
        reason, now = next(iter(refused)), time.time()
        self._recorder.count(refused=sum(map(len, refused.values())))
        self._recorder.set(last_refusal_time=now, last_error=f"lines were refused: {reason}", last_error_time=now)
        self._failure_log.failing(
            "refused lines", f"{reason}: they are set aside; see `cluster-exporter spool`, which can send them again"
        )
