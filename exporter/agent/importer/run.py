"""Stores the same points as the daemon would have, so the two may overlap."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

from exporter.agent.config import Config
from exporter.agent.importer.periods import Pace, periods_backwards
from exporter.agent.importer.progress import Progress
from exporter.agent.importer.verify import missing_periods
from exporter.collectors.accounting.cursor import Cursor, cursor_file
from exporter.collectors.accounting.jobs import job_points
from exporter.collectors.accounting.usage import usage_points
from exporter.collectors.accounting.warnings import accounting_warnings, operator_hint
from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.core.times import DAY, HOUR, hour_start
from exporter.core.wording import local_minute, span
from exporter.outputs.influxdb.direct import DirectWriter, Refused
from exporter.outputs.influxdb.router import split
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.slurm.accounting.settings import AccountingSettings
from exporter.sources.slurm.accounting.source import Access, History, shows_others
from exporter.store.influxdb import InfluxStore
from exporter.store.retention import retention_seconds
from exporter.store.store import Window

log = logging.getLogger(__name__)

_MOST_REPEATED = 30 * DAY  # more than this is missing because it has expired
_LONGER_RETENTION = "lengthen the retention of {target}, or choose a later --since"


class Status(NamedTuple):
    start: int
    end: int
    reached: int  # the oldest time that is stored
    done: float  # from 0 to 1
    resumed: float  # the part of `done` that an earlier import stored
    jobs: int


class Importer:
    def __init__(self, history: History, config: Config, influxdb: InfluxSettings, context: Context) -> None:
        self._history = history
        self._config = config
        self._influxdb = influxdb
        self._records = records = influxdb.long_term_target or influxdb  # all but the hour that is not over
        self._context = context
        self._progress = Progress(context.state, f"{records.url} {records.target} {config.cluster}")
        self._users: set[str] = set()
        self._sent = Counter[int]()  # jobs, by the hour of their end

    def run(self, window: Window, pace: Pace, *, restart: bool, show: Callable[[Status], None]) -> Status:
        """The window grows to whole hours, and stops where the daemon would."""
        with self._progress.file.locked() as ours:
            if not ours:
                raise Failure("another import is running: wait for it to end")
            if restart:
                self._progress.clear()
            access = self._history.access(Deadline(pace.timeout))
            settings = self._config.section("accounting") or AccountingSettings()
            latest = int(min(time.time(), access.time) - settings.delay)
            start, end = hour_start(window.start), min(math.ceil(window.end / HOUR) * HOUR, latest)
            if start >= end:
                raise ConfigError(
                    f"--since: jobs can be read only up to {local_minute(latest)}: choose an earlier time"
                )
            self._refuse_if_expired(start)
            if access.jobs_hidden:
                raise Failure(f"slurmdbd's PrivateData hides other users' jobs: import as root, or {operator_hint()}")
            status = self._store(start, end, access, pace, show)
            self._progress.clear()
            self._verify(start, end, access, pace)
        if end == latest and not access.unsettled:
            self._start_daemon_at(end)
        if access.unsettled:
            log.warning("%s. Jobs that slurmdbd has not heard of are missing: import again later", access.unsettled)
        if access.jobs_hidden is None and not shows_others(self._users):
            log.warning("slurmdbd listed no job of another user. If it has PrivateData set, %s", operator_hint())
        return status

    def _store(self, start: int, end: int, access: Access, pace: Pace, show: Callable[[Status], None]) -> Status:
        per_user = getattr(self._config.section("slurm"), "per_user", None)
        user_names = not access.private if per_user is None else per_user
        parts = self._progress.missing(start, end)
        resumed = 1 - sum(until - since for since, until in parts) / (end - start)
        status = Status(start, end, end, resumed, resumed, 0)
        with ExitStack() as stack:
            writers = [
                stack.enter_context(closing(DirectWriter(place, self._config.cluster)))
                for place in (self._influxdb, self._records)
            ]
            pool = ThreadPoolExecutor(1)
            stack.callback(self._context.children.end_all)
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            for period, ended in (one for part in parts for one in periods_backwards(self._history, *part, pace, pool)):
                if period.end == end:
                    self._context.failure_log.report(accounting_warnings(access, period.runs))
                try:
                    jobs = job_points(ended, user_names=user_names, counts_gpus=access.counts_gpus)
                    points = [*jobs, *usage_points(period, access, user_names=user_names)]
                    for writer, part in zip(writers, split(points, self._influxdb), strict=True):
                        writer.write(part)
                except Refused as refusal:
                    expired = "retention" in str(refusal)
                    hint = _LONGER_RETENTION.format(target=self._records.target) if expired else "see the server's log"
                    raise Failure(
                        f"InfluxDB refuses points before {local_minute(period.end)}, {refusal}: {hint}"
                    ) from None
                if period.end - period.start >= HOUR:
                    self._progress.add(period.start, hour_start(period.end))
                self._users.update(run.user for run in ended)
                self._sent |= Counter(hour_start(run.end or 0) for run in ended)
                done = status.done + (period.end - period.start) / (end - start)
                show(status := status._replace(reached=period.start, done=done, jobs=status.jobs + len(ended)))
        return status

    def _refuse_if_expired(self, start: int) -> None:
        if (kept := retention_seconds(self._records)) and start < time.time() - kept - HOUR:
            raise Failure(
                f"the retention policy keeps points for {span(kept)}, so it would drop all before "
                f"{local_minute(time.time() - kept)}: {_LONGER_RETENTION.format(target=self._records.target)}"
            )

    def _missing(self, start: int, end: int, pace: Pace) -> list[tuple[int, int]]:
        with suppress(Failure), closing(InfluxStore(self._records, self._config.cluster)) as store:
            return missing_periods(store, start, end, self._sent, Deadline(pace.timeout))
        return []  # the login may only write

    def _verify(self, start: int, end: int, access: Access, pace: Pace) -> None:
        missing = self._missing(start, end, pace)
        if missing and sum(until - since for since, until in missing) <= _MOST_REPEATED:
            for period in missing:
                self._store(*period, access, pace, lambda _: None)
            self._progress.clear()
            missing = self._missing(start, end, pace)
        if missing:
            log.warning(
                "InfluxDB took the points of %s to %s, but does not show them all. If they have expired, %s",
                *map(local_minute, (missing[0][0], missing[-1][1])),
                _LONGER_RETENTION.format(target=self._records.target),
            )

    def _start_daemon_at(self, end: int) -> None:
        """So that a daemon that first starts days later leaves no gap."""
        file = cursor_file(self._context.state)
        with file.locked() as ours:
            if ours and not file.load():
                file.save(Cursor(end))
