"""The job dashboard's panels about what accounting has recorded."""

from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from tools.grafana.job_search import ITS_RECORDS
from tools.grafana.links import Target
from tools.grafana.panels import Panel
from tools.grafana.tables import JOB, Column, duration, listing, moment, number, text
from tools.grafana.time_range import stored

_LISTED = 100
_WHICH = (
    "Each run that ended in the time range or in the 23 hours after it. The id of an array or a heterogeneous job "
    f"lists its last {_LISTED} tasks or components: click on one to see its readings."
)
_HOW_TO_START = (
    "No record: it needs [accounting], and appears when a job ends. "
    "Type a job id above, such as 7 or 7_3, and choose a time range in which it ran."
)


def _runs(title: str, description: str, columns: dict[str, Column], empty: str) -> Panel:
    return listing(
        title,
        f"{_WHICH} {description}",
        {"Job": JOB, **columns},
        stored("slurm_job"),
        *ITS_RECORDS,
        order=["-Ended"],
        time="Ended",
        newest=_LISTED,
        empty=empty,
        height=5,
    )


def outcome() -> Panel:
    columns = {
        "Name": text("job_name"),
        "User": text("user", 135),
        "Account": text("account", 135),
        "Partition": text("partition", 130),
        "State": text("state", 130),
        "Exit code": number("exit_code", width=60),
        "Signal": number("exit_signal", width=65),
        "Started": moment("start"),
    }
    panel = _runs("Record", "A click on a start sets the time range to that run.", columns, _HOW_TO_START)
    run = "var-job=${__data.fields.Job:percentencode}", "from=${__value.raw}", "to=${__data.fields.Ended.numeric}"
    zoom = {"title": "Zoom to this run", "url": Target("job").url(*run, same_range=False)}
    panel.override_by_name("Started", [DynamicConfigValue("links", [zoom])])
    # A long name without spaces cannot wrap. This gives its cell a button that shows all of it.
    return panel.override_by_name("Name", [DynamicConfigValue("custom.inspect", True)])


def resources() -> Panel:
    columns = {
        "Nodes": text("node_list"),
        "Wait": duration("wait"),
        "Run time": duration("run_time"),
        "Time limit": duration("time_limit"),
        "CPUs": number("cpus", width=65),
        "CPU efficiency": Column('"cpu_efficiency"', "percent", 90, decimals=0),
        "Memory": number("memory", "bytes", 90),
        "Peak memory": number("memory_peak", "bytes", 90),
        "GPUs": number("gpus", width=65),
    }
    description = "What it held on all its nodes, and what Slurm says that it used. The wait starts at its submission."
    return _runs("Resources", description, columns, "no record of this job")
