"""What each scope's nodes have, and how much of it is in use."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from exporter.collectors.slurm.node_status import STATES, node_status
from exporter.collectors.slurm.nodes import MIB
from exporter.collectors.slurm.scopes import TAGS, Scope, Scopes
from exporter.core.points import Field, Measurement, Metrics, Point
from exporter.sources.slurm.snapshot import GpuType, Node, Partition


def _parts(prefix: str, what: str, unit: str = "") -> dict[str, Field]:
    return {
        f"{prefix}_total": Field(int, f"{what} in total: used + free + unusable.", unit),
        f"{prefix}_usable": Field(int, f"{what}: used + free.", unit),
        f"{prefix}_used": Field(int, f"{what} held by jobs of any partition, including on draining nodes.", unit),
        f"{prefix}_free": Field(int, f"{what} not held, on nodes that are in service or asleep.", unit),
        f"{prefix}_unusable": Field(int, f"{what} not held, but out of service, set aside or blocked.", unit),
    }


_GPU_FIELDS = _parts("gpus", "GPUs and MIG instances") | _parts("shards", "GPU shards (if any)")

CAPACITY = Measurement(
    "slurm_capacity",
    "The resources of the nodes. What a partition's own jobs hold is in `slurm_queue`.",
    tags=TAGS,
    fields=_parts("cpus", "CPUs") | _parts("memory", "Memory", "bytes") | _GPU_FIELDS,
)
GPU_TYPE = Measurement(
    "slurm_gpu_type",
    "The GPUs of `slurm_capacity`, by type. One with a shard or an MPS share in use counts as used.",
    tags=TAGS | {"gpu_type": "The GRES type, or `(none)`."},
    fields=_GPU_FIELDS | {"mig": Field(int, "1 if the type is a MIG profile, else 0.")},
)
NODES = Measurement(
    "slurm_nodes",
    "Nodes by state. A node counts under the first state that matches, and the states sum to `total`.",
    tags=TAGS,
    fields={
        **{state: Field(int, f"Nodes {meaning}.") for state, (_, meaning) in STATES.items()},
        "total": Field(int, "All nodes."),
        "failed": Field(
            int,
            "Nodes out of service because of a fault: down, failing or not responding with no drain, reboot or "
            "maintenance planned; or drained by Slurm itself or by NHC.",
        ),
        "planned": Field(int, "The other nodes out of service: drained by a person, rebooting or in maintenance."),
    },
    metrics=Metrics(states=tuple(STATES)),
)
PARTITION = Measurement(
    "slurm_partition",
    "Each partition's own state.",
    tags={"partition": "The partition."},
    fields={
        "state": Field(str, "`up`, `down`, `drain` or `inactive`."),
        "up": Field(int, "1 if it takes jobs and starts them, else 0."),
    },
)


@dataclass
class Pool:
    total: int = 0
    used: int = 0
    free: int = 0
    use_known: bool = True
    offer_known: bool = True

    def add(self, nodes: int, total: int, offered: int | None, used: int) -> None:
        """Add `nodes` identical nodes, each of which makes `offered` of its `total` available to jobs."""
        self.offer_known &= offered is not None
        used = min(used, total)  # suspended and oversubscribed jobs can hold more than there is
        self.total += nodes * total
        self.used += nodes * used
        self.free += nodes * max(min(offered or 0, total) - used, 0)

    @property
    def usable(self) -> int:
        return self.used + self.free

    def fields(self, prefix: str, scale: int = 1) -> dict[str, int]:
        parts = {"total": self.total}
        if self.use_known:
            parts |= {"usable": self.usable, "used": self.used, "free": self.free, "unusable": self.total - self.usable}
        if not self.offer_known:
            parts = {"total": self.total, "used": self.used}
        return {f"{prefix}_{name}": amount * scale for name, amount in parts.items()}


@dataclass
class GpuPool:
    gpus: Pool = field(default_factory=Pool)
    shards: Pool = field(default_factory=Pool)
    mig: bool = False

    def add(self, nodes: int, kind: GpuType, in_service: bool, use_known: bool) -> None:
        self.gpus.add(nodes, kind.total, kind.total * in_service, kind.used)
        self.shards.add(nodes, kind.shards, (kind.shards - kind.shards_blocked) * in_service, kind.shards_used or 0)
        self.gpus.use_known &= use_known
        self.shards.use_known &= not kind.shards or (use_known and kind.shards_used is not None)
        self.mig = kind.mig

    def fields(self) -> dict[str, int]:
        return self.gpus.fields("gpus") | (self.shards.fields("shards") if self.shards.total else {})


@dataclass
class Capacity:
    states: Counter[str] = field(default_factory=Counter)
    failed: int = 0
    planned: int = 0
    without_gpus: int = 0
    cpus: Pool = field(default_factory=Pool)
    memory: Pool = field(default_factory=Pool)
    all_gpus: GpuPool = field(default_factory=GpuPool)
    by_type: defaultdict[str, GpuPool] = field(default_factory=lambda: defaultdict(GpuPool))


def capacities(nodes: Sequence[Node], scopes: Scopes) -> dict[Scope, Capacity]:
    identical = Counter(
        (
            node.partitions,
            node_status(node),
            (node.cpus, node.cpus_effective, node.cpus_used),
            (node.memory, node.memory_effective, node.memory_used),
            node.gpus,
        )
        for node in nodes
    )
    found = {scope: Capacity() for scope in scopes}
    for (partitions, (state, in_service, failed), cpus, memory, gpus), count in identical.items():
        for scope in scopes.containing(partitions):
            capacity = found[scope]
            capacity.states[state] += count
            capacity.failed += count * failed
            capacity.planned += count * (not in_service and not failed)
            capacity.without_gpus += count * (not gpus.total)
            for pool, (total, effective, used) in ((capacity.cpus, cpus), (capacity.memory, memory)):
                pool.add(count, total, effective if in_service else 0, used)
            for kind in gpus.types:
                capacity.all_gpus.add(count, kind, in_service, gpus.use_known)
                capacity.by_type[kind.name].add(count, kind, in_service, gpus.use_known)
    return found


def capacity_points(time: float, found: Mapping[Scope, Capacity]) -> Iterator[Point]:
    for scope, capacity in found.items():
        fields = capacity.cpus.fields("cpus") | capacity.memory.fields("memory", MIB) | capacity.all_gpus.fields()
        yield CAPACITY.point(time, *scope, **fields)
        states = {state: capacity.states[state] for state in STATES}
        total = capacity.states.total()
        yield NODES.point(time, *scope, **states, total=total, failed=capacity.failed, planned=capacity.planned)
        for name, pool in capacity.by_type.items():
            yield GPU_TYPE.point(time, *scope, name, **pool.fields(), mig=pool.mig)


def partition_points(time: float, partitions: Sequence[Partition]) -> Iterator[Point]:
    for partition in partitions:
        if partition.state:
            yield PARTITION.point(time, partition.name, state=partition.state, up=partition.state == "up")
