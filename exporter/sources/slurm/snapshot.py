"""Slurm's state at one moment, in the same records for every source. None is a value that Slurm did not report."""

import re
from collections.abc import Mapping, Sequence

from msgspec import Struct

MIG_PROFILE = re.compile(r"\dg\.\d+gb")
_POWER_SAVING = frozenset({"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"})

# Slurm shows a flag in place of a job's base state. These are the words of each base state.
RUNNING = frozenset({"running", "configuring", "resizing", "signaling", "stopped"})
PENDING = frozenset(
    {"pending", "requeued", "requeue_fed", "requeue_hold", "special_exit", "resv_del_hold", "expediting"}
)


class GpuType(Struct, frozen=True, gc=False):
    name: str  # "" where Slurm names no type
    total: int
    used: int  # held whole, or shared through shards or MPS
    shards: int = 0
    shards_used: int | None = 0  # 22.05 tells only which GPUs have some in use
    shards_blocked: int = 0  # on GPUs that are held whole

    @property
    def mig(self) -> bool:
        return bool(MIG_PROFILE.search(self.name))


class Gpus(Struct, frozen=True, gc=False):
    """A node's GPUs. Each MIG instance counts as one."""

    types: tuple[GpuType, ...] = ()
    total: int = 0
    used: int = 0
    use_known: bool = True  # if not, the counts of what is in use are 0 and mean nothing
    held: frozenset[int] | None = frozenset()  # Slurm's indices of those that jobs hold whole
    shared: frozenset[int] | None = frozenset()  # and of those shared through shards or MPS
    whole: int = 0  # how many are held whole

    @property
    def mig(self) -> bool:
        return any(kind.mig for kind in self.types)


class Node(Struct, frozen=True, gc=False):
    name: str
    base: str  # the base state, in upper case
    flags: frozenset[str] = frozenset()  # as scontrol spells them, such as DRAIN
    partitions: tuple[str, ...] = ()
    cpus: int = 0
    cpus_effective: int = 0  # without the cores that are set aside for the system
    cpus_used: int = 0
    memory: int = 0  # MiB, like the next three
    memory_effective: int | None = 0  # without MemSpecLimit
    memory_used: int = 0
    memory_os_free: int | None = None
    gpus: Gpus = Gpus()
    load: float | None = None
    watts: int | None = None
    reason: str | None = None
    reason_user: str | None = None
    reason_time: int | None = None

    @property
    def asleep(self) -> bool:
        return not self.flags.isdisjoint(_POWER_SAVING)

    @property
    def base_down(self) -> bool:
        return self.base == "DOWN"


class Partition(Struct, frozen=True):
    name: str
    state: str | None  # up, down, drain or inactive
    node_list: str = ""  # a host list expression
    node_count: int | None = None  # None where the list is not read


class Job(Struct, frozen=True, gc=False):
    """One record: a job, an array task, a heterogeneous job's component, or all of an array's waiting tasks."""

    id: int
    label: str  # as squeue shows it: 7, 7_3, 7_[4-9%2] or 7+1
    count: int  # the array tasks that it stands for, else 1
    eligible: int | None  # when it became free to start, or will
    start: int | None  # for a pending job, at most an estimate
    node_list: str  # a host list expression, "" while it has no nodes
    state: str  # in lower case
    reason: str  # a code, such as Priority
    partitions: tuple[str, ...]  # one, once it has started
    user: str
    account: str  # "" if it has none
    cpus: int  # held, or else asked for; of each task, like the next two
    gpus: int | None
    shards: int = 0
    restarts: int = 0
    gres_detail: tuple[str, ...] | None = None  # one GRES string for each node of node_list, in its order

    @property
    def may_hold_gpus(self) -> bool:
        """False if it asked for none. Even so, an `--exclusive` job is given all the GPUs of its nodes."""
        return self.gpus != 0 or self.shards > 0


class License(Struct, frozen=True):
    name: str
    total: int
    used: int
    free: int
    reserved: int | None


class Reservation(Struct, frozen=True):
    name: str
    start: int
    end: int | None
    nodes: int
    cores: int | None
    maintenance: bool


class Rpc(Struct, frozen=True):
    name: str
    count: int
    microseconds: int


class Scheduler(Struct, frozen=True):
    """sdiag's statistics, under the names that slurmrestd gives them."""

    stats: Mapping[str, int]
    rpcs: tuple[Rpc, ...]


class Controller(Struct, frozen=True):
    private_data: frozenset[str]  # the words of PrivateData, in lower case
    slurm_user: str


class Snapshot(Struct, frozen=True):
    nodes: Sequence[Node]
    partitions: Sequence[Partition]
    jobs: Sequence[Job]
    time: float = 0  # in epoch seconds
    asker: str | None = None  # the user as whom Slurm was asked
    controller: Controller | None = None
    scheduler: Scheduler | None = None
    licenses: Sequence[License] | None = None
    reservations: Sequence[Reservation] | None = None
    unreadable: Sequence[str] = ()  # for each record that was left out, what it was
    failures: Mapping[str, str] = {}  # for each extra query that failed, why
    complete: bool = True  # if not, a job or partition is among the records that were left out

    @property
    def public(self) -> bool:
        """Whether PrivateData is known to be off, so that user names may be exported by default."""
        return bool(self.controller and not self.controller.private_data)
