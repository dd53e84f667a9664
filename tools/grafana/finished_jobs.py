"""The usage dashboard's panels about jobs that have ended: outcomes and efficiency."""

from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from tools.grafana import waits
from tools.grafana.accounting import NO_ACCOUNTING, SELECTED, hourly, totals
from tools.grafana.influxql import IN_CLUSTER, union
from tools.grafana.links import Target
from tools.grafana.panels import Panel, figure, graph
from tools.grafana.tables import JOB, NONE, Column, duration, listing, number, text
from tools.grafana.time_range import buckets, in_range, stored

_FAILED = """"state" =~ /^(failed|timeout|out_of_memory|node_fail)$/"""
_WHAT_FAILED = "failed, ran out of time or memory, or lost a node"
_LISTED = 100
_COLOURS = {
    "completed": "green",
    "failed": "red",
    "timeout": "orange",
    "out_of_memory": "purple",
    "node_fail": "yellow",
    "cancelled": "gray",
    "preempted": "blue",
}
_COUNT = {"jobs": 'count("job_id")'}

_EFFICIENCY = {what: f'sum("{what.lower()}_used") * 1.0 / sum("{what.lower()}_held")' for what in ("CPU", "memory")}
_WEIGHED = {
    "CPU": "CPU time used, divided by CPUs held times run time, so large and long jobs weigh more.",
    "memory": "Peak memory divided by memory held, each times run time. A job's mean use is lower than its peak.",
}
_UNKNOWN = "Jobs whose use Slurm did not record are left out."


def _efficiency_figure(title: str, what: str) -> Panel:
    description = f"Of the jobs that ended in the time range. {_WEIGHED[what]} {_UNKNOWN}"
    source = in_range({what: _EFFICIENCY[what]}, "slurm_job", SELECTED)
    return figure(title, description, f'"{what}"', source, unit="percentunit")


def figures() -> list[Panel]:
    # The second part makes it 0 where jobs ended and none failed.
    failed = union(
        in_range(_COUNT, "slurm_job", SELECTED, _FAILED),
        in_range({"jobs": 'count("job_id") * 0'}, "slurm_job", SELECTED),
    )
    return [
        figure(
            "Jobs ended",
            "In the time range. Each array task is one, and so is each run of a requeued job.",
            '"jobs"',
            in_range(_COUNT, "slurm_job", SELECTED),
        ),
        figure(
            "Jobs failed",
            f"Jobs that {_WHAT_FAILED} in the time range.",
            'sum("jobs")',
            failed,
            opens=Target("usage", "Latest failed jobs", "account partition"),
        ),
        *waits.figures(),
        _efficiency_figure("CPU efficiency", "CPU"),
        _efficiency_figure("Memory efficiency", "memory"),
    ]


def _outcomes() -> list[Panel | tuple[Panel, int]]:
    table = listing(
        "Outcomes",
        "The jobs that ended in the time range, by Slurm's state.",
        {"State": text("state"), "Jobs": number("jobs", width=110)},
        in_range(_COUNT, "slurm_job", SELECTED, by="state"),
        order=["-Jobs"],
        empty=NO_ACCOUNTING,
        height=8,
    )
    query = buckets(_COUNT, "slurm_job", SELECTED, by="state")
    history = totals(
        "Jobs by outcome", "The jobs that ended in each step.", query, legend="$tag_state", colours=_COLOURS
    )
    return [(table, 10), history.height(8)]


def _efficiency() -> list[Panel | tuple[Panel, int]]:
    how = f"CPU: {_WEIGHED['CPU']} Memory: {_WEIGHED['memory']} {_UNKNOWN}"
    table = listing(
        "Efficiency by account",
        f"Of the jobs that ended in the time range. {how} For users, run `cluster-exporter report --by user`.",
        {
            "Account": text("account"),
            "CPU": Column('"CPU"', "percentunit", 110, decimals=0),
            "Memory": Column('"memory"', "percentunit", 110, decimals=0),
        },
        in_range(_EFFICIENCY, "slurm_job", SELECTED, by="account"),
        order=["Account"],
        empty=NO_ACCOUNTING,
    )
    history = graph(
        "Efficiency",
        f"Of the jobs that ended in each step. {how}",
        buckets(_EFFICIENCY, "slurm_job", SELECTED),
        unit="percentunit",
        values="min max",
        many=True,
        colours={"CPU": "blue", "memory": "purple"},
        empty=NO_ACCOUNTING,
    )
    return [(table, 10), hourly(history).axis_soft_max(1)]


def _latest_failed() -> Panel:
    panel = listing(
        "Latest failed jobs",
        f"The last {_LISTED} jobs that {_WHAT_FAILED} in the time range. Users and job names are absent with "
        "`per_user = false`, and by default under PrivateData.",
        {
            "Job": JOB,
            "Name": text("job_name"),
            "User": text("user", 135),
            "Account": text("account", 135),
            "Partition": text("partition", 130),
            "State": text("state", 130),
            "Exit code": number("exit_code", width=60),
            "Signal": number("exit_signal", width=65),
            "Run time": duration("run_time"),
        },
        stored("slurm_job"),
        *(IN_CLUSTER, SELECTED, _FAILED, "$timeFilter"),
        order=["-Ended"],
        time="Ended",
        newest=_LISTED,
        empty=NONE,
        height=9,
    )
    # A long name without spaces cannot wrap. This gives its cell a button that shows all of it.
    return panel.override_by_name("Name", [DynamicConfigValue("custom.inspect", True)])


def rows() -> list[list[Panel | tuple[Panel, int]]]:
    return [_outcomes(), waits.row(), _efficiency(), [_latest_failed()]]
