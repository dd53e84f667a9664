"""This host's cards for the daemon: a full reading each round, with means, peaks and Xids from the time between."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from exporter.core.deadline import Deadline, start_thread
from exporter.core.errors import ProcessLimit, as_failure
from exporter.core.state import State
from exporter.sources.devices.records import DeviceReading, Fault, NodeFailure, NodeReading, Summary, Xid
from exporter.sources.devices.registry import DeviceBackend

log = logging.getLogger(__name__)

SAMPLED = ("utilization", "memory_utilization", "memory_used", "power_draw", "temperature")
RELEASE_SECONDS = 600
_MAX_XIDS = 10_000  # of one card in one round


class _Window:
    """What was seen of each card since the last round."""

    def __init__(self) -> None:
        self.samples: defaultdict[str, dict[str, Summary]] = defaultdict(dict)
        self.xids: defaultdict[str, list[Xid]] = defaultdict(list)

    def add(self, card: DeviceReading) -> None:
        summaries = self.samples[card.uuid]
        for field in SAMPLED:
            if (value := getattr(card, field)) is not None:
                summary = summaries.get(field) or summaries.setdefault(field, Summary(0, value, 0))
                summary.samples += 1
                summary.mean += (value - summary.mean) / summary.samples
                summary.peak = max(summary.peak, value)
        if card.xids and len(self.xids[card.uuid]) < _MAX_XIDS:
            self.xids[card.uuid] += card.xids

    def finish(self, card: DeviceReading) -> None:
        # The round's own reading is out of step with the samples, so it would skew the mean; it can be the peak.
        summaries = self.samples.get(card.uuid, {})
        if card.mig:  # a sample does not ask about MIG, so it accepted whatever the parent answered
            summaries = {field: summary for field, summary in summaries.items() if "utilization" not in field}
        card.summaries = summaries or card.summaries
        for field, summary in summaries.items():
            if (value := getattr(card, field)) is not None:
                summary.peak = max(summary.peak, value)
        if earlier := self.xids.pop(card.uuid, None):
            card.xids = earlier + (card.xids or [])


class Sampler:
    def __init__(
        self, reader: DeviceBackend, state: State, *, period: float | None, keep_open: bool, timeout: float
    ) -> None:
        """`period` is the time between samples, by default 1 s if they are cheap. After `timeout`, one has hung."""
        self._reader = reader
        self._period = period
        self._keep_open = keep_open
        self._timeout = timeout
        # By process, so that a release outlasts a reload, and a restart ends it.
        self._released = state.file("gpu-release", dict[int, float])
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None
        self._sampling = False  # only from a good round until a failure, so a broken driver is tried once a round
        self._window = _Window()
        self._interruption: str | None = None

    def read(self, deadline: Deadline) -> NodeReading:
        """Raises NodeFailure."""
        with self._locked(deadline):
            self._sampling = False
            try:
                if (left := self._release_left()) > 0:
                    self._reader.close()
                    raise NodeFailure(Fault.RELEASED, f"the GPUs are released for another {left:.0f} s")
                reading = self._reader.read(deadline)
                for card in reading.cards:
                    self._window.finish(card)
            finally:
                self._window.samples.clear()  # Xids wait for the next good round
            reading.error, self._interruption = reading.error or self._interruption, None
            # A card cannot be reset while anything holds it open.
            if self._keep_open and not self._closed.is_set() and not any(card.needs_reset for card in reading.cards):
                self._start_sampling()
            else:
                self._reader.close()
            return reading

    def release(self) -> None:
        """Release the driver for a while. Returns at once."""
        self._released.save({os.getpid(): time.monotonic() + RELEASE_SECONDS})
        log.info("releasing the GPUs for %d minutes", RELEASE_SECONDS // 60)
        with suppress(ProcessLimit):  # then the next round releases it
            start_thread("gpu release", self._release_now)

    def close(self) -> None:
        self._closed.set()
        self._reader.close()

    def _release_left(self) -> float:
        left = (self._released.load() or {}).get(os.getpid(), 0) - time.monotonic()
        return left if left <= RELEASE_SECONDS else 0  # from before a reboot

    def _release_now(self) -> None:
        with self._lock:
            self._sampling = False
            self._reader.close()

    @contextmanager
    def _locked(self, deadline: Deadline) -> Iterator[None]:
        if not self._lock.acquire(timeout=deadline.remaining):
            raise NodeFailure.hung("a sample has not returned")
        try:
            yield
        finally:
            self._lock.release()

    def _start_sampling(self) -> None:
        self._sampling = True
        period = self._period or (1 if self._reader.resident else None)
        if period and not self._thread:
            with suppress(ProcessLimit):  # the next round tries again
                self._thread = start_thread("gpu sampler", lambda: self._run(period))

    def _run(self, period: float) -> None:
        # Half a period off the boundaries at which rounds start, so that each sample falls clearly in one round.
        while not self._closed.wait(period - (time.time() - period / 2 + 0.001) % period + 0.001):
            with suppress(NodeFailure), self._locked(Deadline(period / 2)):
                if self._sampling and not self._closed.is_set():
                    try:
                        self._sample()
                    except Exception as error:
                        self._sampling, self._interruption = False, f"sampling was interrupted: {as_failure(error)}"
        self._reader.close()

    def _sample(self) -> None:
        reading = self._reader.read(Deadline(self._timeout), SAMPLED)
        for card in reading.cards:
            self._window.add(card)
        if any(card.needs_reset for card in reading.cards):
            self._sampling = False
            self._reader.close()
