"""The job dashboard's panels about CPUs and memory on each node."""

from tools.grafana.influxql import each
from tools.grafana.job_search import FROM_ITS_START, STEPS, of_job, steps_of_job
from tools.grafana.panels import Panel, figure, graph
from tools.grafana.tables import Column, listing, name, number, share

_UNREAD = "no readings of this job: they need [job_usage] on its nodes"
_PRESSURES = {"CPU pressure": "cpu_pressure", "Memory pressure": "memory_pressure", "I/O pressure": "io_pressure"}


def figures() -> list[Panel]:
    # A point is left out of both sums if it lacks one of the fields, as a job's first does.
    both = '"cpus_used" >= 0 AND "cpus" >= 0'
    return [
        figure(
            "CPU efficiency",
            "The share of its CPUs that were busy, on all its nodes in the time range.",
            '"cpus_used" / "cpus"',
            of_job(each("sum", "cpus_used cpus"), "job_usage", both),
            FROM_ITS_START,
            unit="percentunit",
        ),
        figure(
            "Peak memory",
            "The most that it has used on one node, as of its readings in the time range. The page cache is left out.",
            '"memory_peak"',
            of_job(each("max", "memory_peak"), "job_usage"),
            FROM_ITS_START,
            unit="bytes",
        ).decimals(1),
    ]


def table() -> Panel:
    use = each("mean", " ".join(["cpus_used", "cpus", *_PRESSURES.values()]))
    return listing(
        "Nodes",
        "The job on each of its nodes in the time range, the least busy first. Pressure is the share of the time in "
        "which some task waited for that resource, and needs cgroup v2.",
        {
            "Node": name("node", "node"),
            "CPU efficiency": share("cpus_used", "cpus", 180),
            "CPUs used": Column('"cpus_used"', decimals=1),
            "CPUs held": number("cpus"),
            "Peak memory": number("memory_peak", "bytes"),
            "Memory limit": number("memory_limit", "bytes"),
            "OOM kills": number("oom_kills", levels={None: "text", 1: "red"}),
            **{title: Column(f'"{field}"', "percent", decimals=0) for title, field in _PRESSURES.items()},
        },
        of_job(use | each("max", "memory_peak memory_limit oom_kills"), "job_usage", by="node"),
        FROM_ITS_START,
        order=["CPU efficiency"],
        empty=_UNREAD,
        height=6,
    )


def _of_nodes(title: str, description: str, expression: str, unit: str) -> Panel:
    query = steps_of_job({title: expression}, "job_usage", by="node")
    panel = graph(title, description, query, unit=unit, legend="$tag_node", many=True, empty=_UNREAD)
    return panel.height(7).max_data_points(STEPS)


def graphs() -> list[Panel]:
    return [
        _of_nodes("CPUs used", "The mean number of busy CPUs on each node.", 'mean("cpus_used")', "short"),
        _of_nodes("Memory used", "The most in use on each node, without the page cache.", 'max("memory")', "bytes"),
    ]
