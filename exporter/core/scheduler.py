"""Calls functions on interval boundaries, without drift, whatever the wall clock does."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from exporter.core.deadline import boundary, start_thread
from exporter.core.errors import ProcessLimit

log = logging.getLogger(__name__)
_CLOCK_STEP_SECONDS = 0.5
# APScheduler logs under its executor's name. With one of our own, a host program's scheduler keeps its log.
_EXECUTOR = "cluster-exporter"

Calls = Sequence[tuple[float, Callable[[float], None]]]


class _Boundaries(BaseTrigger):  # type: ignore[misc]
    """Counts from now. IntervalTrigger counts from the last call, and so lists every call that a clock step missed."""

    def __init__(self, interval: float) -> None:
        self._interval = interval

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return datetime.fromtimestamp(boundary(now.timestamp(), self._interval) + self._interval, UTC)


class Schedule:
    """Each function gets its boundary as its argument and must return at once. A schedule starts only once."""

    def __init__(self, calls: Calls = ()) -> None:
        self._stopped = threading.Event()
        quiet = logging.getLogger(f"apscheduler.executors.{_EXECUTOR}")
        quiet.setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            logger=quiet,
            executors={_EXECUTOR: DebugExecutor()},  # in the scheduler's thread: a pool's threads would block exit
            job_defaults={"misfire_grace_time": None},
        )
        self._first = calls

    def start(self) -> None:
        self.replace(self._first)
        try:
            self._scheduler.start()
        except RuntimeError:
            raise ProcessLimit from None
        offset = time.time() - time.monotonic()
        start_thread("clock", lambda: self._follow_clock(offset))

    def replace(self, calls: Calls) -> None:
        """Go on with these calls alone."""
        self._scheduler.remove_all_jobs()
        for interval, call in calls:
            self._scheduler.add_job(self._fire, _Boundaries(interval), args=(interval, call), executor=_EXECUTOR)

    def stop(self) -> None:
        if not self._stopped.is_set():
            self._stopped.set()
            # Paused first: a job that is due during shutdown would be looked up in an emptied store.
            self._scheduler.pause()
            self._scheduler.shutdown(wait=False)

    def _fire(self, interval: float, call: Callable[[float], None]) -> None:
        if not self._stopped.is_set():
            call(boundary(time.time(), interval))

    def _follow_clock(self, offset: float) -> None:
        """APScheduler waits for a wall-clock time, so a step back would stall it for as long as the step."""
        while not self._stopped.wait(1):
            step = time.time() - time.monotonic() - offset
            if abs(step) > _CLOCK_STEP_SECONDS:
                offset += step
                log.warning("the clock was stepped by %+.1f s: rounds follow the new time", step)
                for job in self._scheduler.get_jobs():
                    with suppress(JobLookupError):  # replaced meanwhile
                        job.reschedule(job.trigger)
