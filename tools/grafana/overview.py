"""Is the cluster healthy, and how full is it?"""

from tools.grafana import gpus, nodes, queue, room
from tools.grafana.board import board
from tools.grafana.influxql import WHOLE_CLUSTER, buckets, latest
from tools.grafana.panels import Column, Panel, figure, graph, listing

_PARTS = """"scope" != 'cluster'"""


def _slurm() -> Panel:
    return figure(
        "Slurm",
        "Whether Slurm answered in the last round. Silent: no exporter has reported on it lately.",
        'max("ok")',
        latest("exporter_collector", "ok", """"collector" = 'slurm'""", by="host"),
        words={0: ("down", "red"), 1: ("up", "green")},
        absent=("silent", "red"),
    )


def _in_use(title: str, what: str) -> Panel:
    return figure(
        title,
        "Held by jobs, as a share of what is usable. Nodes out of service count only for what jobs still hold there.",
        f'"{what}_used" / "{what}_usable"',
        latest("slurm_capacity", f"{what}_total {what}_used {what}_usable", WHOLE_CLUSTER),
        f'"{what}_usable" > 0',
        unit="percentunit",
    )


def _history() -> list[Panel]:
    resources = {"CPUs": "cpus", "Memory": "memory", "GPUs": "gpus"}
    states = {
        "failed": "red",
        "planned": "orange",
        "allocated": "dark-green",
        "mixed": "light-green",
        "idle": "blue",
        "asleep": "gray",
    }
    return [
        graph(
            "In use",
            "Held by jobs, as a share of what is usable. It is 0 where there is none of a kind.",
            buckets(
                {title: f'mean("{what}_used") / mean("{what}_usable")' for title, what in resources.items()},
                "slurm_capacity",
                WHOLE_CLUSTER,
            ),
            unit="percentunit",
        ).max(1),
        graph(
            "Nodes",
            "Every node is in one of these. Failed and planned are the nodes out of service.",
            buckets({state: f'mean("{state}")' for state in states}, "slurm_nodes", WHOLE_CLUSTER),
            stacked=True,
            colours=states,
        ),
        graph(
            "Jobs",
            "The backlog is the part of the pending jobs that would start now if there were capacity.",
            buckets(
                {kind: f'mean("{kind}_jobs")' for kind in ("running", "pending", "backlog")},
                "slurm_queue",
                WHOLE_CLUSTER,
            ),
        ),
    ]


def _partitions() -> list[Panel]:
    room_left: dict[str, str | Column] = {
        f"{title} {part}": f"{what}_{part}"
        for title, what in (("CPUs", "cpus"), ("GPUs", "gpus"))
        for part in ("used", "free", "unusable")
    }
    jobs = {"Running": "running_jobs", "Pending": "pending_jobs", "Backlog": "backlog_jobs"}
    jobs |= {"CPUs wanted": "backlog_cpus", "GPUs wanted": "backlog_gpus"}
    names = {"Name": "partition", "Kind": "scope"}
    return [
        listing(
            "Capacity by partition",
            "What the nodes of each partition and group have now. They may share nodes, so rows do not add up.",
            names | room_left,
            latest(
                "slurm_capacity", f"cpus_total {' '.join(map(str, room_left.values()))}", _PARTS, by="scope partition"
            ),
            order=["Name"],
        ),
        listing(
            "Jobs by partition",
            "The jobs now, and what the backlog asks for. A job that waits in two partitions counts in both.",
            names | jobs,
            latest("slurm_queue", " ".join(jobs.values()), _PARTS, by="scope partition"),
            order=["-Backlog"],
        ),
    ]


def dashboard() -> str:
    utilization = graph(
        "Utilization by partition",
        "In use / usable: GPUs where every node has some, else CPUs. This is the classic `utilization`.",
        buckets({"utilization": 'mean("value")'}, "utilization", by="partition"),
        unit="percentunit",
        legend="$tag_partition",
    ).max(1)
    return board(
        "overview",
        "Cluster overview",
        "Is the cluster healthy, and how full is it?",
        [],
        [
            [
                *(_slurm(), nodes.failed(), gpus.troubled(), room.hottest()),
                *(_in_use("CPUs in use", "cpus"), _in_use("GPUs in use", "gpus")),
                *(queue.running(WHOLE_CLUSTER), queue.backlog(WHOLE_CLUSTER)),
            ],
            _history(),
            "Partitions and groups",
            _partitions(),
            [utilization],
        ],
    )
