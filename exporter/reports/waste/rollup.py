"""What is kept of the GPUs' usage periods, so that a long ranking reads few points and needs no raw ones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY
from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from exporter.core.deadline import Deadline
from exporter.core.points import MAX_STRING_CHARS, Field, Kind, Measurement, Point, Value
from exporter.core.times import HOUR, hour_start
from exporter.reports.waste.periods import ALL_FIELDS, FIELDS, HEAD_FIELDS, SERIES, UsagePeriod, parse_periods
from exporter.reports.waste.stalls import WAIT_FIELDS
from exporter.reports.waste.sums import UsageSums
from exporter.store.influxql import Series
from exporter.store.store import Store, Window, node_groups

OWNER = ("user", "account", "partition")
# The columns of the two lists. The first has all that a ranking cannot take from the sums.
RUN_COLUMNS = ("job", "job_start", "job_gpus", "until", "seen_seconds", "idle_seconds", "stalled_seconds")
DETAIL_COLUMNS = (
    *("since", "instant_idle_seconds", "energy", "energy_estimated", "utilization_seconds", "memory_peak"),
)


def _columns(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


_SUMMED = ("seen_seconds", "idle_seconds", "instant_idle_seconds", "energy", "energy_estimated", "utilization_seconds")
PERIODS = Measurement(
    "gpu_job_periods",
    "The points of `gpu_job_summary` in each hour, by their owner. The point at the hour's start has the sums. Lists "
    "that do not fit in it go on in the next milliseconds. Where `overlaps` is 1, the sums count some time twice.",
    tags={name: JOB.fields[name].meaning for name in OWNER},
    fields={
        **{name: SUMMARY.fields[name] for name in (*_SUMMED, "memory_peak")},
        "utilization_seen": Field(
            float, "The seen time for which `utilization_seconds` is known.", "s", kind=Kind.DELTA
        ),
        "periods": Field(int, "The number of summaries.", kind=Kind.DELTA),
        "since": Field(float, "The start of the earliest period.", "epoch s"),
        "overlaps": Field(int, "1 if another summary covers the same time of a GPU, as when two views report it."),
        "runs": Field(str, f"A JSON array for each summary: {_columns(RUN_COLUMNS)}. `until` is its time."),
        "details": Field(str, f"The rest of each, in the same order: {_columns((*SERIES, *DETAIL_COLUMNS))}."),
    },
    event=True,
    long_term=True,
)
SUM_FIELDS = (*_SUMMED, "utilization_seen", "memory_peak")

LAST_FIELDS = ("state", "reason", *WAIT_FIELDS[2:])  # of a GPU's last point, beside those of its period
READING_FIELDS = (*ALL_FIELDS, *LAST_FIELDS)
READINGS = Measurement(
    "gpu_job_reading",
    "The points of `gpu_job` that say how far a period had come at the end of a day, or when its GPU fell silent.",
    tags={
        **JOB.tags,
        "kept": "`before` or `after` a local midnight, which is then the point's time, or `silent` for a GPU's last "
        "point before a pause.",
    },
    fields={
        "read_at": Field(float, "The time of the point of `gpu_job`.", "epoch s"),
        **{name: JOB.fields[name] for name in READING_FIELDS},
    },
    event=True,
    long_term=True,
)
SILENCE_SECONDS = 900
HEAD_SECONDS = 2 * PERIOD_SECONDS  # after a window's start, in which a GPU's first reading is looked for

Owner = tuple[str | None, ...]


class _Entry(NamedTuple):
    period: UsagePeriod
    gpu: tuple[str, ...]
    overlaps: bool


def gpu_view(series: Series) -> tuple[str, ...]:
    return tuple(series.tags[tag] for tag in SERIES)


def _overlapping(store: Store, hours: Window, deadline: Deadline) -> set[tuple[str, str, float]]:
    """The node, index and end of each period that shares time with another."""
    around = Window(hours.start - 2 * PERIOD_SECONDS, hours.end + 2 * PERIOD_SECONDS)
    found = set()
    for series in store.select(SUMMARY, ["since"], around, deadline, by=SERIES[:2]).series:
        reached = 0.0
        spans = sorted((since, stamp / 1000) for stamp, since in series.values)
        for earlier, (since, until) in pairwise(spans):
            if since + 0.001 < (reached := max(reached, earlier[1])):
                found |= {(series.tags["node"], series.tags["idx"], end) for end in (reached, until)}
    return found


def period_points(store: Store, hours: Window, deadline: Deadline) -> Iterator[Point]:
    groups: defaultdict[tuple[int, Owner], list[_Entry]] = defaultdict(list)
    summaries = store.select(SUMMARY, FIELDS, hours.without_end, deadline, by=SERIES).series
    shared = _overlapping(store, hours, deadline) if summaries else set()
    for series in summaries:
        node, idx, view = gpu = gpu_view(series)
        for period in parse_periods(view, series.values):
            owner: Owner = period.user or None, period.account, period.partition
            groups[hour_start(period.until), owner].append(_Entry(period, gpu, (node, idx, period.until) in shared))
    for (hour, tags), entries in groups.items():
        sums = _sums(entries)
        for number, lists in enumerate(_lists(entries)):
            yield Point(PERIODS, hour + number / 1000, tags, lists if number else lists | sums)


def _sums(entries: Sequence[_Entry]) -> dict[str, Value]:
    sums = UsageSums()
    for entry in entries:
        sums.add_period(entry.period)
    figures = sums.seen, sums.idle, sums.instant_idle, sums.energy, sums.estimated, sums.utilization_seconds
    return {
        **dict(zip(SUM_FIELDS, (*figures, sums.utilization_seen, sums.memory_peak), strict=True)),
        "periods": len(entries),
        "since": min(entry.period.since for entry in entries),
        "overlaps": any(entry.overlaps for entry in entries),
    }


def _json(row: Iterable[Any]) -> str:
    return msgspec.json.encode(
        [int(one) if isinstance(one, float) and one.is_integer() else one for one in row]
    ).decode()


def _lists(entries: Sequence[_Entry]) -> Iterator[dict[str, Value]]:
    runs = details = ""
    for period, gpu, _ in entries:
        run = _json(getattr(period, name) for name in RUN_COLUMNS)
        detail = _json([*gpu, *(getattr(period, name) for name in DETAIL_COLUMNS)])
        if runs and max(len(runs) + len(run), len(details) + len(detail)) > MAX_STRING_CHARS:
            yield {"runs": runs[:-1], "details": details[:-1]}
            runs = details = ""
        runs += run + ","
        details += detail + ","
    yield {"runs": runs[:-1], "details": details[:-1]}


def _midnights(hours: Window) -> Iterator[float]:
    day = datetime.fromtimestamp(hours.start).replace(hour=0, minute=0, second=0)
    while (moment := day.timestamp()) < hours.end:
        if moment >= hours.start:
            yield moment
        day += timedelta(days=1)


def _readings(
    found: Iterable[Series], kept: str, time: float | None = None, names: Sequence[str] = READING_FIELDS
) -> Iterator[Point]:
    for series in found:
        stamp, *values = series.values[0]
        fields = {"read_at": stamp / 1000, **dict(zip(names, values, strict=True))}
        if fields["job"]:
            yield Point(READINGS, time or stamp / 1000, (*gpu_view(series), kept), fields)


def reading_points(store: Store, hours: Window, deadline: Deadline) -> Iterator[Point]:
    for midnight in _midnights(hours):
        last = store.select(JOB, READING_FIELDS, Window(midnight - HOUR, midnight), deadline, by=SERIES, only="last")
        yield from _readings(last.series, "before", midnight)
    # Once more later, since a GPU that was silent at midnight may go on with its period.
    for midnight in {*_midnights(hours), *_midnights(Window(hours.start - HEAD_SECONDS, hours.end - HEAD_SECONDS))}:
        after, names = Window(midnight, midnight + HEAD_SECONDS), ("job", *HEAD_FIELDS)
        first = store.select(JOB, names, after, deadline, by=SERIES, only="first")
        yield from _readings(first.series, "after", midnight, names)
    for end in range(int(hours.start) + HOUR, int(hours.end) + 1, HOUR):
        hour, following = Window(end - HOUR, end).without_end, Window(end, end + SILENCE_SECONDS)
        last = store.select(JOB, ["state"], hour, deadline, by=SERIES, only="last")
        if silent := {gpu_view(series) for series in last.series if series.values[0][1] != "free"}:
            silent -= set(
                map(gpu_view, store.select(JOB, ["state"], following, deadline, by=SERIES, only="first").series)
            )
        for nodes in node_groups([node for node, _, _ in silent]):
            last = store.select(JOB, READING_FIELDS, hour, deadline, by=SERIES, where={"node": nodes}, only="last")
            yield from _readings((series for series in last.series if gpu_view(series) in silent), "silent")
