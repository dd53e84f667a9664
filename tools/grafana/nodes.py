"""Which nodes are out of service, and why?"""

from tools.grafana import node
from tools.grafana.board import board, one_of
from tools.grafana.influxql import WHOLE_CLUSTER, latest
from tools.grafana.links import Target
from tools.grafana.panels import ANY_IS_BAD, PLAIN, Levels, Panel, figure, graph
from tools.grafana.tables import NONE, Column, listing, moment, name, number, state, text
from tools.grafana.time_range import buckets

OUT_OF_SERVICE = Target("nodes", "Out of service")
_STATES = {
    "failed": "red",
    "planned": "orange",
    "allocated": "dark-green",
    "mixed": "light-green",
    "idle": "blue",
    "asleep": "gray",
}
_OUT = {
    "down": "red",
    "failing": "dark-red",
    "not_responding": "purple",
    "unknown": "gray",
    "drained": "orange",
    "draining": "yellow",
    "rebooting": "light-blue",
    "maintenance": "dark-blue",
}
_PER_NODE = "Empty with `per_node = false`."


def _count(title: str, description: str, fields: str, levels: Levels = PLAIN, opens: Target | None = None) -> Panel:
    added = " + ".join(f'"{field}"' for field in fields.split())
    return figure(title, description, added, latest("slurm_nodes", fields, WHOLE_CLUSTER), levels=levels, opens=opens)


def failed(opens: Target) -> Panel:
    description = "Out of service by a fault. Planned drains do not count."
    return _count("Nodes failed", description, "failed", ANY_IS_BAD, opens)


def _stack(title: str, description: str, colours: dict[str, str]) -> Panel:
    titles = {field: field.replace("_", " ") for field in colours}
    return graph(
        title,
        description,
        buckets({titles[field]: f'mean("{field}")' for field in colours}, "slurm_nodes", WHOLE_CLUSTER),
        stacked=True,
        many=True,
        colours={titles[field]: colour for field, colour in colours.items()},
    )


def by_state() -> Panel:
    return _stack("Nodes", "Every node is in one of these. Failed and planned are the nodes out of service.", _STATES)


def _out_of_service() -> Panel:
    return listing(
        "Out of service",
        f"Each node that takes no jobs now, failed ones first. {_PER_NODE}",
        {
            "Node": name("node", "node"),
            "Cause": state("failed", {0: ("planned", "orange"), 1: ("failed", "red")}, 90),
            "State": text("state", 130),
            "Reason": text("reason"),
            "By": name("reason_user"),
            "Since": moment("reason_time"),
            "CPUs held": number("cpus_used", width=70),
            "Partitions": text("partitions", 160),
        },
        latest("slurm_node", "in_service failed state reason reason_user reason_time cpus_used partitions", by="node"),
        '"in_service" = 0',
        order=["-Cause", "-Since"],
        empty=NONE,
        height=8,
    )


def _capacity() -> list[Panel | tuple[Panel, int]]:
    counts: dict[str, str | Column] = {field.capitalize(): field for field in _STATES}
    counts["Failed"] = number("failed", levels={None: "text", 1: "red"})
    partitions = listing(
        "Nodes by partition",
        "The nodes of each partition and group now. They may share nodes, so rows do not add up.",
        {"Name": text("partition", 140), **counts},
        latest("slurm_nodes", " ".join(_STATES), """"scope" != 'cluster'""", by="scope partition"),
        order=["Name"],
        height=9,
    )
    power = graph(
        "Power of all nodes",
        "The sum over the nodes for which Slurm measures it.",
        buckets({"nodes": 'mean("power")'}, "slurm_power"),
        unit="watt",
        empty=node.NO_POWER,
    )
    return [(partitions, 14), power]


def _others() -> list[Panel | tuple[Panel, int]]:
    overloaded = listing(
        "Overloaded",
        f"Nodes whose load is more than 2 above one and a half times the CPUs that jobs hold. {_PER_NODE}",
        {"Node": name("node", "node"), "Load": "load", "CPUs held": "cpus_used", "CPUs": "cpus_total"},
        latest("slurm_node", "cpus_used cpus_total load", by="node"),
        '"load" > "cpus_used" * 1.5 + 2',
        order=["-Load"],
        empty=NONE,
        height=6,
    )
    reservations = listing(
        "Reservations",
        "Present and future reservations.",
        {
            "Name": text("reservation"),
            "Kind": state("maintenance", {0: ("for jobs", "text"), 1: ("maintenance", "orange")}, 110),
            "Nodes": number("nodes", width=75),
            "Start": moment("start_time"),
            "End": moment("end_time"),
        },
        latest("slurm_reservation", "nodes maintenance start_time end_time", by="reservation"),
        order=["Start"],
        empty=NONE,
        height=6,
    )
    return [overloaded, (reservations, 14)]


def dashboard() -> str:
    return board(
        "nodes",
        "Nodes",
        "Which nodes are out of service, and why?",
        [one_of("node", "slurm_node", "For the graphs of one node.")],
        [
            [
                failed(OUT_OF_SERVICE),
                _count("Out by plan", "Drained by a person, rebooting or in maintenance.", "planned"),
                _count("Working", "In service, with jobs.", "allocated mixed"),
                _count("Idle", "In service and awake, without jobs.", "idle"),
                _count("Asleep", "Powered down to save energy, or on their way down or up.", "asleep"),
                _count("All nodes", "The sum of the five.", "total"),
            ],
            [_out_of_service()],
            [by_state(), _stack("Out of service, by state", "Slurm's states, whether by a fault or by plan.", _OUT)],
            _capacity(),
            _others(),
            "Node $node",
            node.graphs(),
        ],
    )
