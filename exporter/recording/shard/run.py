"""Runs a plan's shards, each on a GPU of its own, and then the merge command."""

import logging
import os
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from exporter.core.errors import ConfigError, Failure
from exporter.recording.record import passthrough
from exporter.recording.record.host import Tree
from exporter.recording.record.recorder import Recorder
from exporter.recording.record.signals import Signals
from exporter.recording.report import wording
from exporter.recording.shard import placeholders
from exporter.recording.shard.attempt import Attempt, Place
from exporter.recording.shard.plan import DONE, Plan, Shard
from exporter.recording.storage.manifest import Span, command_line

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
NOTICES = (signal.SIGUSR1, signal.SIGUSR2)  # as from sbatch --signal: for the shards, and no reason to stop


@dataclass(frozen=True, kw_only=True)
class Job:
    command: Sequence[str]
    out: Path
    stagger: float
    timeout: float | None
    merge: Sequence[str] | None


def places(recorder: Recorder) -> list[Place]:
    """The GPUs to run on. Outside Slurm, those that are named are used even if they cannot be read."""
    if recorder.cards and recorder.cards.slots:
        if sound := [Place(slot.label, slot.cuda_name) for slot in recorder.cards.slots if not slot.card.lost]:
            return sound
        raise Failure("every GPU here is lost: see what nvidia-smi says, and use another node")
    named = recorder.options.gpus
    if named and not isinstance(recorder.no_gpu, ConfigError) and not os.environ.get("SLURM_JOB_ID"):
        log.warning("the GPUs cannot be read, so the shards run on %s unwatched", ", ".join(named))
        return [Place(name, name) for name in named]
    raise recorder.no_gpu or Failure("the GPUs did not answer: see what nvidia-smi says")


class Shards:
    def __init__(self, job: Job, plan: Plan, recorder: Recorder, tree: Tree, signals: Signals) -> None:
        self.job = job
        self.plan = plan
        self.recorder = recorder
        self.running: dict[Attempt, Span] = {}
        self.waiting = [shard for shard in plan.shards if shard.outcome != DONE]
        self.stopped_by: int | None = None
        self._tree = tree
        self._signals = signals

    def run(self, free: Sequence[Place], lock: int, show: Callable[[], None]) -> None:
        """With fewer GPUs than shards, as a resumed run may have, the rest wait for one."""
        next_start = 0.0
        witness = passthrough.Witness(own_session=True)
        try:
            while self.running or (self.waiting and not self.stopped_by):
                self._heed(self._signals.wait(_TICK_SECONDS if self.running or next_start else 0), witness)
                self._collect()
                while self.waiting and not self.stopped_by and time.monotonic() >= next_start:
                    if not (idle := [place for place in free if all(place != busy.place for busy in self.running)]):
                        break
                    shard = self.waiting.pop(0)
                    usual = free[shard.number % len(free)]
                    self._start(shard, usual if usual in idle else idle[0], lock)
                    next_start = time.monotonic() + self.job.stagger
                show()
        finally:
            witness.close()
            for attempt in self.running:  # only after an error of our own
                attempt.stop("stopped")

    def _heed(self, numbers: list[int], witness: passthrough.Witness) -> None:
        heard = witness.hear(numbers, self._signals) if set(numbers) & set(NOTICES) else dict.fromkeys(numbers, False)
        for number, shared in heard.items():
            if number in NOTICES and not shared:
                for attempt in self.running:
                    attempt.notify(number)
            if number in _ENDINGS:
                for attempt in self.running:
                    # A second Ctrl-C is impatience. A second TERM may be the same sender's, as with `timeout`.
                    if self.stopped_by and number == signal.SIGINT:
                        attempt.kill()
                    attempt.stop("stopped")
                self.stopped_by = self.stopped_by or number

    def _start(self, shard: Shard, place: Place, lock: int) -> None:
        shard.outcome = self.plan.merged_by = None
        attempt = Attempt(shard, place, self.job.command, self.job.out, lock)
        if attempt.popen:
            self._tree.add(attempt.popen.pid)
        self.running[attempt] = Span(shard.number, place.label, shard.seeds, round(self.recorder.elapsed, 3))
        self.recorder.run.shards.append(self.running[attempt])
        self._save()

    def _collect(self) -> None:
        for attempt in list(self.running):
            if outcome := attempt.outcome():
                span = self.running.pop(attempt)
                span.end = round(self.recorder.elapsed, 3)
                span.outcome = attempt.shard.outcome = outcome
                if attempt.popen:
                    self._tree.usage()
                    attempt.popen.poll()
                self._save()
            elif self.job.timeout and time.monotonic() - attempt.began > self.job.timeout:
                attempt.stop(f"timed out after {wording.duration(self.job.timeout)}")

    def _save(self) -> None:
        self.recorder.save()
        try:
            self.plan.save(self.job.out)
        except OSError as error:
            log.warning("cannot write in %s (%s): --resume may run a shard again", self.job.out, error.strerror)

    def conclude(self) -> int:
        """Merge, or name the shards that failed. Returns the exit status."""
        failed = [shard for shard in self.plan.shards if shard.outcome != DONE]
        for shard in failed:
            where = f"; see {shard.log(self.job.out)}" if shard.outcome else ""
            log.error("shard %d (%s) failed: %s%s", shard.number, shard.seeds, shard.outcome or "not started", where)
        if failed:
            log.error("%d of %d shards failed: --resume runs only those again", len(failed), len(self.plan.shards))
        if self.stopped_by:
            return -self.stopped_by
        return 1 if failed else self._merge(self.job.merge) if self.job.merge else 0

    def _merge(self, words: Sequence[str]) -> int:
        if self.plan.merged_by == command_line(words):
            log.warning("all shards are done and merged already")
            return 0
        command = placeholders.merge_command(words, self.plan, self.job.out)
        target = "" if self.plan.target is None else str(self.plan.target)
        env = passthrough.environment() | {"SHARD_OUT": str(self.job.out), "SHARD_TARGET": target}
        status = passthrough.run(command, env, self._signals, self._tree)
        if status:
            log.error("the merge failed with exit status %s: --resume runs only it again", wording.exit_status(status))
            return status
        self.plan.merged_by = command_line(words)
        self._save()
        return 0
