"""Reads accounting from the cursor on. What a kill makes it read twice gives the same points again."""

from collections.abc import Generator, Iterator
from functools import partial

from exporter.collectors.accounting.cursor import Cursor, QuerySpan, cursor_file
from exporter.collectors.accounting.jobs import job_points
from exporter.collectors.accounting.usage import Period, usage_points
from exporter.collectors.accounting.warnings import accounting_warnings
from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.points import Point
from exporter.core.times import HOUR, hour_start, parse_time
from exporter.core.wording import local_time
from exporter.sources.slurm.accounting.records import Run
from exporter.sources.slurm.accounting.sacct import WindowTooWide
from exporter.sources.slurm.accounting.settings import AccountingSettings
from exporter.sources.slurm.accounting.source import Access, History

# When a finished job is requeued, older releases give its old run a new state and a new end. That is possible until
# the controller forgets the job, after MinJobAge.
_REQUEUE_SECONDS = 900


class AccountingCollector:
    def __init__(self, history: History, settings: AccountingSettings, per_user: bool | None, context: Context) -> None:
        self._history = history
        self._settings = settings
        self._per_user = per_user
        self._context = context
        self._file = cursor_file(context.state)

    def collect(self, round: Round) -> Iterator[Point]:
        if not round.hold(self._file.locked(round.deadline.sooner(1))):
            return  # another run is at it
        access = self._history.access(round.deadline)
        limit = int(min(round.time, access.time) - self._settings.delay)
        cursor = self._file.load() or self._first_cursor(round, limit)
        if access.unsettled:
            raise Failure(f"{access.unsettled}. No job is lost: they are read once that is over")
        if self._context.trial:
            cursor = Cursor(int(limit - min(self._settings.interval, HOUR)))
        span, catching_up, runs = QuerySpan(), Deadline(round.deadline.remaining / 2), list[Run]()
        reached = cursor.until
        while reached < limit and not catching_up.passed:
            end = min(hour_start(cursor.until) + span.seconds, limit)
            try:
                cursor, runs = yield from self._read(cursor, end, access, round.deadline)
            except WindowTooWide:
                if not span.shorten():
                    raise
            else:
                round.on_commit(partial(self._file.save, cursor))
                span.answered(len(runs))
                reached = end
        behind = f"jobs are read up to {local_time(reached)}, and the next rounds go on from there"
        warnings = accounting_warnings(access, runs) | {"accounting backlog": behind if reached < limit else None}
        self._context.failure_log.report(warnings)

    def _first_cursor(self, round: Round, limit: int) -> Cursor:
        cursor = Cursor(hour_start(min(parse_time(self._settings.since, round.time), limit - 1)))
        round.on_commit(partial(self._file.save, cursor))  # also if the round fails, or a duration would move on
        return cursor

    def _read(
        self, cursor: Cursor, end: int, access: Access, deadline: Deadline
    ) -> Generator[Point, None, tuple[Cursor, list[Run]]]:
        """Every query comes before the first point, so that a failure leaves nothing half written."""
        history, start = self._history, hour_start(cursor.until)
        closes_an_hour = end >= start + HOUR
        runs = history.listed(start, end, deadline, whole=closes_an_hour)
        stored = {(job, submit) for job, submit, _ in cursor.recent}
        ended = [run for run in runs if run.end and cursor.until <= run.end < end]
        ended = history.with_usage(ended, deadline)
        events = history.node_events(start, end, deadline) if closes_an_hour else []
        period = Period(start, end, runs, history.suspensions(runs, start, end, deadline), events)

        user_names = not access.private if self._per_user is None else self._per_user
        for point in job_points(ended, user_names=user_names, counts_gpus=access.counts_gpus):
            if (point.fields["job_id"], point.fields["submit"]) not in stored:
                yield point
        yield from usage_points(period, access, user_names=user_names)
        if not runs and not closes_an_hour:
            return cursor, runs  # the query may have failed silently, and the next one covers this time anyway
        recent = [*cursor.recent, *((*run.key, run.end or 0) for run in ended)]
        return Cursor(end, [entry for entry in recent if entry[2] >= end - _REQUEUE_SECONDS]), runs

    def close(self) -> None:
        pass
