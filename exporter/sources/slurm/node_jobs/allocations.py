"""Which GPUs a job holds on each of its nodes."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from msgspec import Struct

from exporter.sources.slurm.gres import as_gpu, node_gpus, whole_gpus
from exporter.sources.slurm.snapshot import RUNNING, Job

# A suspended job keeps its GPUs.
ALLOCATED_STATES = RUNNING | {"suspended"}

_MAX_HOSTS = 200_000
_HOST_ITEM = re.compile(r"(?:[^,\[]|\[[^\]]*\])+")
_IDS = re.compile(
    r"JobId=(\d{1,10}) (?:ArrayJobId=(\d+) ArrayTaskId=(\d+) |HetJobId=(\d+) HetJobOffset=(\d+) )?(?=\w+=)", re.ASCII
)
# `scontrol.show` puts this after each time that Slurm prints. A job's text cannot contain it.
TIME_MARK = "\0"
_OWNER = re.compile(
    r"(?: SLUID=(\w{14})(?: HetJobIdSet=\S+)?)? UserId=([^(\n]{1,256})\(\d+\) GroupId=.* Account=(.*) QOS=", re.DOTALL
)
_STATE = re.compile(r"([A-Z_]+) Reason=")
_START = re.compile(rf" StartTime=(\d+){TIME_MARK}")
_PARTITION = re.compile(r" Partition=(\S+) AllocNode:Sid=")
_BEFORE_NODES = re.compile(" (?:Core|Thread)Spec=")
_AFTER_NODES = " MinCPUsNode="
_SIZE = re.compile(r" NumNodes=(\S+) NumCPUs=(\d{1,9}) ", re.ASCII)
_GROUP = re.compile(r" Nodes=(\S+) CPU_IDs=\S* Mem=\d+ GRES=(\S*)")


class NodeAllocation(NamedTuple):
    """A job's GPUs on one node. A set is None where Slurm gives no indices."""

    amount: int  # of whole GPUs
    whole: frozenset[int] | None
    partial: frozenset[int] | None  # those of which it has shards or an MPS share


class Allocation(Struct, frozen=True, array_like=True, gc=False):
    id: int
    label: str
    user: str  # "" while that, the account and the SLUID are not known
    account: str
    partition: str
    start: int
    gpus: int  # on all its nodes
    gres: dict[str, str]  # by node
    sluid: str | None = None
    suspended: bool = False
    node_cpus: int | None = None  # known only for a job of one node


@lru_cache(maxsize=4096)
def node_allocation(gres: str) -> NodeAllocation:
    """Raises ValueError."""
    # A job's detail has the format of a node's GresUsed, and a share of MPS like shards.
    used = node_gpus("gpu", re.sub(r"(?<![^,])mps\b", "shard", gres))
    return NodeAllocation(whole_gpus(gres), used.held, used.shared)


def hosts(expression: str) -> list[str]:
    """A host list of Slurm's, in its own order, which a job's detail follows. Raises ValueError."""
    if "[" not in expression:
        return expression.split(",") if expression else []
    names: list[str] = []
    for item in _HOST_ITEM.findall(expression):
        parts = re.split(r"\[([^\]]*)\]", item)
        for words in product(*(_numbers(part) if at % 2 else [part] for at, part in enumerate(parts))):
            names.append("".join(words))
            if len(names) > _MAX_HOSTS:
                raise ValueError("too many hosts")
    return names


def hosts_or_empty(expression: str) -> list[str]:
    try:
        return hosts(expression)
    except ValueError:
        return []


def _numbers(ranges: str) -> list[str]:
    spans = [
        (low, range(int(low), int(high or low) + 1)) for low, _, high in (r.partition("-") for r in ranges.split(","))
    ]
    if sum(span.stop - span.start for _, span in spans) > _MAX_HOSTS:
        raise ValueError("too many hosts")
    return [str(number).zfill(len(low)) for low, span in spans for number in span]


def _with_gpus(pairs: Iterable[tuple[str, str]]) -> tuple[int, dict[str, str]]:
    gres = {node: text for node, text in pairs if node_allocation(text) != node_allocation("")}
    return sum(node_allocation(text).amount for text in gres.values()), gres


def from_detail(job: Job) -> Allocation | None:
    """For a source that lists its jobs with their detail. None if that is missing or does not fit the nodes."""
    if job.gres_detail is None or job.start is None:
        return None
    try:
        gpus, gres = _with_gpus(zip(hosts(job.node_list), job.gres_detail, strict=True) if job.gres_detail else ())
    except ValueError:
        return None
    return Allocation(job.id, job.label, job.user, job.account, ",".join(job.partitions), job.start, gpus, gres)


def _owner(text: str) -> tuple[str, str, str | None]:
    """User, account and SLUID. They stand between the job's name and its wckey, both of which can imitate them."""
    found = all(text.count(key) == 1 for key in (" UserId=", " Account=", " QOS=")) and _OWNER.search(text)
    return (found[2], "" if found[3] == "(null)" else found[3], found[1]) if found else ("", "", None)


def _after_times(reply: str) -> int:
    """Where the last time before the job's nodes ends."""
    return reply.rfind(TIME_MARK, 0, reply.find(_AFTER_NODES, reply.find(TIME_MARK))) + 1


def has_ambiguous_nodes(reply: str) -> bool:
    """Whether user text, such as that of `--batch`, hides where the list of the job's nodes and their GRES is."""
    return reply[_after_times(reply) :].partition(TIME_MARK)[0].count(_AFTER_NODES) > 1


def resolve_nodes(reply: str, plain: str) -> str:
    """Only the detailed reply has the real list, so it begins where the replies differ. Empty if they do not match."""
    start = _after_times(reply)
    rest, other = reply[start:], plain[_after_times(plain) :]
    split_at = next((at for at, pair in enumerate(zip(rest, other, strict=False)) if pair[0] != pair[1]), 0)
    if not (partition := _PARTITION.search(rest)) or not other.startswith(_AFTER_NODES, split_at - 1):
        return ""
    return f"{reply[: start + partition.end()]} CoreSpec=* {rest[split_at:]}"


def _node_cpus(reply: str) -> int | None:
    """None also if user text imitates the job's size."""
    sizes = _SIZE.findall(reply[_after_times(reply) :].partition(TIME_MARK)[0])
    return int(sizes[0][1]) if len(sizes) == 1 and sizes[0][0] == "1" else None


def parse_job(reply: str, gpu_gres: tuple[str, ...] = ()) -> Allocation | None:
    """The first job in a reply to `scontrol -d -o show job ID`, if it holds its nodes.

    A job's name, comment and paths are printed as they are, and can imitate any key or a whole record. So each key
    is taken from the occurrence nearest to the record's times, which are marked.
    """
    reply = reply[max(reply.find("JobId="), 0) :]
    before, _, after = reply.partition(TIME_MARK)
    owner, _, state = before.rpartition(" JobState=")
    fixed, ended, _ = after.partition(_AFTER_NODES)
    ids, status = _IDS.match(owner), _STATE.match(state)
    start, partition = _START.search(fixed), _PARTITION.search(fixed.rpartition(TIME_MARK)[2])
    if not (ids and status and start and partition and ended) or status[1].lower() not in ALLOCATED_STATES:
        return None
    label = f"{ids[2]}_{ids[3]}" if ids[2] else f"{ids[4]}+{ids[5]}" if ids[4] else ids[1]
    user, account, sluid = _owner(owner)
    groups = _GROUP.findall(_BEFORE_NODES.split(fixed)[-1])
    try:
        gpus, gres = _with_gpus((node, as_gpu(text, gpu_gres)) for nodes, text in groups for node in hosts(nodes))
        since, suspended = int(start[1]), status[1] == "SUSPENDED"
    except ValueError:
        return None
    return Allocation(
        int(ids[1]), label, user, account, partition[1], since, gpus, gres, sluid, suspended, _node_cpus(reply)
    )
