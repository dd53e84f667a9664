"""What accounting knows. Times are epoch seconds, and None is a value that Slurm lacks."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct


class Run(Struct, gc=False, kw_only=True):
    """One record of sacct. A requeue or a resize ends a job's run and begins another."""

    id: int
    label: str  # 7, 7_3, 7_[4-9%2] or 7+1
    name: str
    user: str
    account: str
    partition: str
    qos: str
    state: str  # in lower case
    submit: int
    eligible: int | None
    start: int | None
    end: int | None
    suspended: int = 0  # seconds
    elapsed: int = 0  # seconds, without `suspended`
    time_limit: int | None = None  # seconds
    exit_code: int | None = None
    signal: int | None = None
    node_list: str | None = None
    nodes: int = 0
    cpus: int = 0
    memory: int | None = None  # bytes
    gpus: int = 0
    gpu_type: str | None = None
    billing: int | None = None
    energy: int | None = None  # joules
    # These come from its steps.
    cpu_time: float | None = None  # seconds
    memory_peak: int | None = None  # bytes
    gpu_peak: float | None = None  # percent, the mean of its GPUs

    @property
    def key(self) -> tuple[int, int]:
        return self.id, self.submit


class Listing(NamedTuple):
    """Runs that are parsed later, so that the next query need not wait for that."""

    size: int
    runs: Callable[[], list[Run]]


class NodeEvent(NamedTuple):
    """A time in which the cluster had `cpus`, or in which a node with that many was away."""

    start: int
    end: int | None
    cpus: int
    kind: str  # "cluster", "down", or "future" for a node that is only configured


class Share(NamedTuple):
    account: str
    parent: str | None
    user: str | None
    partition: str | None
    shares: int | None  # None if it uses its parent's
    normalized_shares: float | None
    raw_usage: float | None
    normalized_usage: float | None
    effective_usage: float | None
    fair_share: float | None
    level_fair_share: float | None


class Limit(NamedTuple):
    account: str | None
    user: str | None
    partition: str | None
    qos: str | None
    name: str  # such as GrpTRES
    resource: str | None  # such as gres/gpu
    maximum: float
    used: float
