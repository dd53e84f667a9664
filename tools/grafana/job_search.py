"""Finds a job's nodes and hours once, so that no panel of the job dashboard has to read the series of all nodes."""

from tools.grafana.influxql import IN_CLUSTER, JOB_ID, THE_JOB, each, plain, select, subquery, union
from tools.grafana.long_term import EARLY, ROLLUPS, Hidden
from tools.grafana.time_range import spans

_BEFORE, _ROLLED_UP, _AFTER = spans(EARLY)
_IN_RANGE = "time >= ${__from:raw}ms AND time <= ${__to:raw}ms"  # a variable's $timeFilter may differ from a panel's


def _hour(which: str, order: str) -> Hidden:
    listed = f'"jobs" =~ / {JOB_ID} /'
    # The range may start within the hour.
    hours = EARLY.until.is_set(), "time > ${__from:raw}ms - 1h", f"time < {EARLY.until.time}"
    query = select({"value": '"hour"'}, f'{ROLLUPS.value}"job_index"', IN_CLUSTER, listed, *hours)
    return Hidden(f"{which}_hour", f"The {which} hour whose rollups have the job.", f"{query}{order} LIMIT 1")


_FIRST, _LAST = _hour("first", ""), _hour("last", " ORDER BY time DESC")
_ITS_HOURS = f"time >= 0{_FIRST.value}s", f"time < 0{_LAST.value}s + 1h"


def _nodes(variable: str, what: str, place: str, *span: str) -> Hidden:
    """Each part has a query of its own, so that it opens only its own shards."""
    found = (
        subquery(each("last", "job"), f'{place}"{name}"' if place else name, IN_CLUSTER, THE_JOB, *span, by="node")
        for name in ("gpu_job", "job_usage")
    )
    times = (one for one in span if one.startswith("time"))
    # A tag cannot be selected alone. That Grafana then takes the job's id for a node too does no harm.
    query = select(plain("node job"), union(*found), _IN_RANGE, *times)
    return Hidden(variable, f"The job's nodes in {what}.", query)


HOURS = _FIRST, _LAST
NODES = (
    _nodes("nodes_before", "the raw points before the rollups", "", *_BEFORE),
    _nodes("nodes_rolled_up", "the rollups", ROLLUPS.value, _FIRST.is_set(), *_ROLLED_UP, *_ITS_HOURS),
    _nodes("nodes_after", "the other raw points", "", *_AFTER),
)
ON_ITS_NODES = f'"node" =~ /^({"|".join(f"${{{one.name}:regex}}" for one in NODES)})$/ AND {THE_JOB}'
