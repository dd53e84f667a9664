"""Who used the cluster, how did their jobs fare, and what is their share?"""

from tools.grafana import fair_share, finished_jobs, waits
from tools.grafana.accounting import BEFORE_END, NO_ACCOUNTING, SELECTED, hourly, totals
from tools.grafana.board import any_of, board, hidden, hidden_list
from tools.grafana.links import Target
from tools.grafana.panels import ANY_IS_BAD, Panel, figure, graph
from tools.grafana.tables import listing, number, text
from tools.grafana.time_range import buckets, in_range

# In a subquery, InfluxDB 1 cuts a quotient of two integers to an integer.
_HOURS = {"CPU-hours": 'sum("cpu_seconds") / 3600.0', "GPU-hours": 'sum("gpu_seconds") / 3600.0'}
_HELD = "Held by jobs, busy or not, running jobs included. An hour counts once it is over."
_NOTES = {"CPU-hours": "", "GPU-hours": " GPUs are known only if AccountingStorageTRES has gres/gpu."}
# The tag, its measurement, and what an empty panel says.
_OWNERS = [
    ("account", "slurm_usage", NO_ACCOUNTING),
    ("user", "slurm_usage_user", "no data: it needs [accounting], and user names (per_user)"),
    ("partition", "slurm_usage", NO_ACCOUNTING),
]

# An hour whose capacity is not known would add to the allocation alone.
_WITH_CAPACITY = f'"capacity_cpu_seconds" > 0 AND {BEFORE_END}'
_CPU_TIME = {
    "in service": '1 - sum("down_cpu_seconds") * 1.0 / sum("capacity_cpu_seconds")',
    "allocated": 'sum("cpu_seconds") * 1.0 / sum("capacity_cpu_seconds")',
}
_OF_CLUSTER = "As a share of the time of all the cluster's CPUs, whichever account and partition are chosen."
_READ = {"complete": 'count("jobs_hidden") - sum("jobs_hidden")', "jobs hidden": 'sum("jobs_hidden")'}


def _held_figure(title: str) -> Panel:
    source = in_range({title: _HOURS[title]}, "slurm_usage", SELECTED)
    return figure(title, f"In the time range. {_HELD}{_NOTES[title]}", f'"{title}"', source)


def _cluster_figure(title: str, what: str, meaning: str) -> Panel:
    source = in_range({what: _CPU_TIME[what]}, "slurm_accounting", _WITH_CAPACITY)
    description = f"{meaning} in the time range. {_OF_CLUSTER}"
    return figure(title, description, f'"{what}"', source, unit="percentunit").decimals(1)


def _figures() -> list[Panel]:
    coverage = Target("usage", "Accounting coverage", "account partition")
    hours = in_range({"read": 'count("jobs_hidden")', "hidden": _READ["jobs hidden"]}, "slurm_accounting", BEFORE_END)
    return [
        *map(_held_figure, _HOURS),
        _cluster_figure("CPUs allocated", "allocated", "Held by jobs"),
        _cluster_figure("CPUs in service", "in service", "Neither down nor drained"),
        figure(
            "Hours read",
            "The hours of the time range whose accounting is stored. With none, add `[accounting]` to the exporter's "
            "config. `cluster-exporter import` loads the past.",
            '"read"',
            hours,
            opens=coverage,
        ),
        figure(
            "Hours incomplete",
            "The hours of the time range in which PrivateData hid jobs, so that the totals are too low. Let the "
            "exporter ask as root, SlurmUser or a Slurm operator.",
            '"hidden"',
            hours,
            levels=ANY_IS_BAD,
            opens=coverage,
        ),
    ]


def _held_table(tag: str, measurement: str, empty: str) -> Panel:
    return listing(
        f"{tag.capitalize()}s",
        f"Each {tag}'s own use in the time range, so the rows add up. {_HELD}",
        {tag.capitalize(): text(tag)} | {title: number(title, width=120) for title in _HOURS},
        in_range(_HOURS, measurement, SELECTED, by=tag),
        order=["-CPU-hours"],
        empty=empty,
        height=8,
    )


def _held_graphs(tag: str, measurement: str, empty: str) -> list[Panel]:
    return [
        totals(
            f"{title} by {tag}",
            f"In each step. {_HELD}{_NOTES[title]}",
            buckets({title: hours}, measurement, SELECTED, by=tag),
            legend=f"$tag_{tag}",
            empty=empty,
        )
        for title, hours in _HOURS.items()
    ]


def _cluster() -> list[Panel | tuple[Panel, int]]:
    availability = graph(
        "Availability and allocation",
        f"CPUs that were neither down nor drained, and those that jobs held. {_OF_CLUSTER}",
        buckets(_CPU_TIME, "slurm_accounting", _WITH_CAPACITY),
        unit="percentunit",
        values="min max",
        many=True,
        colours={"in service": "green", "allocated": "blue"},
        empty=NO_ACCOUNTING,
    )
    coverage = totals(
        "Accounting coverage",
        "The hours of each step whose accounting is stored. In the red ones, PrivateData hid jobs from the exporter. "
        "`cluster-exporter import` fills a gap.",
        buckets(_READ, "slurm_accounting", BEFORE_END),
        colours={"complete": "green", "jobs hidden": "red"},
    )
    return [(hourly(availability).axis_soft_max(1), 14), coverage]


def dashboard() -> str:
    return board(
        "usage",
        "Usage",
        "Who used the cluster, how did their jobs fare, and what is their share?",
        [
            any_of("account", "slurm_usage", "Which accounts. An account does not include those below it."),
            any_of("partition", "slurm_usage", "Which partitions. Fair share and limits do not depend on it."),
            hidden(waits.MANY),
            hidden_list(waits.PARTITIONS),
        ],
        [
            _figures(),
            finished_jobs.figures(),
            [_held_table(*owner) for owner in _OWNERS],
            *(_held_graphs(*owner) for owner in _OWNERS),
            "Jobs that ended",
            *finished_jobs.rows(),
            "The whole cluster",
            _cluster(),
            "Fair share and limits",
            *fair_share.rows(),
        ],
    )
