"""Is the cluster healthy, and how full is it?"""

from tools.grafana import gpus, health, nodes, queue, room
from tools.grafana.board import board
from tools.grafana.influxql import WHOLE_CLUSTER, latest
from tools.grafana.links import Target
from tools.grafana.panels import Panel, Words, figure, graph
from tools.grafana.tables import Column, listing, share, state, text
from tools.grafana.time_range import buckets

_PARTS = """"scope" != 'cluster'"""


def _slurm() -> Panel:
    return figure(
        "Slurm",
        "Whether Slurm answered in the last round. Silent: no exporter has reported on it lately.",
        'max("ok")',
        latest("exporter_collector", "ok", """"collector" = 'slurm'""", by="host"),
        words={0: ("down", "red"), 1: ("up", "green")},
        absent=("silent", "red"),
        opens=Target("health"),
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


def _use() -> Panel:
    resources = {"CPUs": "cpus", "GPUs": "gpus", "Memory": "memory"}
    return graph(
        "In use",
        "Held by jobs, as a share of what is usable. It is 0 where there is none of a kind.",
        buckets(
            {title: f'mean("{what}_used") / mean("{what}_usable")' for title, what in resources.items()},
            "slurm_capacity",
            WHOLE_CLUSTER,
        ),
        unit="percentunit",
        many=True,
        colours={"CPUs": "blue", "GPUs": "green", "Memory": "purple"},
    ).max(1)


def _jobs() -> Panel:
    kinds = {"running": "green", "pending": "yellow", "backlog": "blue"}
    return graph(
        "Jobs",
        "The backlog is the part of the pending jobs that would start now if there were capacity.",
        buckets({kind: f'mean("{kind}_jobs")' for kind in kinds}, "slurm_queue", WHOLE_CLUSTER),
        many=True,
        colours=kinds,
    )


def _utilization() -> Panel:
    return (
        graph(
            "Utilization by partition",
            "In use / usable: GPUs where every node has some, else CPUs. This is the classic `utilization`.",
            buckets({"utilization": 'mean("value")'}, "utilization", by="partition"),
            unit="percentunit",
            legend="$tag_partition",
            many=True,
        )
        .max(1)
        .max_data_points(100)
    )


def _partitions() -> list[Panel | tuple[Panel, int]]:
    room_left: dict[str, str | Column] = {"Name": text("partition", 140)}
    for title, what in (("CPUs", "cpus"), ("GPUs", "gpus")):
        room_left |= {f"{title} in use": share(f"{what}_used", f"{what}_usable", 130)}
        room_left |= {f"{title} {part}": f"{what}_{part}" for part in ("free", "unusable")}
    parts = " ".join(f"{what}_{part}" for what in ("cpus", "gpus") for part in ("used", "usable", "free", "unusable"))
    states: Words = {"up": ("up", "green")} | {closed: (closed, "orange") for closed in ("down", "drain", "inactive")}
    return [
        (
            listing(
                "Capacity by partition",
                "What the nodes of each partition and group have now. They may share nodes, so rows do not add up.",
                room_left,
                latest("slurm_capacity", f"cpus_total {parts}", _PARTS, by="scope partition"),
                order=["Name"],
            ),
            16,
        ),
        listing(
            "Partition states",
            "Each partition's own state in Slurm. Only one that is up both takes jobs and starts them.",
            {"Partition": text("partition"), "State": state("state", states, 100)},
            latest("slurm_partition", "state", by="partition"),
            order=["State", "Partition"],
        ),
    ]


def _demand() -> list[Panel]:
    jobs = {"Running": "running_jobs", "Pending": "pending_jobs", "Backlog": "backlog_jobs"}
    jobs |= {"CPUs wanted": "backlog_cpus", "GPUs wanted": "backlog_gpus"}
    return [
        listing(
            "Jobs by partition",
            "The jobs now, and what the backlog asks for. A job that waits in two partitions counts in both.",
            {"Name": text("partition", 140), **jobs},
            latest("slurm_queue", " ".join(jobs.values()), _PARTS, by="scope partition"),
            order=["-Backlog", "Name"],
        ),
        gpus.by_type(),
    ]


def dashboard() -> str:
    return board(
        "overview",
        "Cluster overview",
        "Is the cluster healthy, and how full is it?",
        [],
        [
            [
                _slurm(),
                nodes.failed(Target("nodes")),
                gpus.troubled(Target("gpus")),
                gpus.idle(Target("gpus")),
                room.hottest(Target("room")),
                health.silent(Target("health")),
            ],
            [
                _in_use("CPUs in use", "cpus"),
                _in_use("GPUs in use", "gpus"),
                _in_use("Memory in use", "memory"),
                queue.running(WHOLE_CLUSTER),
                queue.backlog(WHOLE_CLUSTER),
                queue.wait("Median wait", "waiting_median", WHOLE_CLUSTER),
            ],
            [_use().height(8), nodes.by_state().height(8)],
            [_jobs().height(8), _utilization().height(8)],
            "Partitions and groups",
            _partitions(),
            _demand(),
        ],
    )
