"""Samples the jobs' memory between rounds. The kernel's own peak includes the page cache."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from exporter.core.deadline import boundary, start_thread
from exporter.core.errors import ProcessLimit
from exporter.sources.cgroups.counters import Folders, memory


class PeakSampler:
    def __init__(self, period: float, interval: float) -> None:
        """`interval` is that of the rounds, which read the memory themselves."""
        self._interval = interval
        self._period = period
        self._watched: tuple[Mapping[str, Folders], dict[str, int]] = ({}, {})
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def watch(self, jobs: Mapping[str, Folders]) -> dict[str, int]:
        """Sample these from now on. Returns the peaks since the last call, by the keys that it gave."""
        (_, peaks), self._watched = self._watched, (jobs, {})
        if not self._thread:
            with suppress(ProcessLimit):  # the next round tries again
                self._thread = start_thread("memory sampler", self._run)
        return peaks

    def _run(self) -> None:
        # On multiples of the period, so that all nodes of a parallel job are disturbed at the same moment.
        while not self._closed.wait(self._period - time.time() % self._period):
            if boundary(now := time.time(), self._period) == boundary(now, self._interval):
                continue
            jobs, peaks = self._watched
            for key, folders in jobs.items():
                if (used := memory(folders)) is not None:
                    peaks[key] = max(used, peaks.get(key, 0))

    def close(self) -> None:
        self._closed.set()
