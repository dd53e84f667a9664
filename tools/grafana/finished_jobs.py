"""The usage dashboard's panels about jobs that have ended: outcomes, waits and efficiency."""

from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from tools.grafana.accounting import BEFORE_END, NO_ACCOUNTING, SELECTED, hourly, totals
from tools.grafana.influxql import IN_CLUSTER, subquery, union
from tools.grafana.links import Target
from tools.grafana.panels import Panel, figure, graph
from tools.grafana.tables import JOB, NONE, Column, duration, listing, number, text
from tools.grafana.time_range import buckets, in_range, outer_buckets, stored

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

_WAITS = {
    "median": 'percentile("eligible_wait", 50)',  # by rank, as in `report`
    "90th percentile": 'percentile("eligible_wait", 90)',
}
_WAITED = "From becoming eligible to starting, so without holds and dependencies."

# Adding 0 times the efficiency leaves out of both sums a job whose use is not known. Bytes times seconds can overflow
# an integer.
_WEIGHTS = {
    "cpu_used": '"cpu_time" + "cpu_efficiency" * 0',
    "cpu_held": '"cpus" * "run_time" + "cpu_efficiency" * 0',
    "memory_used": '"memory_peak" * 1.0 * "run_time" + "memory_efficiency" * 0',
    "memory_held": '"memory" * 1.0 * "run_time" + "memory_efficiency" * 0',
}
_EFFICIENCY = {"CPU": 'sum("cpu_used") / sum("cpu_held")', "memory": 'sum("memory_used") / sum("memory_held")'}
_WEIGHED = {
    "CPU": "CPU time used, divided by CPUs held times run time, so large and long jobs weigh more.",
    "memory": "Peak memory divided by memory held, each times run time. A job's mean use is lower than its peak.",
}
_UNKNOWN = "Jobs whose use Slurm did not record are left out."


def _weights(of: str = "", by: str = "") -> str:
    """Each in its own subquery, since InfluxDB 1 and 2 read all fields of one again for each sum."""
    weights = ({name: one} for name, one in _WEIGHTS.items() if name.startswith(of.lower()))
    return union(*(in_range(one, "slurm_job", SELECTED, '"run_time" > 0', by=by) for one in weights))


def _wait_figure(title: str, what: str, part: str) -> Panel:
    description = f"{part} of the jobs that ended in the time range waited no longer. {_WAITED}"
    return figure(title, description, '"wait"', in_range({"wait": _WAITS[what]}, "slurm_job", SELECTED), unit="s")


def _efficiency_figure(title: str, what: str) -> Panel:
    description = f"Of the jobs that ended in the time range. {_WEIGHED[what]} {_UNKNOWN}"
    return figure(title, description, _EFFICIENCY[what], _weights(what), unit="percentunit")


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
        _wait_figure("Median wait", "median", "Half"),
        _wait_figure("90% wait", "90th percentile", "Nine in ten"),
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


def _waits() -> list[Panel | tuple[Panel, int]]:
    waits = _WAITS | {"longest": 'max("eligible_wait")'}
    table = listing(
        "Waits by partition",
        f"Of the jobs that ended in the time range and had started. {_WAITED}",
        {"Partition": text("partition")}
        | {one.capitalize(): Column(f'"{one}"', "s", 120, decimals=1) for one in waits},
        in_range(waits, "slurm_job", SELECTED, by="partition"),
        order=["-Median"],
        empty=NO_ACCOUNTING,
    )
    history = graph(
        "Waits",
        f"Of the jobs that ended in each step. {_WAITED}",
        buckets(_WAITS, "slurm_job", SELECTED),
        unit="s",
        values="max",
        many=True,
        empty=NO_ACCOUNTING,
    )
    return [(table, 10), hourly(history)]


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
        subquery(_EFFICIENCY, _weights(by="account"), by="account"),
        order=["Account"],
        empty=NO_ACCOUNTING,
    )
    history = graph(
        "Efficiency",
        f"Of the jobs that ended in each step. {how}",
        outer_buckets(_EFFICIENCY, _weights(), BEFORE_END),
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
    return [_outcomes(), _waits(), _efficiency(), [_latest_failed()]]
