"""Reads a long window from its end backwards.

slurmdbd finds runs quickly only by their end. Going backwards, the runs that reach into a period from a later one
are known already, so one query gives both a period's finished jobs and its usage.
"""

import time
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import NamedTuple

from exporter.collectors.accounting.cursor import QuerySpan
from exporter.collectors.accounting.usage import Period
from exporter.core.deadline import Deadline
from exporter.core.times import DAY, HOUR, hour_start
from exporter.sources.slurm.accounting.records import Listing, NodeEvent, Run
from exporter.sources.slurm.accounting.sacct import WindowTooWide
from exporter.sources.slurm.accounting.source import History

_EVENT_SECONDS = 30 * DAY  # of node events, in one query


class Pace(NamedTuple):
    timeout: float  # of each query
    pause: float  # before each list of jobs


def periods_backwards(
    history: History, start: int, end: int, pace: Pace, pool: Executor
) -> Iterator[tuple[Period, list[Run]]]:
    """Each period with the runs that ended in it. `pool` lists the next one while the caller stores this one."""
    span = QuerySpan()

    def ended_before(until: int) -> tuple[int, Listing]:
        while True:
            time.sleep(pace.pause)
            since = max(start, hour_start(until - 1) + HOUR - span.seconds)
            try:
                found = history.ended(since, until, Deadline(pace.timeout))
            except WindowTooWide:
                if not span.shorten():
                    raise
            else:
                span.answered(found.size)
                return since, found

    listing = pool.submit(ended_before, end)
    later = history.spanning(end, Deadline(pace.timeout))
    events, events_since = list[NodeEvent](), end
    while end > start:
        since, found = listing.result()
        if since > start:
            listing = pool.submit(ended_before, since)
        ended = found.runs()
        earlier = [run for run in ended if run.start is not None and run.start < since]
        whole = {run.key: run for run in history.with_usage(earlier, Deadline(pace.timeout))}
        ended = [whole.get(run.key, run) for run in ended]
        if since < events_since:
            events_since = max(start, since - _EVENT_SECONDS)
            events = history.node_events(events_since, end, Deadline(pace.timeout))
        runs = [*ended, *later]
        yield Period(since, end, runs, history.suspensions(runs, since, end, Deadline(pace.timeout)), events), ended
        later, end = [run for run in runs if run.start is not None and run.start < since], since
