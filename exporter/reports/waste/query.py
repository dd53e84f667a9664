"""Reads the GPUs' usage periods from the store, one group of nodes at a time."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY
from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from exporter.core.deadline import Deadline
from exporter.reports.waste.periods import FIELDS, UsagePeriod, cut_at, deduplicate, parse_periods
from exporter.store.influxql import Series
from exporter.store.store import Selection, Store, Window

# The last digit in a node's name gives groups of similar size, without a list of the nodes.
_NODE_GROUPS = [*(f"{digit}[^0-9]*$" for digit in range(10)), "^[^0-9]*$"]
_CLOCK_SKEW_SECONDS = 300
_RECENT_SECONDS = 900 + _CLOCK_SKEW_SECONDS


class GroupUsage(NamedTuple):
    periods: list[tuple[str, list[UsagePeriod]]]  # each GPU's, with its node
    ambiguous: Counter[str]  # the GPUs whose job is ambiguous at the window's end, by reason
    other_clusters: set[str]


def read_usage(store: Store, window: Window, deadline: Deadline) -> Iterator[GroupUsage]:
    ends_now = abs(time.time() - window.end) < _CLOCK_SKEW_SECONDS
    whole = Window(window.start, window.end + _CLOCK_SKEW_SECONDS * ends_now)
    closing = Window(window.start, whole.end + 2 * PERIOD_SECONDS)
    opening = Window(window.start, min(window.start + 2 * PERIOD_SECONDS, whole.end))

    def fetch(nodes: str) -> tuple[Selection, Selection, Selection]:
        select = partial(store.select, deadline=deadline, by=("node", "idx", "view"), where={"node": re.compile(nodes)})
        return (
            select(SUMMARY, FIELDS, closing),
            select(JOB, (*FIELDS, "state", "reason"), whole, only="last"),  # the period that has no summary yet
            select(JOB, FIELDS, opening, only="first"),  # how much of a period lies before the window
        )

    # The server works on the next two groups while we add up this one.
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(fetch, nodes) for nodes in _NODE_GROUPS[:2]]
        for at in range(len(_NODE_GROUPS)):
            selections = waiting.pop(0).result()
            waiting += [pool.submit(fetch, nodes) for nodes in _NODE_GROUPS[at + 2 : at + 3]]
            yield _usage(*selections, whole)


def _gpu(series: Series) -> tuple[str, str]:
    return series.tags["node"], series.tags["idx"]


def _usage(summaries: Selection, last: Selection, first: Selection, window: Window) -> GroupUsage:
    found: defaultdict[tuple[str, str], list[UsagePeriod]] = defaultdict(list)
    tails: defaultdict[tuple[str, str], list[UsagePeriod]] = defaultdict(list)
    heads: defaultdict[tuple[str, str], dict[str, UsagePeriod]] = defaultdict(dict)
    reasons: dict[tuple[str, str], str] = {}
    attributed = set()
    for series in summaries.series:
        found[_gpu(series)] += parse_periods(series.tags["view"], series.values)
    for series in last.series:
        *row, state, reason = series.values[0]
        tails[_gpu(series)] += parse_periods(series.tags["view"], [row])
        recent = row[0] / 1000 > window.end - _RECENT_SECONDS
        if recent and state == "ambiguous":
            reasons[_gpu(series)] = reason or ""
        elif recent and state in ("busy", "quiet", "idle"):
            attributed.add(_gpu(series))
    for series in first.series:
        heads[_gpu(series)] |= {period.view: period for period in parse_periods(series.tags["view"], series.values)}
    return GroupUsage(
        [
            (gpu[0], deduplicate(cut_at(window.end, found[gpu], tails[gpu]), window.start, heads[gpu]))
            for gpu in sorted({*found, *tails})
        ],
        Counter(reason for gpu, reason in reasons.items() if gpu not in attributed),
        summaries.other_clusters | last.other_clusters | first.other_clusters,
    )
