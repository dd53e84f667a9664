"""Measures a command against the rest of its Slurm job on this node, whichever backends are recorded."""

import os
import time
from contextlib import suppress

import psutil

from exporter.recording.record.host import ProcessTree
from exporter.recording.record.memory import PeakMemory
from exporter.recording.record.sampler import STOP_SECONDS, Sampler
from exporter.recording.storage.columns import mebibytes
from exporter.recording.storage.manifest import JobUsage, Request

_LAUNCHERS = ("srun", "ssh", "docker", "podman")  # what they start is not their child
_ASK_AFTER_SECONDS = 30  # a short command gets no advice, so it need not load slurmctld


class JobWatcher:
    def __init__(self, job: str, request: Request, command: ProcessTree, interval: float) -> None:
        self._id = job
        self._request = request
        self._ask_at = None if request.started else time.monotonic() + _ASK_AFTER_SECONDS
        self._command = command
        self._job = ProcessTree()
        self._memory = PeakMemory()
        self._usage = JobUsage(started=time.time())
        self._last = (time.monotonic(), 0.0)
        self._sampler = Sampler(min(max(interval, 1), 5), self._sample)

    def start(self) -> None:
        """It also fills in the request's times, if the environment had none."""
        self._job.add(os.getpid())
        self._sampler.attempt()
        self._sampler.start()

    def _find_processes(self) -> None:
        """By their environment, which also works on a node without cgroups."""
        known = set(self._job.processes())
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process in known or process.uids().real != os.getuid():
                    continue
                if process.environ().get("SLURM_JOB_ID") == self._id:
                    self._job.add(process.pid)
                    self._usage.started = min(self._usage.started, process.create_time())

    def _sample(self) -> None:
        self._find_processes()
        usage = self._usage
        job_seconds = self._job.usage().cpu_seconds
        usage.cpu_seconds = round(self._command.usage().cpu_seconds, 2)
        usage.other_cpu_seconds = round(max(0, job_seconds - usage.cpu_seconds - time.process_time()), 2)
        now, (then, seconds_then) = time.monotonic(), self._last
        if now - then >= 0.5:  # the kernel counts in steps of 10 ms, so a short span has no rate
            usage.cpus_peak = max(usage.cpus_peak or 0, round((usage.cpu_seconds - seconds_then) / (now - then), 2))
            self._last = (now, usage.cpu_seconds)
        own = self._command.processes()
        self._memory.sample({*self._job.processes(), *own})
        for process in own:
            with suppress(psutil.Error):
                usage.launcher |= process.name() in _LAUNCHERS
        if self._ask_at is not None and now >= self._ask_at:
            from exporter.recording.record.time_limit import start_and_limit

            self._ask_at = None
            self._request.started, self._request.time_limit = start_and_limit(self._id)

    def stop(self) -> JobUsage | None:
        """None if a sample hung or was lost, since it may have held the peak."""
        if not self._sampler.stop(STOP_SECONDS):
            return None
        self._sampler.attempt()
        self._usage.memory_peak_mb = mebibytes(self._memory.result())
        return None if self._sampler.has_failed else self._usage
