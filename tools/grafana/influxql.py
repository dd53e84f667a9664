"""The few shapes of query that the dashboards use. Names are given as words with spaces between them."""

from collections.abc import Mapping

# InfluxDB 3 takes any test of a tag that a table lacks as false, so without the tag there must be no test.
IN_CLUSTER = """("cluster" =~ /^${cluster:regex}$/ OR '${tagged:raw}' = '')"""
WHOLE_CLUSTER = """"scope" = 'cluster'"""
# How long a host that has stopped is missed. InfluxDB 3 Core cannot search much further back.
REMEMBERED = "2d"

Columns = Mapping[str, str]  # from a title to its expression


def chosen(*tags: str) -> str:
    """Each tag has the value of the variable of its name."""
    return " AND ".join(f'"{tag}" =~ /^${{{tag}:regex}}$/' for tag in tags)


def ending(length: str) -> str:
    return f"time > ${{__to:raw}}ms - {length} AND time <= ${{__to:raw}}ms"


def recent(late: int = 0) -> str:
    """What counts as now: three rounds, two minutes for their way, and `late` minutes for readings that are dated."""
    return ending(f"${{step:raw}} * 3 - {2 + late}m")


def select(columns: Columns, source: str, *conditions: str, by: str = "") -> str:
    """`source` is a measurement, or subqueries in brackets."""
    query = "SELECT " + ", ".join(f'{expression} AS "{title}"' for title, expression in columns.items())
    query += " FROM " + (source if source.startswith("(") else f'"{source}"')
    if conditions:
        query += " WHERE " + " AND ".join(conditions)
    if by:
        query += " GROUP BY " + ", ".join(word if "(" in word else f'"{word}"' for word in by.split())
    return query


def subquery(columns: Columns, source: str, *conditions: str, by: str = "") -> str:
    return f"({select(columns, source, *conditions, by=by)})"


def each(function: str, fields: str) -> dict[str, str]:
    return {field: f'{function}("{field}")' for field in fields.split()}


def picked(selector: str, fields: str) -> dict[str, str]:
    """One point, picked by its first field. A `last()` of each field could join a new state to an old reason."""
    key, *others = fields.split()
    return each(selector, key) | {field: f'"{field}"' for field in others}


def latest(measurement: str, fields: str, *conditions: str, by: str = "", late: int = 0) -> str:
    """A subquery for the newest point of each series, if that is recent. Every point must have the first field."""
    return subquery(picked("last", fields), measurement, IN_CLUSTER, *conditions, recent(late), by=by)


def in_range(columns: Columns, measurement: str, *conditions: str, by: str = "") -> str:
    """A subquery over the dashboard's time range."""
    return subquery(columns, measurement, IN_CLUSTER, *conditions, "$timeFilter", by=by)


def buckets(columns: Columns, measurement: str, *conditions: str, by: str = "") -> str:
    """A graph's query. A bucket without points is null, which is drawn as a gap.

    It takes no subquery: over thousands of series, one with buckets of its own runs for minutes.
    """
    query = select(columns, measurement, IN_CLUSTER, *conditions, "$timeFilter", by=f"time($__interval) {by}")
    return f"{query} fill(null)"


def heard(measurement: str, field: str, *conditions: str, ever: str, lately: str, by: str) -> str:
    """A subquery whose `silent` is 1 for each series that has a point in `ever` and none in `lately`, else 0."""
    zero = f'last("{field}") * 0'
    known = subquery({"silent": f"{zero} + 1"}, measurement, *conditions, ever, by=by)
    alive = subquery({"silent": zero}, measurement, *conditions, lately, by=by)
    return subquery(each("min", "silent"), f"{known}, {alive}", by=by)
