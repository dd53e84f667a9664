"""Which GPUs a job holds on each of its nodes."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from msgspec import Struct

from exporter.slurm.gres import items, node_gpus
from exporter.slurm.snapshot import RUNNING, Job

# A suspended job keeps its GPUs.
HOLDING = RUNNING | {"suspended"}

_MAX_HOSTS = 200_000
_HOST_ITEM = re.compile(r"(?:[^,\[]|\[[^\]]*\])+")
_IDS = re.compile(
    r"JobId=(\d{1,10}) (?:ArrayJobId=(\d+) ArrayTaskId=(\d+) |HetJobId=(\d+) HetJobOffset=(\d+) )?(?=\w+=)", re.ASCII
)
_USER = re.compile(r" UserId=([^(\n]{1,256})\(\d+\) GroupId=")
_ACCOUNT = re.compile(r" Nice=-?\d+ Account=(.{0,1024}?) QOS=")
_STATE = re.compile(r" JobState=([A-Z_]+) Reason=")
_START = re.compile(r" StartTime=(\S+) EndTime=")
_PARTITION = re.compile(r" Partition=(\S+) AllocNode:Sid=")
_SLUID = re.compile(r" SLUID=(\w{14}) (?:HetJobIdSet=\S+ )?UserId=")
_GROUP = re.compile(r" Nodes=(\S+) CPU_IDs=\S* Mem=\d+ GRES=(\S*)")


class Share(NamedTuple):
    """A job's GPUs on one node. A set is None where Slurm gives no indices."""

    amount: int  # of whole GPUs
    whole: frozenset[int] | None
    partial: frozenset[int] | None  # those of which it has shards or an MPS share


class Allocation(Struct, frozen=True, array_like=True, gc=False):
    id: int
    label: str
    user: str
    account: str
    partition: str
    start: int
    gpus: int  # on all its nodes
    gres: dict[str, str]  # by node
    sluid: str | None = None


@lru_cache(maxsize=4096)
def share(gres: str) -> Share:
    """Raises ValueError."""
    # A job's detail is spelt like a node's GresUsed, and a share of MPS like shards.
    used = node_gpus("gpu", re.sub(r"(?<![^,])mps\b", "shard", gres))
    return Share(sum(item.amount for item in items(gres) if item.name == "gpu"), used.held, used.shared)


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


def _numbers(ranges: str) -> list[str]:
    spans = [
        (low, range(int(low), int(high or low) + 1)) for low, _, high in (r.partition("-") for r in ranges.split(","))
    ]
    if sum(span.stop - span.start for _, span in spans) > _MAX_HOSTS:
        raise ValueError("too many hosts")
    return [str(number).zfill(len(low)) for low, span in spans for number in span]


def _with_gpus(pairs: Iterable[tuple[str, str]]) -> tuple[int, dict[str, str]]:
    gres = {node: text for node, text in pairs if share(text) != share("")}
    return sum(share(text).amount for text in gres.values()), gres


def from_detail(job: Job) -> Allocation | None:
    """For a source that lists its jobs with their detail. None if that is missing or does not fit the nodes."""
    if job.gres_detail is None or job.start is None:
        return None
    try:
        gpus, gres = _with_gpus(zip(hosts(job.node_list), job.gres_detail, strict=True) if job.gres_detail else ())
    except ValueError:
        return None
    return Allocation(job.id, job.label, job.user, job.account, ",".join(job.partitions), job.start, gpus, gres)


def parse_job(reply: str) -> Allocation | None:
    """The first job in a reply to `scontrol -d -o show job ID`, if it holds its nodes and can be believed.

    A job's name and comment are printed as they are, and can imitate any key or a whole record. So the keys must
    stand exactly once, and the further records of an array or a heterogeneous job must be the same user's.
    """
    reply = reply[max(reply.find("JobId="), 0) :]
    ids, users = _IDS.match(reply), _USER.findall(reply)
    if not ids or len(set(users)) != 1:
        return None
    records = reply.split("\nJobId=") if ids[2] or ids[4] else [reply]
    fixed, ended, _ = records[0].partition(" MinCPUsNode=")
    found = [pattern.findall(fixed) for pattern in (_USER, _ACCOUNT, _STATE, _START, _PARTITION)]
    if not ended or len(users) != len(records) or any(len(values) != 1 for values in found):
        return None
    user, account, state, start, partition = (values[0] for values in found)
    if state.lower() not in HOLDING:
        return None
    label = f"{ids[2]}_{ids[3]}" if ids[2] else f"{ids[4]}+{ids[5]}" if ids[4] else ids[1]
    account = "" if account == "(null)" else account
    sluid = _SLUID.search(fixed)
    groups = _GROUP.findall(fixed.rpartition(" CoreSpec=" if " CoreSpec=" in fixed else " ThreadSpec=")[2])
    try:
        gpus, gres = _with_gpus((node, text) for nodes, text in groups for node in hosts(nodes))
        return Allocation(int(ids[1]), label, user, account, partition, int(start), gpus, gres, sluid and sluid[1])
    except ValueError:
        return None
