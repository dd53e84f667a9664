"""Reads the GPUs' usage periods from the store, one group of nodes at a time."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from exporter.collectors.gpu_jobs.measurements import SUMMARY, WAIT
from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from exporter.core.deadline import Deadline
from exporter.reports.waste.edges import EdgeReader
from exporter.reports.waste.periods import (
    ALL_FIELDS,
    FIELDS,
    HEAD_FIELDS,
    SERIES,
    UsagePeriod,
    cut_at,
    deduplicate,
    parse_head,
    parse_periods,
)
from exporter.reports.waste.rollup import LAST_FIELDS
from exporter.reports.waste.stalls import WAIT_FIELDS, Gpu, StoredWait, counted_waits, parse_waits
from exporter.store.influxql import Series
from exporter.store.store import Condition, Rollups, Selection, Store, Window, node_groups

# The last digit in a node's name gives groups of similar size, without a list of the nodes.
NODE_GROUPS = [*(re.compile(f"{digit}[^0-9]*$") for digit in range(10)), re.compile("^[^0-9]*$")]
_CLOCK_SKEW_SECONDS = 300
_RECENT_SECONDS = 900 + _CLOCK_SKEW_SECONDS


class GroupUsage(NamedTuple):
    periods: list[tuple[Gpu, list[UsagePeriod]]]
    waits: list[tuple[Gpu, list[StoredWait]]]
    ambiguous: Counter[str]  # the GPUs whose job is ambiguous at the window's end, by reason
    other_clusters: set[str]
    several_views: bool  # report one of the GPUs at the window's end


def read_usage(store: Store, window: Window, deadline: Deadline) -> Iterator[GroupUsage]:
    return _read(store, store.rollups(deadline), window, deadline, FIELDS, NODE_GROUPS, {})


def read_job_usage(
    store: Store, job: str, nodes: Collection[str], window: Window, deadline: Deadline
) -> Iterator[GroupUsage]:
    """`job` is a field, so it is the `node` tag that keeps the server from reading every series."""
    rollups = store.rollups(deadline)
    needed = rollups if rollups and window.within(rollups.expired) else None
    for group in node_groups(nodes):
        yield from _read(store, needed, window, deadline, ALL_FIELDS, [group], {"job": job, "node": group})


def widened(window: Window) -> tuple[Window, Window]:
    """For the readings, and for the summaries of the periods that reach into it."""
    ends_now = abs(time.time() - window.end) < _CLOCK_SKEW_SECONDS
    whole = Window(window.start, window.end + _CLOCK_SKEW_SECONDS * ends_now)
    return whole, Window(window.start, whole.end + 2 * PERIOD_SECONDS)


def ended_waits(
    store: Store, window: Window, where: Mapping[str, Condition], deadline: Deadline
) -> defaultdict[Gpu, list[StoredWait]]:
    waits: defaultdict[Gpu, list[StoredWait]] = defaultdict(list)
    for series in store.select(WAIT, WAIT_FIELDS, window, deadline, by=SERIES, where=where).series:
        waits[_gpu(series)] += parse_waits(series.tags["view"], series.values)
    return waits


def _read(
    store: Store,
    rollups: Rollups | None,
    window: Window,
    deadline: Deadline,
    fields: Sequence[str],
    groups: Sequence[Condition],
    where: Mapping[str, Condition],
) -> Iterator[GroupUsage]:
    """Each of `groups` is a condition on the node, which replaces that of `where`."""
    whole, closing = widened(window)

    def fetch(nodes: Condition) -> tuple[Selection, Selection, Selection]:
        own = {**where, "node": nodes}
        edges = EdgeReader(store, rollups, whole, own, deadline)
        return (
            store.select(SUMMARY, fields, closing, deadline, by=SERIES, where=own),
            edges.last(fields),  # the period that has no summary yet
            edges.first(HEAD_FIELDS),  # how much of a period lies before the window
        )

    # The server works on the next two groups while we add up this one.
    with ThreadPoolExecutor(2) as pool:
        ended = pool.submit(ended_waits, store, closing, where, deadline)
        waiting = [pool.submit(fetch, nodes) for nodes in groups[:2]]
        for at in range(len(groups)):
            selections = waiting.pop(0).result()
            waiting += [pool.submit(fetch, nodes) for nodes in groups[at + 2 : at + 3]]
            yield group_usage(*selections, ended.result(), whole)


def _gpu(series: Series) -> Gpu:
    return series.tags["node"], series.tags["idx"]


def group_usage(
    summaries: Selection,
    last: Selection,
    first: Selection,
    waits: defaultdict[Gpu, list[StoredWait]],
    window: Window,
    rolled: Mapping[Gpu, list[UsagePeriod]] = {},
) -> GroupUsage:
    """`rolled` has further summaries. The waits that have not ended are added to `waits`."""
    found = defaultdict(list, rolled)
    tails: defaultdict[Gpu, list[UsagePeriod]] = defaultdict(list)
    heads: defaultdict[Gpu, dict[str, UsagePeriod]] = defaultdict(dict)
    reasons: dict[Gpu, str] = {}
    attributed = set()
    for series in summaries.series:
        found[_gpu(series)] += parse_periods(series.tags["view"], series.values)
    for series in last.series:
        row, (state, reason, *wait) = series.values[0][: -len(LAST_FIELDS)], series.values[0][-len(LAST_FIELDS) :]
        for tail in parse_periods(series.tags["view"], [row]):
            tails[_gpu(series)].append(tail)
            waits[_gpu(series)] += parse_waits(tail.view, [(row[0], tail.job, tail.job_start, *wait)])
        recent = row[0] / 1000 > window.end - _RECENT_SECONDS
        if recent and state == "ambiguous":
            reasons[_gpu(series)] = reason or ""
        elif recent and state in ("busy", "quiet", "idle"):
            attributed.add(_gpu(series))
    for series in first.series:
        heads[_gpu(series)] |= parse_head(series.tags["view"], series.values[0])
    periods = [
        (gpu, deduplicate(cut_at(window.end, found[gpu], tails[gpu]), window.start, heads[gpu]))
        for gpu in sorted({*found, *tails})
    ]
    return GroupUsage(
        periods,
        [(gpu, counted_waits(waits[gpu], some, window)) for gpu, some in periods if waits.get(gpu)],
        Counter(reason for gpu, reason in reasons.items() if gpu not in attributed),
        summaries.other_clusters | last.other_clusters | first.other_clusters,
        len(last.series) > len(set(map(_gpu, last.series))),
    )
