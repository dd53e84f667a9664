"""The few shapes of query that the dashboards use. Names are given as words with spaces between them."""

from collections.abc import Mapping
from typing import NamedTuple

# InfluxDB 3 takes any test of a tag that a table lacks as false, so without the tag there must be no test.
IN_CLUSTER = """("cluster" =~ /^${cluster:regex}$/ OR '${tagged:raw}' = '')"""
WHOLE_CLUSTER = """"scope" = 'cluster'"""
# It is typed by hand. Of Grafana's formats, only `regex` escapes as InfluxQL does: `sqlstring` doubles a quote.
JOB_ID = "${job:regex}"
# A GPU without a job has an empty `job`, which an empty text box would match.
THE_JOB = f""""job" =~ /^{JOB_ID}$/ AND "job" != ''"""
# How long a host that has stopped is missed. InfluxDB 3 Core cannot search much further back.
MEMORY = "2d"

Columns = Mapping[str, str]  # from a title to its expression


class Window(NamedTuple):
    """Where to look for a series' newest point."""

    parts: tuple[str, ...]  # conditions on time, which InfluxQL cannot join with OR
    conditions: tuple[str, ...] = ()


def ending(length: str) -> Window:
    """It ends with the time range, or now if the range ends in the future, as after a zoom out.

    The second part is empty for any other range. InfluxDB 1 and 2 would still open its series, but for `reached`.
    """
    start = f"${{__to:raw}}ms - {length}"
    present = f"time > now() - {length} AND time <= {start} AND '${{reached:raw}}' = ''"
    return Window((f"time > {start} AND time <= ${{__to:raw}}ms", present), (IN_CLUSTER,))


def recent(late: int = 0) -> Window:
    """What counts as now: three rounds and four minutes, so that cron every five minutes needs no setting.

    `late` is in minutes, for readings that are dated.
    """
    return ending(f"${{step:raw}} * 3 - {4 + late}m")


NOW, REMEMBERED = recent(), ending(MEMORY)


def chosen(*tags: str) -> str:
    """Each tag has the value of the variable of its name."""
    return " AND ".join(f'"{tag}" =~ /^${{{tag}:regex}}$/' for tag in tags)


def select(columns: Columns, source: str, *conditions: str, by: str = "") -> str:
    """`source` is a measurement's name, a variable with a quoted name after it, or subqueries in brackets."""
    named = (one if one == f'"{title}"' else f'{one} AS "{title}"' for title, one in columns.items())
    query = f"SELECT {', '.join(named)} FROM " + (source if source[0] in "($" else f'"{source}"')
    if conditions:
        query += " WHERE " + " AND ".join(conditions)
    if by:
        query += " GROUP BY " + ", ".join(word if "(" in word else f'"{word}"' for word in by.split())
    return query


def subquery(columns: Columns, source: str, *conditions: str, by: str = "") -> str:
    return f"({select(columns, source, *conditions, by=by)})"


def union(*subqueries: str) -> str:
    """The rows of one measurement are merged. Those of several stay in separate series, even under an aggregate."""
    return ", ".join(subqueries)


def each(function: str, fields: str) -> dict[str, str]:
    return {field: f'{function}("{field}")' for field in fields.split()}


def plain(fields: str) -> dict[str, str]:
    return {field: f'"{field}"' for field in fields.split()}


def picked(selector: str, fields: str) -> dict[str, str]:
    """One point, picked by its first field. A `last()` of each field could join a new state to an old reason."""
    key, _, others = fields.partition(" ")
    return each(selector, key) | plain(others)


def latest(measurement: str, fields: str, *conditions: str, by: str = "", within: Window = NOW) -> str:
    """A subquery for the newest point of each series. Every point must have the first field."""
    last = picked("last", fields)
    parts = [subquery(last, measurement, *within.conditions, *conditions, part, by=by) for part in within.parts]
    return subquery(last, union(*parts), by=by) if parts[1:] else parts[0]


def not_ok(source: str) -> tuple[str, str]:
    """A figure's expression and source. With two aggregates, InfluxDB 1 and 2 would read the source twice."""
    return 'sum("not_ok")', subquery({"not_ok": '1 - "ok"'}, source)


def heard(measurement: str, fields: str, *conditions: str, by: str, windows: tuple[Window, Window]) -> str:
    """A subquery for the newest point of each series in the second window, with `silent`: 1 if the first has none.

    The first field is a number.
    """
    parts = [
        subquery(
            {"silent": f'"{fields.split()[0]}" * 0 + {silent}'} | plain(fields),
            latest(measurement, fields, *conditions, by=by, within=window),
            by=by,
        )
        for silent, window in enumerate(windows)
    ]
    return subquery(picked("min", f"silent {fields}"), union(*parts), by=by)
