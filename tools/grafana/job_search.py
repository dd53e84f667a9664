"""Finds a job's hours, nodes and accounts once, so that no panel of the job dashboard has to read those of all jobs."""

from tools.grafana import time_range
from tools.grafana.influxql import IN_CLUSTER, JOB_ID, THE_JOB, Columns, each, plain, select, subquery, union
from tools.grafana.long_term import EARLY, IN_RANGE, NO_FILLER, RANGE_START, ROLLUPS, SINCE, Hidden

STEPS = 250  # of a graph, which has a line for each node or GPU

_INDEX = f'{ROLLUPS.value}"job_index"'
_LISTED = IN_CLUSTER, f'"jobs" =~ / {JOB_ID} /'
_BEFORE_END = EARLY.until.is_set(), f"time < {EARLY.until.time}"


def _hour(which: str, order: str) -> Hidden:
    # The range may start within the hour.
    query = select({"value": '"hour"'}, _INDEX, *_LISTED, "time > ${__from:raw}ms - 1h", *_BEFORE_END)
    return Hidden(f"{which}_hour", f"The {which} hour whose rollups have the job.", f"{query}{order} LIMIT 1")


_FIRST, _LAST = _hour("first", ""), _hour("last", " ORDER BY time DESC")
_ITS_HOURS = _FIRST.is_set(), f"time >= 0{_FIRST.value}s", f"time < 0{_LAST.value}s + 1h"
_START = Hidden(
    "job_from",
    "The job's first hour, if nothing of it can be older. With it, the outermost query opens no older shard.",
    select({"value": '"hour"'}, _INDEX, *_LISTED, *_ITS_HOURS, SINCE.is_set(False), RANGE_START.is_set()) + " LIMIT 1",
)
FROM_ITS_START = f"time >= 0{_START.value}s"
_NEARBY = Hidden(
    "nodes_nearby",
    "The nodes that the index lists together with the job's.",
    select(plain("nodes"), _INDEX, *_LISTED, *_ITS_HOURS),
    r"/(\S+)/g",
)


def _nodes(variable: str, what: str, place: str, *where: str) -> Hidden:
    """Each part has a query of its own, so that it opens only its own shards."""
    found = (
        subquery(each("last", "job"), f'{place}"{name}"' if place else name, IN_CLUSTER, THE_JOB, *where, by="node")
        for name in ("gpu_job", "job_usage")
    )
    times = (one for one in where if one.startswith("time"))
    # A tag cannot be selected alone. That Grafana then takes the job's id for a node too does no harm.
    query = select(plain("node job"), union(*found), IN_RANGE, *times)
    return Hidden(variable, f"The job's nodes in {what}.", query)


_NODES = (
    _nodes(
        "nodes_before", "the raw points before the rollups", "", SINCE.is_set(), f"time < {SINCE.time}", *_BEFORE_END
    ),
    _nodes("nodes_rolled_up", "the rollups", ROLLUPS.value, f'"node" =~ /^({_NEARBY.pattern})$/', *_ITS_HOURS),
    _nodes("nodes_after", "the other raw points", "", f"time >= {EARLY.until.time}"),
)
_ON_ITS_NODES = f'"node" =~ /^({"|".join(one.pattern for one in _NODES)})$/ AND {THE_JOB}'

# A record is stored at the job's end, which a range inside the run does not hold. InfluxDB 3 Core reads 72 hours.
_IN_OR_AFTER_RANGE = "time >= ${__from:raw}ms AND time <= ${__to:raw}ms + 23h"
_RECORDS = IN_CLUSTER, f'"job" =~ /^{JOB_ID}([_+].+)?$/', _IN_OR_AFTER_RANGE
_ACCOUNTS = Hidden(
    "accounts",
    "The accounts that have a record of the job.",
    select(
        plain("account") | {"filler": '"job" * 0 - 1'},
        subquery(each("count", "job"), time_range.stored("slurm_job"), *_RECORDS, by="account"),
    ),
    NO_FILLER,
)
ITS_RECORDS = f'"account" =~ /^({_ACCOUNTS.pattern})$/', *_RECORDS

HOURS = _FIRST, _LAST, _START
LISTS = _NEARBY, *_NODES, _ACCOUNTS


def of_job(columns: Columns, measurement: str, *conditions: str, by: str = "") -> str:
    """A subquery for aggregates of the job's points in the time range."""
    return time_range.in_range(columns, measurement, _ON_ITS_NODES, *conditions, by=by, hours=_ITS_HOURS)


def steps_of_job(columns: Columns, measurement: str, *, by: str) -> str:
    """A graph's query."""
    return time_range.buckets(columns, measurement, _ON_ITS_NODES, by=by, hours=_ITS_HOURS, outer=(FROM_ITS_START,))
