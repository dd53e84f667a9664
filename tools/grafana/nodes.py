"""Which nodes are out of service, and why?"""

from tools.grafana.board import board, one_of
from tools.grafana.influxql import WHOLE_CLUSTER, buckets, chosen, latest
from tools.grafana.panels import ANY_IS_BAD, PLAIN, Column, Levels, Panel, figure, graph, listing, moment

_NODE = Column('"node"', opens=("nodes", "node"))
_OUT = ("down", "failing", "draining", "drained", "rebooting", "maintenance", "not_responding", "unknown")
_PER_NODE = "Empty with `per_node = false`."


def _count(title: str, description: str, fields: str, levels: Levels = PLAIN) -> Panel:
    total = " + ".join(f'"{field}"' for field in fields.split())
    return figure(title, description, total, latest("slurm_nodes", fields, WHOLE_CLUSTER), levels=levels)


def failed() -> Panel:
    return _count("Nodes failed", "Out of service by a fault. Planned drains do not count.", "failed", ANY_IS_BAD)


def _out_of_service() -> Panel:
    return listing(
        "Out of service",
        f"Each node that takes no jobs now, failed ones first. {_PER_NODE}",
        {
            "Node": _NODE,
            "Cause": Column('"failed"', words={0: ("planned", "orange"), 1: ("failed", "red")}),
            "State": "state",
            "Reason": "reason",
            "By": "reason_user",
            "Since": moment("reason_time"),
            "CPUs still used": "cpus_used",
            "Partitions": "partitions",
        },
        latest("slurm_node", "in_service failed state reason reason_user reason_time cpus_used partitions", by="node"),
        '"in_service" = 0',
        order=["-Cause", "-Since"],
        empty="none reported",
    ).height(10)


def _causes() -> list[Panel]:
    return [
        graph(
            "Out of service, by state",
            "Slurm's states, whether by a fault or by plan.",
            buckets({state.replace("_", " "): f'mean("{state}")' for state in _OUT}, "slurm_nodes", WHOLE_CLUSTER),
            stacked=True,
        ),
        listing(
            "Overloaded",
            f"Nodes whose load is more than 2 above one and a half times the CPUs that jobs hold. {_PER_NODE}",
            {"Node": _NODE, "Load": "load", "CPUs used": "cpus_used", "CPUs": "cpus_total"},
            latest("slurm_node", "cpus_used cpus_total load", by="node"),
            '"load" > "cpus_used" * 1.5 + 2',
            order=["-Load"],
            empty="none reported",
        ),
        listing(
            "Reservations",
            "Present and future reservations.",
            {
                "Name": "reservation",
                "Kind": Column('"maintenance"', words={0: ("for jobs", "text"), 1: ("maintenance", "orange")}),
                "Nodes": "nodes",
                "Start": moment("start_time"),
                "End": moment("end_time"),
            },
            latest("slurm_reservation", "nodes maintenance start_time end_time", by="reservation"),
            order=["Start"],
            empty="none reported",
        ),
    ]


def _one_node() -> list[Panel]:
    def of_node(**columns: str) -> str:
        return buckets({name.replace("_", " "): one for name, one in columns.items()}, "slurm_node", chosen("node"))

    return [
        graph(
            "CPUs",
            "What jobs hold, and the load that they make.",
            of_node(total='mean("cpus_total")', held='mean("cpus_used")', load='mean("load")'),
        ),
        graph(
            "Memory",
            "What jobs hold, touched or not, and what the kernel calls free.",
            of_node(total='mean("memory_total")', held='mean("memory_used")', free='mean("memory_os_free")'),
            unit="bytes",
        ),
        graph(
            "Availability",
            "The share of the rounds in which it was out of service.",
            of_node(failed='mean("failed")', planned='1 - mean("in_service") - mean("failed")'),
            unit="percentunit",
            stacked=True,
            colours={"failed": "red", "planned": "orange"},
        ).max(1),
    ]


def dashboard() -> str:
    return board(
        "nodes",
        "Nodes",
        "Which nodes are out of service, and why?",
        [one_of("node", "slurm_node", "For the graphs of one node.")],
        [
            [
                failed(),
                _count("Out by plan", "Drained by a person, rebooting or in maintenance.", "planned"),
                _count("Working", "In service, with jobs.", "allocated mixed"),
                _count("Idle", "In service and awake, without jobs.", "idle"),
                _count("Asleep", "Powered down to save energy, or on their way down or up.", "asleep"),
                _count("All nodes", "The sum of the five.", "total"),
            ],
            [_out_of_service()],
            _causes(),
            "Node $node",
            _one_node(),
        ],
    )
