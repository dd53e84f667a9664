"""Reads `scontrol -o show`: one line of unquoted `Key=value` words for each record."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from exporter.errors import Failure, excerpt
from exporter.slurm.gres import node_gpus
from exporter.slurm.snapshot import Controller, License, Node, Partition, Reservation
from exporter.slurm.source import Chunks
from exporter.slurm.words import node_state

T = TypeVar("T")

_NODE_KEYS = re.compile(
    r" (CPU(?:Alloc|Efctv|Tot|Load)|Gres|GresUsed|(?:Real|Alloc|Free)Mem(?:ory)?|MemSpecLimit|State|Partitions"
    r"|CurrentWatts)=(\S*)"
)
# From the first of these on, a node's line is free text that may look like keys, and may hold line breaks.
FREE_TEXT = re.compile(r" (?:Reason|Comment|Extra)=")
STAMPED_REASON = re.compile(r" Reason=(.*?) \[([^\s\[]+)@(\d{1,12})\]")
_BARE_REASON = re.compile(r" Reason=(.*?)(?: (?:Comment|Extra|InstanceId|InstanceType|ReservationName)=|$)")
_WORD = re.compile(r"(\w+)=(\S*)")
_NOTHING = re.compile(r"No \w+ (in the system|configured)")


def _records(chunks: Chunks, kind: str, read: Callable[[str], T], unreadable: list[str]) -> list[T]:
    start = f"{kind}Name="
    found = []
    last = ""
    for line in b"".join(chunks).decode(errors="replace").split("\n"):
        try:
            if not line.startswith(start):
                raise ValueError("not a record")
            found.append(read(line[len(start) :]))
            last = line
        except (ValueError, KeyError):
            if line.strip() and not _NOTHING.match(line) and not _goes_on(last, line, start):
                unreadable.append(f"{kind.lower()} {excerpt(line.removeprefix(start), 60)}")
    return found


def _goes_on(last: str, line: str, start: str) -> bool:
    """Whether `line` is more of the last record's comment."""
    return (" Comment=" in last or " Extra=" in last) and not (line.startswith(start) and " CPUAlloc=" in line)


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


@lru_cache(maxsize=1024)
def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(",")) if text else ()


def _node(line: str) -> Node:
    free_text = FREE_TEXT.search(line)
    end = free_text.start() if free_text else len(line)
    keys = dict(_NODE_KEYS.findall(line, 0, end))
    reason = user = since = None
    if stamped := STAMPED_REASON.match(line, end):
        reason, user, since = stamped[1], stamped[2], int(stamped[3])
    elif bare := _BARE_REASON.match(line, end):
        reason = bare[1].strip()
    cpus, memory, load = int(keys["CPUTot"]), int(keys["RealMemory"]), keys.get("CPULoad", "")
    base, flags = node_state(keys["State"])
    return Node(
        name=line.partition(" ")[0],
        base=base,
        flags=flags,
        partitions=_names(keys.get("Partitions", "")),
        cpus=cpus,
        cpus_effective=int(keys.get("CPUEfctv", cpus)),
        cpus_used=int(keys["CPUAlloc"]),
        memory=memory,
        memory_effective=memory - int(keys.get("MemSpecLimit", 0)),
        memory_used=int(keys["AllocMem"]),
        memory_os_free=_number(keys.get("FreeMem")),
        gpus=node_gpus(keys.get("Gres", ""), keys.get("GresUsed", "")),
        load=float(load) if load[:1].isdigit() else None,
        watts=_number(keys.get("CurrentWatts")) or None,  # 0 without an energy plugin
        reason=reason,
        reason_user=user,
        reason_time=since,
    )


def _keys(line: str) -> dict[str, str]:
    return dict(reversed(_WORD.findall(line)))  # a comment comes last, so the first of a key is the real one


def _partition(line: str) -> Partition:
    return Partition(line.partition(" ")[0], _keys(line)["State"].lower())


def _license(line: str) -> License:
    keys = _keys(line)
    total, used, free = (int(keys[key]) for key in ("Total", "Used", "Free"))
    return License(line.partition(" Total=")[0], total, used, free, _number(keys.get("Reserved")))


def _reservation(line: str) -> Reservation:
    keys = _keys(line)
    return Reservation(
        name=line.partition(" StartTime=")[0],
        start=int(keys["StartTime"]),
        end=_number(keys["EndTime"]),
        nodes=int(keys["NodeCnt"]),
        cores=_number(keys.get("CoreCnt")),
        maintenance="MAINT" in keys.get("Flags", "").split(","),
    )


def nodes(chunks: Chunks, unreadable: list[str]) -> list[Node]:
    return _records(chunks, "Node", _node, unreadable)


def partitions(chunks: Chunks, unreadable: list[str]) -> list[Partition]:
    return _records(chunks, "Partition", _partition, unreadable)


def licenses(chunks: Chunks, unreadable: list[str]) -> list[License]:
    return _records(chunks, "License", _license, unreadable)


def reservations(chunks: Chunks, unreadable: list[str]) -> list[Reservation]:
    return _records(chunks, "Reservation", _reservation, unreadable)


def config(chunks: Chunks, unreadable: list[str]) -> Controller:
    keys = dict(re.findall(r"^(PrivateData|SlurmUser) += *(\S*)", b"".join(chunks).decode(errors="replace"), re.M))
    if "PrivateData" not in keys:
        raise Failure("scontrol show config does not give PrivateData")
    private = frozenset(keys["PrivateData"].lower().split(",")) - {"none", "(null)", ""}
    return Controller(private, keys.get("SlurmUser", "").partition("(")[0])
