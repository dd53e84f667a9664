"""One cluster's stored points, as the reports read them."""

import re
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Literal, NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.points import Measurement
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxql import Reader, Series, identifier, literal

_LIMITS = {None: "", "first": "LIMIT 1", "last": "ORDER BY time DESC LIMIT 1"}


class Window(NamedTuple):
    """In epoch seconds. It includes both ends."""

    start: float
    end: float


class Selection(NamedTuple):
    series: list[Series]  # each row is the time in milliseconds, then the fields
    other_clusters: set[str]  # that have such points too; "" for points without the tag


class Store:
    """Any thread may select: each has its own connection."""

    def __init__(self, settings: InfluxSettings, cluster: str | None) -> None:
        self._cluster = cluster or ""
        self._readers: defaultdict[int, Reader] = defaultdict(lambda: Reader(settings))

    def select(
        self,
        measurement: Measurement,
        fields: Sequence[str],
        window: Window,
        deadline: Deadline,
        *,
        by: Sequence[str],
        where: Mapping[str, str | re.Pattern[str]] = {},
        only: Literal["first", "last"] | None = None,
    ) -> Selection:
        """A series for each combination of the tags in `by`, with all its rows or `only` one. `where` filters tags."""
        select = f"SELECT {', '.join(map(identifier, fields))} FROM {identifier(measurement.name)}"
        conditions = "".join(f" AND {_condition(tag, value)}" for tag, value in where.items())
        rest = f"{conditions} GROUP BY {', '.join(map(identifier, ('cluster', *by)))} {_LIMITS[only]}"
        reader = self._readers[threading.get_ident()]
        found = reader.query_window(lambda during: f"{select} WHERE {during}{rest}", *window, deadline)
        # Not in the query, because servers differ on a condition about a tag that no point has.
        ours = [series for series in found if series.tags.get("cluster", "") == self._cluster and series.values]
        for series in ours if only else ():
            # LIMIT 1 gives a row for each slice of a long window, and from InfluxDB 3.9 for each field.
            series.values = [(min if only == "first" else max)(series.values, key=itemgetter(0))]
        return Selection(ours, {series.tags.get("cluster", "") for series in found} - {self._cluster})

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()


def _condition(tag: str, value: str | re.Pattern[str]) -> str:
    if isinstance(value, str):
        return f"{identifier(tag)} = {literal(value)}"
    return identifier(tag) + " =~ /" + value.pattern.replace("/", r"\/") + "/"
