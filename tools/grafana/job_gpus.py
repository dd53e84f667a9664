"""The job dashboard's panels about GPUs. Means and peaks count a GPU once, even if two views report it."""

from grafana_foundation_sdk.builders import timeseries

from tools.grafana import activity, stalls
from tools.grafana.influxql import each
from tools.grafana.job_search import FROM_ITS_START, STEPS, of_job, steps_of_job
from tools.grafana.links import Target
from tools.grafana.panels import ANY_IS_ODD, Panel, figure, graph
from tools.grafana.tables import Column, listing, moment, name, number, text

_UNREAD = "no GPU readings of this job"
_ABSENT = ("-", "gray")  # most jobs have no GPU
_IDLE = "Idle is the share of the readings at which a GPU had been unused for `idle_after` or longer."
# Adding 0 times another field leaves out a value that is 0 only because the readings cannot show it.
_PER_GPU = {
    "idle": 'sum("idle") / count("utilization") + mean("utilization") * 0',
    "stalled_for": 'max("stalled_for") + max("stalled_seconds") * 0',
    **each("mean", "utilization sm_activity tensor_activity power_draw"),
    **each("max", "memory_used waiting_since"),
}


def _per_gpu(*fields: str) -> str:
    return of_job({field: _PER_GPU[field] for field in fields}, "gpu_job", by="node idx")


def figures() -> list[Panel]:
    return [
        figure(
            "GPUs read",
            "The GPUs and MIG instances that the job was seen to hold in the time range.",
            'count("job_start")',
            of_job(each("last", "job_start"), "gpu_job", by="node idx"),
            FROM_ITS_START,
            absent=_ABSENT,
        ),
        figure(
            "GPU utilization",
            "The mean of its GPUs in the time range.",
            'mean("utilization")',
            _per_gpu("utilization"),
            FROM_ITS_START,
            unit="percent",
            absent=_ABSENT,
        ),
        figure(
            "GPU idle share",
            f"The mean of its GPUs in the time range. {_IDLE}",
            'mean("idle")',
            _per_gpu("idle"),
            FROM_ITS_START,
            unit="percentunit",
            absent=_ABSENT,
        ),
        figure(
            "Suspected stall",
            f"The longest in the time range. {stalls.MEANING} {stalls.LIMIT}",
            'max("stalled_for")',
            _per_gpu("stalled_for"),
            FROM_ITS_START,
            unit="s",
            levels=ANY_IS_ODD,
            words={0: ("none seen", "text")},
            absent=_ABSENT,
            opens=Target("job", "GPUs", carries="job"),
        ),
    ]


def table() -> Panel:
    return listing(
        "GPUs",
        f"Each GPU of the job in the time range, the least busy first. IDX is Slurm's index. {_IDLE} "
        "Last wait is when a GPU of a job on several nodes last began to do no work for `stalled_after` or longer.",
        {
            "Node": name("node", "gpu-node"),
            "IDX": text("idx", 75),
            "Utilization": Column('"utilization" / 100', "percentunit", 180, decimals=0, bar=True),
            "Idle": Column('"idle"', "percentunit", levels={None: "text", 0.5: "orange"}, decimals=0),
            **activity.COLUMNS,
            "Peak memory": number("memory_used", "bytes"),
            "Mean power": Column('"power_draw"', "watt", decimals=0),
            "Suspected stall": stalls.LENGTH,
            "Last wait": moment("waiting_since"),
        },
        _per_gpu(*_PER_GPU),
        FROM_ITS_START,
        order=["Utilization"],
        empty=_UNREAD,
        height=8,
    )


def _of_gpus(title: str, description: str, expression: str, unit: str, empty: str = _UNREAD) -> timeseries.Panel:
    query = steps_of_job({title: expression}, "gpu_job", by="node idx")
    panel = graph(title, description, query, unit=unit, legend="$tag_node:$tag_idx", many=True, empty=empty)
    return (panel.max(100) if unit == "percent" else panel).height(7).max_data_points(STEPS)


def graphs() -> list[list[Panel]]:
    traffic = "The share of time with memory traffic. A stalled GPU has almost none, at full utilization."
    return [
        [
            _of_gpus("Utilization", "The share of time with a kernel running.", 'mean("utilization")', "percent"),
            _of_gpus("GPU memory", "The most in use.", 'max("memory_used")', "bytes"),
        ],
        [
            _of_gpus("Power", "The mean draw.", 'mean("power_draw")', "watt"),
            _of_gpus("Memory traffic", traffic, 'mean("memory_utilization")', "percent"),
        ],
        [_of_gpus(*one, "percent", activity.UNREAD) for one in activity.GRAPHS],
    ]
