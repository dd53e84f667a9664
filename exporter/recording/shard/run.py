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
from exporter.recording.record.host import ProcessTree
from exporter.recording.record.passthrough import STOP_SIGNALS, USER_SIGNALS
from exporter.recording.record.recorder import Recorder
from exporter.recording.record.signals import Signals
from exporter.recording.report import formatting
from exporter.recording.shard import placeholders
from exporter.recording.shard.attempt import Attempt, ShardGpu
from exporter.recording.shard.plan import DONE, Plan, Shard
from exporter.recording.storage.manifest import Span, command_line
from exporter.sources.devices.detect import host_vendor

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.25


@dataclass(frozen=True, kw_only=True)
class Job:
    command: Sequence[str]
    out: Path
    stagger: float
    timeout: float | None
    merge: Sequence[str] | None


def usable_gpus(recorder: Recorder) -> list[ShardGpu]:
    """The GPUs to run on. Outside Slurm, those that are named are used even if they cannot be read."""
    if (cards := recorder.cards) and cards.slots:
        if healthy := [ShardGpu(slot.label, slot.name, cards.vendor) for slot in cards.slots if not slot.card.lost]:
            return healthy
        raise Failure("the driver has lost every GPU on this node: check the kernel log, and use another node")
    named = recorder.options.gpus
    if named and not isinstance(recorder.no_gpu, ConfigError) and not os.environ.get("SLURM_JOB_ID"):
        log.warning("the GPUs cannot be read, so the shards run on %s without GPU metrics", ", ".join(named))
        return [ShardGpu(name, name, host_vendor("npu-smi")) for name in named]
    raise recorder.no_gpu or Failure("the GPUs did not respond: check the kernel log, or use another node")


class ShardRunner:
    def __init__(self, job: Job, plan: Plan, recorder: Recorder, tree: ProcessTree, signals: Signals) -> None:
        self.job = job
        self.plan = plan
        self.recorder = recorder
        self.running: dict[Attempt, Span] = {}
        self.waiting = [shard for shard in plan.shards if shard.outcome != DONE]
        self.stopped_by: int | None = None
        self._tree = tree
        self._signals = signals

    def run(self, gpus: Sequence[ShardGpu], lock: int, show: Callable[[], None]) -> None:
        """With fewer GPUs than shards, as a resumed run may have, the rest wait for one."""
        self._save()  # the command may have changed, even if only the merge is left
        next_start = 0.0
        probe = passthrough.SignalProbe(own_session=True)
        try:
            while self.running or (self.waiting and not self.stopped_by):
                self._handle_signals(self._signals.wait(_TICK_SECONDS if self.running or next_start else 0), probe)
                self._collect()
                while self.waiting and not self.stopped_by and time.monotonic() >= next_start:
                    if not (idle := [gpu for gpu in gpus if all(gpu != busy.gpu for busy in self.running)]):
                        break
                    shard = self.waiting.pop(0)
                    preferred = gpus[shard.number % len(gpus)]
                    self._start(shard, preferred if preferred in idle else idle[0], lock)
                    next_start = time.monotonic() + self.job.stagger
                show()
        finally:
            probe.close()
            for attempt in self.running:  # only after an error of our own
                attempt.stop("stopped")

    def _handle_signals(self, numbers: list[int], probe: passthrough.SignalProbe) -> None:
        received = dict.fromkeys(numbers, False)
        if received.keys() & USER_SIGNALS:
            received = probe.classify(numbers, self._signals)
        for number, shared in received.items():
            if number in USER_SIGNALS and not shared:
                for attempt in self.running:
                    attempt.send(number, group=False)  # its workers have no handler, and would be killed
            if number in STOP_SIGNALS:
                for attempt in self.running:
                    # A second Ctrl-C kills. A second TERM may come from the same sender, as with `timeout`.
                    if self.stopped_by and number == signal.SIGINT:
                        attempt.kill()
                    attempt.stop("stopped")
                self.stopped_by = self.stopped_by or number

    def _start(self, shard: Shard, gpu: ShardGpu, lock: int) -> None:
        shard.outcome = self.plan.merged_by = None
        attempt = Attempt(shard, gpu, self.job.command, self.job.out, lock)
        if attempt.popen:
            self._tree.add(attempt.popen.pid)
        self.running[attempt] = Span(shard.number, gpu.label, shard.seeds, round(self.recorder.elapsed, 3))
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
            elif self.job.timeout and time.monotonic() - attempt.started > self.job.timeout:
                attempt.stop(f"timed out after {formatting.duration(self.job.timeout)}")

    def _save(self) -> None:
        self.recorder.save()
        try:
            self.plan.save(self.job.out)
        except OSError as error:
            log.warning("cannot write in %s (%s): --resume may run a shard again", self.job.out, error.strerror)

    def finish(self) -> int:
        """Merge, or name the shards that failed. Returns the exit status."""
        failed = [shard for shard in self.plan.shards if shard.outcome != DONE]
        for shard in failed:
            where = f"; see {shard.log(self.job.out)}" if shard.outcome else ""
            log.error("shard %d (%s) failed: %s%s", shard.number, shard.seeds, shard.outcome or "not started", where)
        if failed:
            log.error("%d of %d shards failed: add --resume to rerun only those", len(failed), len(self.plan.shards))
        if self.stopped_by:
            return -self.stopped_by
        return 1 if failed else self._merge(self.job.merge) if self.job.merge else 0

    def _merge(self, words: Sequence[str]) -> int:
        if self.plan.merged_by == command_line(words):
            log.warning("nothing to do: all shards are already done and merged")
            return 0
        command = placeholders.merge_command(words, self.plan, self.job.out)
        target = "" if self.plan.target is None else str(self.plan.target)
        env = passthrough.environment() | {"SHARD_OUT": str(self.job.out), "SHARD_TARGET": target}
        status = passthrough.run(command, env, self._signals, self._tree)
        if status:
            log.error("the merge exited with status %s: add --resume to rerun it", formatting.exit_status(status))
            return status
        self.plan.merged_by = command_line(words)
        self._save()
        return 0
