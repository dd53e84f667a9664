"""Queries over the time range. This is the one place that chooses between raw points and rollups.

A panel names aggregates of raw points, such as `mean("load")`. Each is taken in three parts: the raw points before
the first whole hour, the rollups, and the raw points after the last. An outer query combines the parts.
"""

import re
from collections.abc import Iterator

from exporter.agent.rollups.all_hosts import AGGREGATES, field_name
from exporter.core.points import Kind, Measurement
from exporter.store.rollup import SECONDS, peak_of
from tools.grafana.influxql import IN_CLUSTER, MEMORY, Columns, each, plain, select, subquery, union
from tools.grafana.long_term import EARLY, LATE, PLACE, PRESENT, RANGE_START, ROLLUPS, START, WHOLE_HOURS, Cut
from tools.metrics_reference import declared

Conditions = tuple[str, ...]

_DECLARED = declared()
_CALL = re.compile(r'\b(mean|sum|count|max|first|last)\("(\w+)"\)')
# Without a format, some releases of Grafana escape the macro if it stands between two slashes. `__interval` can be 1y,
# which is no duration in InfluxQL.
STEP = "time(${__interval_ms:raw}ms)"
# The parts of one step have the same time. To find the first or last, each part adds this once more to its values.
_ORDER = 10**10
_COMBINED = {
    "mean": '(sum("sum_{0}") / sum("count_{0}"))',
    "sum": 'sum("sum_{0}")',
    "count": 'sum("count_{0}")',
    "max": 'max("max_{0}")',
    "first": f'(min("first_{{0}}") % {_ORDER})',
    "last": f'(max("last_{{0}}") % {_ORDER})',
}


def is_stored(measurement: str) -> bool:
    """Whether it is written only to the long-term place, if there is one."""
    return _DECLARED[measurement].long_term


def stored(measurement: str) -> str:
    """What a query reads for such a measurement."""
    return f'{PLACE.value}"{measurement}"'


def spans(cut: Cut) -> tuple[Conditions, ...]:
    """The conditions for the raw points before the rollups, for the rollups, and for the raw points after them."""
    before_end = cut.until.is_set(), f"time < {cut.until.time}"
    return (
        (START.is_set(), f"time < {START.time}", *before_end),
        (f"time >= {START.time}", *before_end),
        (f"time >= {cut.until.time}",),
    )


def _calls(columns: Columns) -> Iterator[tuple[str, str]]:
    for function, field in _CALL.findall(" ".join(columns.values())):
        yield from ((one, field) for one in (("sum", "count") if function == "mean" else (function,)))


def _of_raw(function: str, field: str, part: int) -> str:
    # InfluxDB 1 drops a column of integers that the first subquery lacks, and cuts a quotient of two to an integer.
    return f'{function}("{field}") * 1.0' + f" + {part * _ORDER}" * (function in ("first", "last"))


def _rollups(measurement: Measurement, function: str, field: str, where: list[str], by: str) -> str:
    """A rollup counts as one raw point for each minute that it covers. In a graph that is taken to be all 60."""
    source, title = f'{ROLLUPS.value}"{measurement.name}"', f"{function}_{field}"
    over_hosts = measurement.name in AGGREGATES and "host" not in " ".join([by, *where])
    if over_hosts and (function, field) in AGGREGATES[measurement.name][1]:
        column = f'{"max" if function == "max" else "sum"}("{field_name(function, field)}")'
    elif function not in ("sum", "count") or measurement.fields[field].kind is Kind.DELTA:
        column = _of_raw(function, peak_of(measurement, field) if function == "max" else field, 1)
    elif STEP in by:
        column = f'{function}("{field}") * 60.0'
    else:
        value = f'"{field}"' if function == "sum" else f'("{field}" * 0 + 1)'
        rows = subquery({title: f'{value} * "{SECONDS}" / 60.0'}, source, *where, by=by)
        return subquery(each("sum", title), rows, by=by)
    return subquery({title: column}, source, *where, by=by)


def _parts(columns: Columns, name: str, conditions: Conditions, by: str, cut: Cut, hours: Conditions) -> str:
    """Each subquery has one column: InfluxDB 1 and 2 work out all its columns again for each one that is used."""
    before, rolled_up, after = ([IN_CLUSTER, *conditions, "$timeFilter", *span] for span in spans(cut))
    # Even one hour of raw points costs InfluxDB 1 and 2 a look at each series in each shard of the whole range.
    after += [WHOLE_HOURS.is_set(False)] * _is_wide(name, conditions)
    rolled_up += hours
    parts = []
    for function, field in dict.fromkeys(_calls(columns)):
        first, last = ({f"{function}_{field}": _of_raw(function, field, part)} for part in (0, 2))
        parts.append(subquery(first, name, *before, by=by))
        parts.append(_rollups(_DECLARED[name], function, field, rolled_up, by))
        parts.append(subquery(last, name, *after, by=by))
    return union(*(f"{part[:-1]} fill(none))" if STEP in by else part for part in parts))


def _combined(columns: Columns) -> Columns:
    return {title: _CALL.sub(lambda call: _COMBINED[call[1]].format(call[2]), one) for title, one in columns.items()}


def _is_wide(measurement: str, conditions: Conditions) -> bool:
    """Whether the query reads a series of every host."""
    tags = {"host", "node", "reporter"}.intersection(_DECLARED[measurement].tags)
    return bool(tags) and not any(f'"{tag}" =~' in one for tag in tags for one in conditions)


def in_range(columns: Columns, measurement: str, *conditions: str, by: str = "", hours: Conditions = ()) -> str:
    """A subquery for aggregates over the time range. `hours` are further conditions for the rollups alone."""
    if is_stored(measurement):
        return subquery(columns, stored(measurement), IN_CLUSTER, *conditions, "$timeFilter", by=by)
    parts = _parts(columns, measurement, conditions, by, EARLY, hours)
    return subquery(_combined(columns), parts, by=by)


def events(fields: str, measurement: str, *, by: str) -> str:
    """Subqueries for the events of the time range, of which the long-term place has copies."""
    sources = measurement, f'{ROLLUPS.value}"{measurement}"', measurement
    return union(
        *(
            subquery(plain(fields), source, IN_CLUSTER, "$timeFilter", *span, by=by)
            for source, span in zip(sources, spans(EARLY), strict=True)
        )
    )


def outer_buckets(columns: Columns, source: str, *conditions: str, by: str = "") -> str:
    """A graph's query over subqueries. A bucket without points is null, which is drawn as a gap."""
    return f"{select(columns, source, *conditions, '$timeFilter', by=f'{STEP} {by}')} fill(null)"


def buckets(
    columns: Columns,
    measurement: str,
    *conditions: str,
    by: str = "",
    cut: Cut = LATE,
    hours: Conditions = (),
    outer: Conditions = (),
) -> str:
    """A graph's query."""
    if is_stored(measurement):
        return outer_buckets(columns, stored(measurement), IN_CLUSTER, *conditions, by=by)
    cut = EARLY if _is_wide(measurement, conditions) else cut
    parts = _parts(columns, measurement, conditions, f"{STEP} {by}", cut, hours)
    return outer_buckets(_combined(columns), parts, *outer, by=by)


def power(measurement: str, *, by: str) -> str:
    """A graph of watts, from the field `energy` that each host writes for each minute. Gaps do not count as 0."""
    before, rolled_up, after = spans(EARLY)
    # Some hosts have not sent the newest minute yet.
    minutes = measurement, "1m", 60, "time <= now() - 1m"
    hours = f'{ROLLUPS.value}"{measurement}"', "1h", 3600
    parts = []
    for (source, period, seconds, *more), span in ((minutes, before), (hours, rolled_up), (minutes, after)):
        columns = {"energy": 'sum("energy")', "seconds": f'sum("energy") * 0 + {seconds}'}
        query = select(columns, source, IN_CLUSTER, "$timeFilter", *span, *more, by=f"time({period}) {by}")
        parts.append(f"({query} fill(none))")
    return outer_buckets({"power": 'sum("energy") / sum("seconds")'}, union(*parts), by=by)


def narrowest_step(query: str) -> str:
    """Grafana reads the first duration of the text, which is an hour while the query reads rollups."""
    return "".join(cut.step.value for cut in (EARLY, LATE) if cut.until.value in query) + "$step"


def outermost(columns: Columns, source: str, *conditions: str) -> str:
    """A figure's or a table's query. Its time keeps InfluxDB 1 and 2 from opening every shard."""
    end = "time <= ${__to:raw}ms"
    if "$timeFilter" in source:
        conditions += f"time >= {RANGE_START.time}", end
    elif lengths := re.findall(r"time > now\(\) - (.+?) AND", source):
        conditions += f"time >= {PRESENT.time} - {MEMORY if MEMORY in lengths else lengths[0]}", end
    return select(columns, source, *conditions)
