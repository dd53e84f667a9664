"""Takes samples on the daemon's schedule, in a thread of their own, so that a slow source delays no other."""

import logging
import threading
from collections.abc import Callable

from exporter.core.errors import as_failure
from exporter.core.scheduler import Schedule

log = logging.getLogger(__name__)

STOP_SECONDS = 3


class Sampler:
    def __init__(self, interval: float, take: Callable[[], None]) -> None:
        self._take = take
        self._due = threading.Event()
        self._stopped = False
        self.has_failed = False
        self._schedule = Schedule([(interval, lambda _boundary: self._due.set())])
        self._thread = threading.Thread(target=self._run, name="sampler", daemon=True)

    def start(self) -> None:
        self._thread.start()
        self._schedule.start()

    def attempt(self) -> None:
        """Take one sample. An error costs only that sample, and only the first is logged."""
        try:
            self._take()
        except Exception as error:
            if not self.has_failed:
                log.warning("a sample was lost: %s", as_failure(error))
            self.has_failed = True

    def _run(self) -> None:
        while self._due.wait() and not self._stopped:
            self.attempt()
            self._due.clear()  # a boundary that passed meanwhile is skipped
            if self._stopped:
                return

    def stop(self, timeout: float) -> bool:
        """False if a sample is still being taken after `timeout` seconds."""
        self._schedule.stop()
        self._stopped = True
        self._due.set()
        self._thread.join(timeout)
        return not self._thread.is_alive()
