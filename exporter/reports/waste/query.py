"""Reads the GPUs' usage periods from the store, one group of nodes at a time."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY, WAIT
from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from exporter.core.deadline import Deadline
from exporter.reports.waste.periods import ALL_FIELDS, FIELDS, UsagePeriod, cut_at, deduplicate, parse_periods
from exporter.reports.waste.stalls import WAIT_FIELDS, Gpu, StoredWait, counted_waits, parse_waits
from exporter.store.influxql import Series
from exporter.store.store import Condition, Selection, Store, Window, node_groups

# The last digit in a node's name gives groups of similar size, without a list of the nodes.
_NODE_GROUPS = [*(f"{digit}[^0-9]*$" for digit in range(10)), "^[^0-9]*$"]
_CLOCK_SKEW_SECONDS = 300
_RECENT_SECONDS = 900 + _CLOCK_SKEW_SECONDS
_SERIES = ("node", "idx", "view")
_LAST_FIELDS = ("state", "reason", *WAIT_FIELDS[2:])  # of a GPU's last point, beside those of its period


class GroupUsage(NamedTuple):
    periods: list[tuple[Gpu, list[UsagePeriod]]]
    waits: list[tuple[Gpu, list[StoredWait]]]
    ambiguous: Counter[str]  # the GPUs whose job is ambiguous at the window's end, by reason
    other_clusters: set[str]


def read_usage(store: Store, window: Window, deadline: Deadline) -> Iterator[GroupUsage]:
    return _read(store, window, deadline, FIELDS, [re.compile(nodes) for nodes in _NODE_GROUPS], {})


def read_job_usage(
    store: Store, job: str, nodes: Collection[str], window: Window, deadline: Deadline
) -> Iterator[GroupUsage]:
    """`job` is a field, so it is the `node` tag that keeps the server from reading every series."""
    for group in node_groups(nodes):
        yield from _read(store, window, deadline, ALL_FIELDS, [group], {"job": job, "node": group})


def _read(
    store: Store,
    window: Window,
    deadline: Deadline,
    fields: Sequence[str],
    groups: Sequence[Condition],
    where: Mapping[str, Condition],
) -> Iterator[GroupUsage]:
    """Each of `groups` is a condition on the node, which replaces that of `where`."""
    ends_now = abs(time.time() - window.end) < _CLOCK_SKEW_SECONDS
    whole = Window(window.start, window.end + _CLOCK_SKEW_SECONDS * ends_now)
    closing = Window(window.start, whole.end + 2 * PERIOD_SECONDS)
    opening = Window(window.start, min(window.start + 2 * PERIOD_SECONDS, whole.end))

    def fetch(nodes: Condition) -> tuple[Selection, Selection, Selection]:
        select = partial(store.select, deadline=deadline, by=_SERIES, where={**where, "node": nodes})
        return (
            select(SUMMARY, fields, closing),
            select(JOB, (*fields, *_LAST_FIELDS), whole, only="last"),  # the period that has no summary yet
            select(JOB, fields, opening, only="first"),  # how much of a period lies before the window
        )

    waits: defaultdict[Gpu, list[StoredWait]] = defaultdict(list)
    # The server works on the next two groups while we add up this one.
    with ThreadPoolExecutor(2) as pool:
        ended = pool.submit(store.select, WAIT, WAIT_FIELDS, closing, deadline, by=_SERIES, where=where)
        waiting = [pool.submit(fetch, nodes) for nodes in groups[:2]]
        for series in ended.result().series:
            waits[_gpu(series)] += parse_waits(series.tags["view"], series.values)
        for at in range(len(groups)):
            selections = waiting.pop(0).result()
            waiting += [pool.submit(fetch, nodes) for nodes in groups[at + 2 : at + 3]]
            yield _usage(*selections, waits, whole)


def _gpu(series: Series) -> Gpu:
    return series.tags["node"], series.tags["idx"]


def _usage(
    summaries: Selection, last: Selection, first: Selection, waits: defaultdict[Gpu, list[StoredWait]], window: Window
) -> GroupUsage:
    """Adds the waits that have not ended to `waits`."""
    found: defaultdict[Gpu, list[UsagePeriod]] = defaultdict(list)
    tails: defaultdict[Gpu, list[UsagePeriod]] = defaultdict(list)
    heads: defaultdict[Gpu, dict[str, UsagePeriod]] = defaultdict(dict)
    reasons: dict[Gpu, str] = {}
    attributed = set()
    for series in summaries.series:
        found[_gpu(series)] += parse_periods(series.tags["view"], series.values)
    for series in last.series:
        row, (state, reason, *wait) = series.values[0][: -len(_LAST_FIELDS)], series.values[0][-len(_LAST_FIELDS) :]
        for tail in parse_periods(series.tags["view"], [row]):
            tails[_gpu(series)].append(tail)
            waits[_gpu(series)] += parse_waits(tail.view, [(row[0], tail.job, tail.job_start, *wait)])
        recent = row[0] / 1000 > window.end - _RECENT_SECONDS
        if recent and state == "ambiguous":
            reasons[_gpu(series)] = reason or ""
        elif recent and state in ("busy", "quiet", "idle"):
            attributed.add(_gpu(series))
    for series in first.series:
        heads[_gpu(series)] |= {period.view: period for period in parse_periods(series.tags["view"], series.values)}
    periods = [
        (gpu, deduplicate(cut_at(window.end, found[gpu], tails[gpu]), window.start, heads[gpu]))
        for gpu in sorted({*found, *tails})
    ]
    return GroupUsage(
        periods,
        [(gpu, counted_waits(waits[gpu], some, window)) for gpu, some in periods if waits.get(gpu)],
        Counter(reason for gpu, reason in reasons.items() if gpu not in attributed),
        summaries.other_clusters | last.other_clusters | first.other_clusters,
    )
