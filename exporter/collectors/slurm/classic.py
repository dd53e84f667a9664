"""The classic Slurm measurements. Sites have years of them: names, tags and types are fixed."""

from collections import Counter
from collections.abc import Iterator, Mapping

from exporter.collectors.slurm.capacity import Capacity
from exporter.collectors.slurm.node_status import STATES
from exporter.collectors.slurm.queue import Queue
from exporter.collectors.slurm.scopes import CLUSTER, Scope
from exporter.core.points import Field, Measurement, Point

_PARTITION = {"partition": "A partition, a group, or `all` for the cluster unless a partition has that name."}

NCPUS_ALLOCATED = Measurement(
    "ncpus_allocated",
    "CPUs held by the jobs that run in the partition.",
    tags=_PARTITION,
    fields={"value": Field(int, "CPUs.")},
)
NODES = Measurement(
    "nodes",
    "The partition's nodes by state. Each node counts under the first state that matches.",
    tags=_PARTITION
    | {
        "state": "`down` (down, drained, draining or failing, as in `sinfo -R`), `unavailable` (not responding, "
        "in maintenance, rebooting, unknown), `asleep` (power saving), `allocated`, `mixed` or `idle`."
    },
    fields={"value": Field(int, "Nodes.")},
)
JOBS = Measurement(
    "jobs",
    "The partition's jobs. Array tasks count one each, and a heterogeneous job once.",
    tags=_PARTITION | {"state": "`running` or `pending`."},
    fields={"value": Field(int, "Jobs.")},
)
UTILIZATION = Measurement(
    "utilization",
    "Used divided by usable: of GPUs if every node of the partition has some, else of CPUs. Absent if none is usable.",
    tags=_PARTITION,
    fields={"value": Field(float, "From 0 to 1.", "ratio")},
)


def classic_points(time: float, capacities: Mapping[Scope, Capacity], queues: Mapping[Scope, Queue]) -> Iterator[Point]:
    for scope, capacity in capacities.items():
        if scope == CLUSTER and Scope("partition", CLUSTER.name) in capacities:
            continue
        jobs = queues[scope].states
        yield NCPUS_ALLOCATED.point(time, scope.name, value=jobs["running"].cpus)
        for state in ("running", "pending"):
            yield JOBS.point(time, scope.name, state, value=jobs[state].jobs)
        nodes: Counter[str] = Counter()
        for state, (classic, _) in STATES.items():
            nodes[classic] += capacity.states[state]
        for state, count in nodes.items():
            yield NODES.point(time, scope.name, state, value=count)
        pool = capacity.cpus if capacity.without_gpus else capacity.all_gpus.gpus
        if pool.usable and pool.use_known:
            yield UTILIZATION.point(time, scope.name, value=round(pool.used / pool.usable, 6))
