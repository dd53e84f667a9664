"""Reads the usage periods of the hours that are rolled up."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.times import HOUR, hour_start
from exporter.reports.waste.periods import UsagePeriod
from exporter.reports.waste.rollup import HEAD_SECONDS, OWNER, PERIODS, SUM_FIELDS
from exporter.reports.waste.stalls import Gpu
from exporter.reports.waste.sums import UsageSums
from exporter.store.influxql import Series
from exporter.store.store import MAX_NAMES, Rollups, Window, one_of

_PERIODS_A_QUERY = 25_000


class Owner(NamedTuple):
    user: str  # empty if it is hidden
    account: str
    partition: str


def owner_of(series: Series) -> Owner:
    return Owner(*(series.tags.get(tag, "") for tag in OWNER))


def listed(series: Series, column: int = 1) -> list[Any]:
    """The entries of a list in all its rows."""
    entries: list[Any] = msgspec.json.decode(f"[{','.join([row[column] for row in series.values])}]")
    return entries


def periods_of(series: Series) -> Iterator[tuple[Gpu, UsagePeriod]]:
    """From rows with both lists."""
    user, account, partition = owner_of(series)
    for run, detail in zip(listed(series), listed(series, 2), strict=True):
        job, start, gpus, until, seen, idle, stalled = run
        node, idx, view, since, instant, energy, estimated, utilization, memory = detail
        figures = since, seen, idle, energy, estimated, instant, stalled, utilization, memory
        yield (node, idx), UsagePeriod(view, until, job, user or None, account, partition, start, gpus, *figures)


def inner_hours(rollups: Rollups, window: Window, deadline: Deadline) -> Window | None:
    """The rolled-up hours whose periods all lie inside the window, and so can be added up as they are.

    None if there are none, or if periods overlap.
    """
    start = max(math.ceil(window.start / HOUR) * HOUR, rollups.hours.start)
    end = min(hour_start(window.end), rollups.hours.end)
    if start >= end:
        return None
    hours = Window(start, end).without_end
    if rollups.store.select(PERIODS, ["overlaps"], hours, deadline, by=(), where={"overlaps": 1}, only="first").series:
        return None
    early = Window(start, min(start + HEAD_SECONDS, hours.end))
    found = rollups.store.steps(PERIODS, [("min", "since")], early, deadline, seconds=HOUR, by=())
    rows = [row for series in found.series for row in series.values]
    start = max((stamp // 1000 + HOUR for stamp, since in rows if since < window.start), default=start)
    return Window(start, end) if start < end else None


def read_periods(rollups: Rollups, windows: Sequence[Window], deadline: Deadline) -> dict[Gpu, list[UsagePeriod]]:
    found = defaultdict(list)
    for start, end in windows:
        hours = Window(hour_start(start), hour_start(end) + HOUR).without_end
        for series in rollups.store.select(PERIODS, ["runs", "details"], hours, deadline, by=OWNER).series:
            for gpu, period in periods_of(series):
                if start <= period.until <= end:
                    found[gpu].append(period)
    return found


class InnerHours:
    """The sums of each owner, unless it is `brief`, and on demand the lists."""

    def __init__(self, rollups: Rollups, hours: Window, deadline: Deadline, *, brief: bool) -> None:
        self._store = rollups.store
        self._hours = hours.without_end
        self._deadline = deadline
        self.sums: defaultdict[Owner, UsageSums] = defaultdict(UsageSums)
        self.periods: defaultdict[str, int] = defaultdict(int)  # by user
        found = self._store.sums(PERIODS, ("periods", *SUM_FIELDS * (not brief)), self._hours, deadline, by=OWNER)
        self.other_clusters = found.other_clusters
        for series in found.series:
            self.periods[owner_of(series).user] += sum(row[1] for row in series.values)
            for row in () if brief else series.values:
                seen, idle, instant, energy, estimated, utilization, known, memory = row[2:]
                sums = UsageSums(seen=seen, idle=idle, instant_idle=instant, energy=energy, estimated=estimated)
                sums.utilization_seconds, sums.utilization_seen, sums.memory_peak = utilization, known, memory
                self.sums[owner_of(series)].add_sums(sums)

    def lists(self, users: Collection[str], fields: Sequence[str]) -> Iterator[tuple[list[str], list[Series]]]:
        """A few users at a time, with all their series."""
        groups: list[list[str]] = []
        size = 0
        for user in sorted(users):
            if not groups or size + self.periods[user] > _PERIODS_A_QUERY or len(groups[-1]) == MAX_NAMES:
                groups.append([])
                size = 0
            groups[-1].append(user)
            size += self.periods[user]

        def fetch(names: list[str]) -> list[Series]:
            # InfluxDB 3 matches nothing to a tag that no point has.
            where = {"user": one_of(names)} if any(self.periods.keys()) else {}
            return self._store.select(PERIODS, fields, self._hours, self._deadline, by=OWNER, where=where).series

        with ThreadPoolExecutor(2) as pool:  # the server works on the next groups while we add up this one
            waiting = [pool.submit(fetch, names) for names in groups[:2]]
            for at, names in enumerate(groups):
                waiting += [pool.submit(fetch, later) for later in groups[at + 2 : at + 3]]
                yield names, waiting.pop(0).result()
