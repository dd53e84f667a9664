"""The hidden variables that say where the long-term data is, and which hours of the time range are read from there.

They come from the point `exporter_rollup`. Without it they are all empty, and the queries read raw points alone.
Times are in milliseconds. A query puts a 0 before one, so that it is a time also when it is empty.
"""

from typing import NamedTuple

from exporter.store.ledger import LONGEST_LAG_SECONDS
from tools.grafana.influxql import IN_CLUSTER, MEMORY, Window, each, latest, select, subquery, union

_HOUR = 3_600_000
_FROM, _TO = "${__from:raw}", "${__to:raw}"
IN_RANGE = f"time >= {_FROM}ms AND time <= {_TO}ms"  # a variable's $timeFilter may differ from a panel's
# A tag cannot be selected without a field, and Grafana offers every column. So that field is -1, and this drops it.
NO_FILLER = "/^(?!-1$)./"


class Hidden(NamedTuple):
    name: str
    description: str
    query: str
    regex: str | None = None  # which Grafana applies to what the query finds

    @property
    def pattern(self) -> str:
        return f"${{{self.name}:regex}}"

    @property
    def value(self) -> str:
        return f"${{{self.name}:raw}}"

    @property
    def time(self) -> str:
        return f"0{self.value}ms"

    def is_set(self, wanted: bool = True) -> str:
        """A condition. InfluxDB 1 opens no series for a subquery with a false one, as it does for an empty range."""
        return f"'{self.value}' {'!=' if wanted else '='} ''"


# The second part finds it after a long outage, for a range that ends before that.
_LATELY = Window(
    (f"time > now() - {MEMORY} AND time <= now()", f"time > {_TO}ms - {MEMORY} AND time <= {_TO}ms"), (IN_CLUSTER,)
)
_POINT = latest("exporter_rollup", "source period since until raw_since lag", within=_LATELY)
_STATE = subquery(
    {
        "source": '"source"',
        "period": '"period"',
        "lag": '"lag"',
        "since": '"since" * 1000',
        "until": '"until" * 1000',
        "raw_since": '("raw_since" - "raw_since" % 3600) * 1000',
        "length": f'"since" * 0 + {_TO} - {_FROM}',
    },
    _POINT,
)


def _asked(expression: str, *conditions: str) -> str:
    return select({"value": expression}, _STATE, *conditions)


def _extreme(function: str, *candidates: tuple[str, ...]) -> str:
    """Of the candidates whose conditions hold. Each is an expression and its conditions."""
    found = union(*(f"({_asked(*one)})" for one in candidates))
    return select(each(function, "value"), found)


def _constant(expression: str) -> str:
    return f'"since" * 0 + {expression}'


def _hour_of(time: str) -> str:
    return f"{time} - {time} % {_HOUR}"


def _longer_than(hours: int) -> str:
    return f'"length" > {hours * _HOUR + 60_000}'


class Cut(NamedTuple):
    """When rollups are read."""

    until: Hidden
    step: Hidden


def _cut(name: str, hours: int) -> Cut:
    expired = f'"raw_since" > {_FROM} AND "raw_since" > "since"'
    used = f'({_longer_than(hours)} OR ({expired})) AND "until" > {_FROM} AND "until" > "since"'
    when = f"Empty unless the range is over {hours} hours long, or starts before the oldest raw point."
    until = _extreme(
        "min",
        ('"until"', used),
        (_constant(_TO), used),
        (_constant(_hour_of(_TO)), used, f'"raw_since" <= {_TO}'),
    )
    return Cut(
        Hidden(f"{name}_until", f"The end of the hours that are read from rollups. {when}", until),
        Hidden(f"{name}_step", f"A graph's narrowest step, in place of Interval. {when}", _asked('"period"', used)),
    )


_LONG = 48  # hours, which InfluxDB 3 Core can still read as raw points
# The first is for totals and for graphs that read every host, and the second for the other graphs.
EARLY, LATE = _cut("early", 8), _cut("late", _LONG)

PLACE = Hidden("long_term", "What goes before the name of a measurement that is kept there.", _asked('"source"'))
ROLLUPS = Hidden(
    "rollups",
    "The same as long_term if rollups are read. InfluxDB 3.0 to 3.6 refuse any query that names another database.",
    _asked('"source"', f'"since" > 0 AND {EARLY.until.is_set()}'),
)
_LATER_THAN_START = '"since"', f'"since" > {_FROM}', '"since" > "raw_since"'
SINCE = Hidden(
    "rollups_since",
    "The start of the first rollup. Empty unless the range has raw points before it.",
    _asked(*_LATER_THAN_START),
)
START = Hidden(
    "rollups_from",
    "The start of the hours that are read from rollups. Empty if no raw points are read before them.",
    _extreme(
        "max",
        _LATER_THAN_START,
        (_constant(f"{_hour_of(_FROM)} + {_HOUR}"), f'"raw_since" <= {_FROM}', f'"length" <= {_LONG * _HOUR + 60_000}'),
    ),
)
WHOLE_HOURS = Hidden(
    "whole_hours",
    f"Set if the range is over {_LONG} hours long. Then panels that read every host leave out the last raw points.",
    _asked('"until"', _longer_than(_LONG), f'"lag" < {LONGEST_LAG_SECONDS}', EARLY.until.is_set()),
)


def _bound(name: str, description: str, expression: str) -> Hidden:
    """InfluxDB 1 and 2 open every shard unless the outermost query has a time.

    A server that dates an aggregate at 1970 would drop it for that time. It drops this count too, and gets no bound.
    """
    since = f"time >= now() - {MEMORY}"
    columns = {"until": 'max("until") * 1000', "since": 'count("until")'}
    found = subquery(columns, "exporter_rollup", IN_CLUSTER, since, "time <= now()")
    return Hidden(name, description, select({"value": expression}, found, since))


RANGE_START = _bound("range_start", "The start of the time range, for the outermost query.", _constant(_FROM))
PRESENT = _bound(
    "present",
    "A time shortly before both now and the end of the range, for the outermost query.",
    f'("until" + {_TO} - abs("until" - {_TO})) / 2',
)

REACHED = Hidden(
    "reached",
    "Set if Slurm was read in the last two minutes of the range, which then does not end in the future.",
    select(
        {"value": 'last("unreadable")'},
        "slurm_snapshot",
        *(IN_CLUSTER, f"time > {_TO}ms - 2m", f"time <= {_TO}ms", "time <= now()"),
    ),
)

VARIABLES = (REACHED, PLACE, *EARLY, *LATE, ROLLUPS, SINCE, START, WHOLE_HOURS, RANGE_START, PRESENT)
