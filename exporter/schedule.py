"""Calls functions on interval boundaries, without drift, whatever the wall clock does."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from exporter.rounds import boundary

log = logging.getLogger(__name__)

_CLOCK_STEP_SECONDS = 0.5


def _trigger(interval: float) -> IntervalTrigger:
    # From the boundary before now, not from 1970: a clock may be stepped back to any time.
    start = datetime.fromtimestamp(boundary(time.time(), interval), UTC)
    return IntervalTrigger(seconds=interval, start_date=start, timezone=UTC)


class Schedule:
    """Each function gets its boundary as its argument and must return at once. A schedule starts only once."""

    def __init__(self, calls: Sequence[tuple[float, Callable[[float], None]]]) -> None:
        self._calls = calls
        self._stopped = threading.Event()
        quiet = logging.getLogger("apscheduler")
        quiet.setLevel(logging.ERROR)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # in the scheduler's thread: a pool's threads would block exit
            job_defaults={"coalesce": True, "misfire_grace_time": None},
        )

    def start(self) -> None:
        for number, (interval, call) in enumerate(self._calls):
            self._scheduler.add_job(self._fire, _trigger(interval), args=(interval, call), id=str(number))
        self._scheduler.start()
        offset = time.time() - time.monotonic()
        threading.Thread(target=self._follow_clock, args=(offset,), name="clock", daemon=True).start()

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
                    job.reschedule(_trigger(job.args[0]))
