"""A series for each node, and the power of all of them."""

from collections.abc import Iterable

from exporter.collectors.slurm.node_status import STATES, node_status
from exporter.core.points import Field, Measurement, Metrics, Point
from exporter.sources.slurm.snapshot import Node

MIB = 2**20

NODE = Measurement(
    "slurm_node",
    "Each node, as Slurm sees it. `per_node = false` leaves it out.",
    tags={"node": "The node's name in Slurm."},
    fields={
        "state": Field(str, f"The first match among {', '.join(f'`{state}`' for state in STATES)}."),
        "flags": Field(str, "Slurm's state flags, such as `DRAIN+RESERVED`, if it has any."),
        "in_service": Field(int, "0 if it is down or unavailable, else 1."),
        "failed": Field(int, "1 if it is out of service because of a fault, else 0."),
        "partitions": Field(str, "The node's partitions, separated by commas."),
        "cpus_total": Field(int, "CPUs."),
        "cpus_used": Field(int, "CPUs that jobs hold."),
        "memory_total": Field(int, "Configured memory.", "bytes"),
        "memory_used": Field(int, "Memory that jobs hold, whether or not they use it.", "bytes"),
        "memory_os_free": Field(int, "Free memory according to the kernel, while the node responds.", "bytes"),
        "gpus_total": Field(int, "GPUs and MIG instances, if it has any."),
        "gpus_used": Field(int, "GPUs that jobs hold whole, or through shards or MPS."),
        "load": Field(float, "The load average, while the node responds."),
        "power": Field(float, "Power draw, if Slurm has an energy plugin.", "W"),
        "reason": Field(str, "The first line of the reason why the node is down or drained."),
        "reason_user": Field(str, "Who set the reason. With PrivateData, only with `per_user = true`."),
        "reason_time": Field(int, "When the reason was set.", "epoch s"),
    },
    metrics=Metrics(labels=("partitions",)),
)
POWER = Measurement(
    "slurm_power",
    "The sum of `power` in `slurm_node`, also with `per_node = false`. It is absent if no node has a figure.",
    tags={},
    fields={"power": NODE.fields["power"]},
)


def _reports(node: Node) -> bool:
    """Slurm keeps the last values of an unresponsive node."""
    return not (node.base_down or node.asleep or "NOT_RESPONDING" in node.flags)


def power_points(time: float, nodes: Iterable[Node]) -> list[Point]:
    watts = [node.watts for node in nodes if node.watts is not None and _reports(node)]
    return [POWER.point(time, power=sum(watts))] if watts else []


def node_point(time: float, node: Node, *, user_names: bool) -> Point:
    state, in_service, failed = node_status(node)
    reports = _reports(node)
    os_free = node.memory_os_free if reports else None
    gpus = node.gpus
    return NODE.point(
        time,
        node.name,
        state=state,
        flags="+".join(sorted(node.flags)) or None,
        in_service=in_service,
        failed=failed,
        partitions=",".join(node.partitions),
        cpus_total=node.cpus,
        cpus_used=node.cpus_used,
        memory_total=node.memory * MIB,
        memory_used=node.memory_used * MIB,
        memory_os_free=os_free and os_free * MIB,
        gpus_total=gpus.total or None,
        gpus_used=gpus.used if gpus.total and gpus.use_known else None,
        # Newer releases report a missing load as 0.
        load=node.load if reports and (node.load or os_free is not None) else None,
        power=node.watts if reports else None,
        reason=node.reason,
        reason_user=node.reason_user if user_names else None,
        reason_time=node.reason_time,
    )
