"""What is one node doing?"""

from grafana_foundation_sdk.builders import stat

from tools.grafana.board import board, one_of
from tools.grafana.influxql import chosen, latest
from tools.grafana.links import Target
from tools.grafana.panels import Panel, figure, graph
from tools.grafana.tables import Column, listing, moment, text
from tools.grafana.time_range import buckets

_SERVICE = {-1: ("failed", "red"), 0: ("planned", "orange"), 1: ("in service", "green")}
NO_POWER = "no data: Slurm needs an energy plugin"


def _history(**columns: str) -> str:
    return buckets({name.replace("_", " "): one for name, one in columns.items()}, "slurm_node", chosen("node"))


def graphs() -> list[Panel]:
    return [
        graph(
            "CPUs",
            "What jobs hold, and the load that they make.",
            _history(total='mean("cpus_total")', held='mean("cpus_used")', load='mean("load")'),
            colours={"total": "gray", "held": "blue", "load": "green"},
        ).fill_opacity(0),
        graph(
            "Memory",
            "What jobs hold, touched or not, and what the kernel calls free.",
            _history(total='mean("memory_total")', held='mean("memory_used")', free='mean("memory_os_free")'),
            unit="bytes",
            colours={"total": "gray", "held": "blue", "free": "green"},
        ).fill_opacity(0),
        graph(
            "Availability",
            "The share of the rounds in which it was in service, and in which it was out by a fault or by plan.",
            _history(
                in_service='mean("in_service")',
                planned='1 - mean("in_service") - mean("failed")',
                failed='mean("failed")',
            ),
            unit="percentunit",
            values="mean",
            stacked=True,
            colours={"in service": "green", "planned": "orange", "failed": "red"},
        ).max(1),
    ]


def _now(title: str, description: str, field: str, unit: str) -> stat.Panel:
    source = latest("slurm_node", f"in_service {field}", chosen("node"))
    return figure(title, description, f'"{field}"', source, unit=unit)


def dashboard() -> str:
    gpus = figure(
        "GPUs held",
        "By jobs now. A click opens the node's cards.",
        '"gpus_used"',
        latest("slurm_node", "in_service gpus_used", chosen("node")),
        '"gpus_used" >= 0',  # a CPU node has no row then, and so no link
        absent=("-", "gray"),
        opens=Target("gpu-node", carries="node"),
    )
    status = listing(
        "State",
        "The node as Slurm has it now.",
        {
            "Service": Column('"in_service" - "failed"', width=100, words=_SERVICE),
            "State": text("state", 130),
            "Partitions": text("partitions", 200),
            "Reason": text("reason"),
            "By": text("reason_user", 160),
            "Since": moment("reason_time"),
        },
        latest("slurm_node", "in_service failed state partitions reason reason_user reason_time", chosen("node")),
        order=[],
        height=4,
    )
    power = graph("Power", "As Slurm measures it.", _history(draw='mean("power")'), unit="watt", empty=NO_POWER)
    return board(
        "node",
        "Node",
        "What is one node doing?",
        [one_of("node", "slurm_node", "The node to show.")],
        [
            [
                _now("CPUs held", "By jobs now.", "cpus_used", "locale"),
                _now("Load", "The load average, while the node responds.", "load", "locale").decimals(1),
                _now("Memory held", "By jobs now, touched or not.", "memory_used", "bytes"),
                gpus,
            ],
            [status],
            graphs(),
            [power.height(7)],
        ],
    )
