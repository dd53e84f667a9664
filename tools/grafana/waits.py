"""The usage dashboard's panels about how long the jobs that have ended had waited."""

from exporter.collectors.accounting.measurements import SAMPLED_EVERY
from tools.grafana.accounting import BEFORE_END, NO_ACCOUNTING, SELECTED, hourly
from tools.grafana.influxql import IN_CLUSTER, each, plain, select, subquery, union
from tools.grafana.long_term import IN_RANGE, NO_FILLER, Hidden
from tools.grafana.panels import Panel, figure, graph
from tools.grafana.tables import Column, listing, text
from tools.grafana.time_range import STEP, in_range, outer_buckets, stored

LARGE_SAMPLE = 6000
_RANKS = {"median": 50, "90th percentile": 90}  # by rank, as in `report`
_WAITED = (
    "From becoming eligible to starting, so without holds and dependencies. A percentile of more than about 100,000 "
    f"jobs is taken from one job in {SAMPLED_EVERY}."
)


def _large(columns: dict[str, str], by: str = "") -> str:
    sizes = subquery(each("count", "sampled_wait"), stored("slurm_job"), IN_CLUSTER, SELECTED, IN_RANGE, by=by)
    return select(columns, sizes, f'"sampled_wait" > {LARGE_SAMPLE}')


MANY = Hidden("many_jobs", "Set if the waits are taken from a sample.", _large(plain("sampled_wait")))
PARTITIONS = Hidden(
    "sampled_partitions",
    "The partitions whose waits are taken from a sample.",
    _large(plain("partition") | {"filler": '"sampled_wait" * 0 - 1'}, by="partition"),
    NO_FILLER,
)
_FIELDS = {False: "eligible_wait", True: "sampled_wait"}


def _percentiles(sampled: bool, *titles: str) -> dict[str, str]:
    return {title: f'percentile("{_FIELDS[sampled]}", {_RANKS[title]}) * 1.0' for title in titles}


def _either(title: str, by: str = "") -> list[str]:
    """Only one of the two has rows."""
    return [in_range(_percentiles(one, title), "slurm_job", SELECTED, MANY.is_set(one), by=by) for one in _FIELDS]


def figures() -> list[Panel]:
    return [
        figure(
            title,
            f"{part} of the jobs that ended in the time range waited no longer. {_WAITED}",
            f'"{what}"',
            union(*_either(what)),
            unit="s",
        )
        for title, what, part in (("Median wait", "median", "Half"), ("90% wait", "90th percentile", "Nine in ten"))
    ]


def row() -> list[Panel | tuple[Panel, int]]:
    partitions = (
        in_range(
            _percentiles(sampled, *_RANKS) | {"longest": 'max("eligible_wait")'},
            "slurm_job",
            *(SELECTED, f'"partition" {"=~" if sampled else "!~"} /^({PARTITIONS.pattern})$/'),
            by="partition",
        )
        for sampled in _FIELDS
    )
    table = listing(
        "Waits by partition",
        f"Of the jobs that ended in the time range and had started. {_WAITED}",
        {"Partition": text("partition")}
        | {one.capitalize(): Column(f'"{one}"', "s", 120, decimals=1) for one in (*_RANKS, "longest")},
        union(*partitions),
        order=["-Median"],
        empty=NO_ACCOUNTING,
    )
    steps = union(*(part for title in _RANKS for part in _either(title, STEP)))
    history = graph(
        "Waits",
        f"Of the jobs that ended in each step. {_WAITED}",
        outer_buckets({title: f'max("{title}")' for title in _RANKS}, steps, BEFORE_END),
        unit="s",
        values="max",
        many=True,
        empty=NO_ACCOUNTING,
    )
    return [(table, 10), hourly(history)]
