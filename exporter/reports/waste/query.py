"""Reads the GPUs' summaries from InfluxDB, a part of the cluster at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from typing import Any, NamedTuple

from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY
from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from exporter.core.deadline import Deadline
from exporter.reports.waste.periods import FIELDS, Piece, once_each, pieces
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxql import Reader, Series, identifier

# By the last digit in their names, the nodes fall into parts of like size, and no list of them is needed.
_PARTS = [*(f"{digit}[^0-9]*$" for digit in range(10)), "^[^0-9]*$"]
_CLOCK_SKEW_SECONDS = 300
_RECENT_SECONDS = 900


class Window(NamedTuple):
    start: float
    end: float


class Part(NamedTuple):
    pieces: list[Piece]
    ambiguous: Counter[str]  # the GPUs that are so now, by reason
    clusters: set[str]  # all that have GPU jobs in the window; "" for those without the tag


class _Replies(NamedTuple):
    summaries: list[Series]
    last: list[Series]  # of each GPU: the period that is not summed up yet
    first: list[Series]  # of each GPU: how much of its period lies before the window
    clusters: set[str]


def read(settings: InfluxSettings, cluster: str | None, window: Window, deadline: Deadline) -> Iterator[Part]:
    def fetch(nodes: str) -> _Replies:
        with Reader(settings) as reader:

            def select(measurement: str, end: float, rest: str = "", more: tuple[str, ...] = ()) -> list[Series]:
                columns = ", ".join(map(identifier, FIELDS + more))
                return reader.query_window(
                    lambda during: (
                        f"SELECT {columns} FROM {identifier(measurement)} WHERE {during} "
                        f'AND "node" =~ /{nodes}/ GROUP BY "cluster", "node", "idx", "view" {rest}'
                    ),
                    window.start,
                    end,
                    deadline,
                )

            end = window.end + _CLOCK_SKEW_SECONDS
            replies = (
                select(SUMMARY.name, end),
                _one_row(max, select(JOB.name, end, "ORDER BY time DESC LIMIT 1", ("state", "reason"))),
                _one_row(min, select(JOB.name, min(window.start + 2 * PERIOD_SECONDS, end), "LIMIT 1")),
            )
        # Not in the query: servers differ on a condition about a tag that no point has.
        summaries, last, first = (
            [one for one in reply if one.tags.get("cluster", "") == (cluster or "")] for reply in replies
        )
        return _Replies(summaries, last, first, {one.tags.get("cluster", "") for reply in replies for one in reply})

    # The server works on the next two parts while we add up this one.
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(fetch, nodes) for nodes in _PARTS[:2]]
        for at in range(len(_PARTS)):
            replies = waiting.pop(0).result()
            waiting += [pool.submit(fetch, nodes) for nodes in _PARTS[at + 2 : at + 3]]
            yield _part(replies, window)


def _one_row(pick: Callable[..., list[Any]], found: list[Series]) -> list[Series]:
    """By time. `LIMIT 1` gives a row for each slice of the window, and from InfluxDB 3.9 for each field."""
    for series in found:
        series.values = [pick(series.values, key=itemgetter(0))] if series.values else []
    return found


def _gpu(series: Series) -> tuple[str, str]:
    return series.tags["node"], series.tags["idx"]


def _part(replies: _Replies, window: Window) -> Part:
    found: defaultdict[tuple[str, str], list[Piece]] = defaultdict(list)
    first: defaultdict[tuple[str, str], dict[str, Piece]] = defaultdict(dict)
    reasons: dict[tuple[str, str], str] = {}
    placed = set()
    for series in replies.summaries:
        found[_gpu(series)] += pieces(series.tags["view"], series.values)
    for series in replies.last:
        for *row, state, reason in series.values:
            found[_gpu(series)] += pieces(series.tags["view"], [row])
            if row[0] / 1000 > window.end - _RECENT_SECONDS and state == "ambiguous":
                reasons[_gpu(series)] = reason or ""
            elif row[0] / 1000 > window.end - _RECENT_SECONDS and state in ("busy", "quiet", "idle"):
                placed.add(_gpu(series))
    for series in replies.first:
        first[_gpu(series)] |= {piece.view: piece for piece in pieces(series.tags["view"], series.values)}
    return Part(
        [piece for gpu, some in found.items() for piece in once_each(some, window.start, first[gpu])],
        Counter(reason for gpu, reason in reasons.items() if gpu not in placed),
        replies.clusters,
    )
