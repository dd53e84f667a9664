"""The store in InfluxDB."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Literal

from exporter.core.deadline import Deadline
from exporter.core.points import Kind, Measurement
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxql import Reader, Series, identifier, literal
from exporter.store.store import Aggregate, Below, Condition, Rollups, Selection, Window

_LIMITS = {None: "", "first": "LIMIT 1", "last": "ORDER BY time DESC LIMIT 1"}


class InfluxStore:
    """Each thread has its own connection."""

    def __init__(self, settings: InfluxSettings, cluster: str | None, epoch: Literal["ms", "ns"] = "ms") -> None:
        self._cluster = cluster or ""
        self._readers: defaultdict[int, Reader] = defaultdict(lambda: Reader(settings, epoch))

    def select(
        self,
        measurement: Measurement,
        fields: Sequence[str],
        window: Window,
        deadline: Deadline,
        *,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
        only: Literal["first", "last"] | None = None,
        sparse: bool = False,
    ) -> Selection:
        if sparse:  # grouping them would double the server's time
            columns, rest = ", ".join(map(identifier, (*fields, *by))), f"{_conditions(where)} {_grouped(())}"
            return keep_only(only, _by_last_columns(self._ask(columns, measurement, rest, window, deadline), by))
        rest = f"{_conditions(where)} {_grouped(by)} {_LIMITS[only]}"
        found = self._ask(", ".join(map(identifier, fields)), measurement, rest, window, deadline)
        # LIMIT 1 gives a row for each slice of a long window, and from InfluxDB 3.9 for each field.
        return keep_only(only, found)

    def sums(
        self,
        measurement: Measurement,
        fields: Sequence[str],
        window: Window,
        deadline: Deadline,
        *,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
        hourly: bool = False,
    ) -> Selection:
        functions = {name: "max" if measurement.fields[name].kind is Kind.PEAK else "sum" for name in fields}
        columns = ", ".join(f"{functions[name]}({identifier(name)}) AS {identifier(name)}" for name in fields)
        rest = f"{_conditions(where)} {_grouped(by)}" + ", time(1h) fill(none)" * hourly
        return self._ask(columns, measurement, rest, window, deadline)

    def steps(
        self,
        measurement: Measurement,
        aggregates: Sequence[Aggregate],
        window: Window,
        deadline: Deadline,
        *,
        seconds: int,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
    ) -> Selection:
        columns = ", ".join(
            f"{function}({identifier(name)}) AS {identifier(f'{function}_{name}')}" for function, name in aggregates
        )
        rest = f"{_conditions(where)} {_grouped(by)}, time({seconds}s) fill(none)"
        return self._ask(columns, measurement, rest, window, deadline)

    def rollups(self, deadline: Deadline) -> Rollups | None:
        return None

    def tag_values(self, measurement: Measurement, tag: str, window: Window, deadline: Deadline) -> list[str]:
        """Those in the window, and perhaps those of other times and clusters."""
        show = f"SHOW TAG VALUES FROM {identifier(measurement.name)} WITH KEY = {identifier(tag)}"
        found = self._reader.query_window(lambda during: f"{show} WHERE {during}", *window, deadline)
        return sorted({row[-1] for series in found for row in series.values if row[-1]})

    @property
    def _reader(self) -> Reader:
        return self._readers[threading.get_ident()]

    def _ask(self, columns: str, measurement: Measurement, rest: str, window: Window, deadline: Deadline) -> Selection:
        select = f"SELECT {columns} FROM {identifier(measurement.name)}"
        found = self._reader.query_window(lambda during: f"{select} WHERE {during}{rest}", *window, deadline)
        # Not in the query, because servers differ on a condition about a tag that no point has.
        ours = [series for series in found if series.tags.get("cluster", "") == self._cluster and series.values]
        return Selection(ours, {series.tags.get("cluster", "") for series in found} - {self._cluster})

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()


def keep_only(only: Literal["first", "last"] | None, found: Selection) -> Selection:
    for series in found.series if only else ():
        series.values = [(min if only == "first" else max)(series.values, key=itemgetter(0))]
    return found


def _by_last_columns(found: Selection, tags: Sequence[str]) -> Selection:
    grouped = []
    for series in found.series:
        rows, end = defaultdict(list), len(series.values[0]) - len(tags)
        for row in series.values:
            rows[tuple([name or "" for name in row[end:]])].append(row[:end])
        for names, some in rows.items():
            grouped.append(Series(series.name, series.tags | dict(zip(tags, names, strict=True)), values=some))
    return found._replace(series=grouped)


def _grouped(by: Sequence[str]) -> str:
    return f"GROUP BY {', '.join(map(identifier, ('cluster', *by)))}"


def _conditions(where: Mapping[str, Condition]) -> str:
    text = ""
    for name, value in where.items():
        if isinstance(value, str):
            test = f"= {literal(value)}"
        elif isinstance(value, int):
            test = f"= {value}"
        elif isinstance(value, Below):
            test = f"< {value.limit}"
        else:
            test = "=~ /" + value.pattern.replace("/", r"\/") + "/"
        text += f" AND {identifier(name)} {test}"
    return text
