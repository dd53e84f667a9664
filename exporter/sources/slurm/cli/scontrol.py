"""Reads `scontrol -o show`: one line of unquoted `Key=value` words for each record."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import TypeVar

from exporter.core.errors import Failure, excerpt
from exporter.sources.slurm.formats import node_state
from exporter.sources.slurm.gres import as_gpu, node_gpus
from exporter.sources.slurm.snapshot import Controller, License, Node, Partition, Reservation
from exporter.sources.slurm.source import Chunks

T = TypeVar("T")

_NODE_KEYS = re.compile(
    r" (CPU(?:Alloc|Efctv|Tot|Load)|Gres|GresUsed|(?:Real|Alloc|Free)Mem(?:ory)?|MemSpecLimit|State)=(\S*)"
)
_LATE_KEYS = re.compile(r" (Partitions|CurrentWatts)=(\S*)")  # they follow the MCS label, which a job can choose
_MULTILINE_KEYS = "Comment|Extra|InstanceId|InstanceType|ReservationName"
# From the first of these on, a node's line is free text that may look like keys, and may hold line breaks.
FREE_TEXT = re.compile(rf" (?:Reason|{_MULTILINE_KEYS})=")
_MULTILINE = re.compile(rf" (?:{_MULTILINE_KEYS})=")
# Free text between the keys, with the keys that end it.
_FEATURES = (" AvailableFeatures=", re.compile(r" Gres=\S+ GresDrain="))
_LABEL = (" MCS_label=", re.compile(r"(?: Partitions=\S+ )? BootTime=\S+ SlurmdStartTime="))
_TIMES = re.compile(r" StartTime=\S+ EndTime=")
_STAMPED_REASON = re.compile(r" Reason=(.*?) \[([^\s\[]+)@(\d{1,12})\]")
_BARE_REASON = re.compile(rf" Reason=(.*?)(?: (?:{_MULTILINE_KEYS})=|$)")
_WORD = re.compile(r"\b(\w+)=(\S*)")
_NO_RECORDS = re.compile(r"No \w+ (in the system|configured)")


def _lines(chunks: Chunks, kind: str) -> list[str]:
    text = b"".join(chunks).decode(errors="replace")
    if kind in ("Node", "Partition") and not text.strip():  # scontrol prints a message if there are none
        raise Failure(f"scontrol show {kind.lower()} printed nothing: check that bin_dir has Slurm's own scontrol")
    return text.split("\n")


def _joined(lines: list[str], start: str) -> Iterator[str]:
    """Joins the lines of a node's record that its features or label broke, and those of a reservation's name."""
    parts: list[str] = []
    in_comment = False
    for line in lines:
        if parts and in_comment and line.startswith(start):  # a comment only imitated the start of a record
            yield "\n".join(parts)
            parts = []
        if start == "NodeName=":
            opens, closes = _FEATURES[0] in line, " CfgTRES=" in line
        else:
            opens, closes = start == "ReservationName=", bool(_TIMES.search(line))
        parts.append(line)
        if closes or (len(parts) == 1 and not (opens and line.startswith(start))):
            yield (record := "\n".join(parts))
            parts = []
            in_comment = in_comment or bool(_MULTILINE.search(record))
    if parts:
        yield "\n".join(parts)


def _records(chunks: Chunks, kind: str, read: Callable[[str], T], unreadable: list[str]) -> Iterator[tuple[T, str]]:
    """Each record, with its line."""
    start = f"{kind}Name="
    continues = False  # whether a line that is no record may continue a comment
    for line in _joined(_lines(chunks, kind), start):
        try:
            if not line.startswith(start):
                raise ValueError("not a record")
            yield read(line[len(start) :]), line
            # A node's record may itself be a line of a comment.
            continues = (continues and kind == "Node") or bool(_MULTILINE.search(line))
        except (ValueError, KeyError):
            more_text = continues and not (line.startswith(start) and " CPUAlloc=" in line)
            if line.strip() and not _NO_RECORDS.match(line) and not more_text:
                unreadable.append(f"{kind.lower()} {excerpt(line.removeprefix(start), 60)}")


def _without(line: str, key: str, following: re.Pattern[str]) -> str:
    if (start := line.find(key)) >= 0 and (end := following.search(line, start)):
        return line[:start] + line[end.start() :]
    return line


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


@lru_cache(maxsize=1024)
def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(",")) if text else ()


def _node(gpu_gres: tuple[str, ...], line: str) -> Node:
    line = _without(line, *_FEATURES)
    label = line.find(_LABEL[0])
    line = _without(line, *_LABEL)
    free_text = FREE_TEXT.search(line)
    end = free_text.start() if free_text else len(line)
    keys = dict(_NODE_KEYS.findall(line, 0, label if 0 <= label < end else end))
    keys |= _LATE_KEYS.findall(line, max(label, 0), end)
    reason = user = since = None
    if stamped := _STAMPED_REASON.match(line, end):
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
        gpus=node_gpus(as_gpu(keys.get("Gres", ""), gpu_gres), as_gpu(keys.get("GresUsed", ""), gpu_gres) or None),
        load=float(load) if load[:1].isdigit() else None,
        watts=_number(keys.get("CurrentWatts")) or None,  # 0 without an energy plugin
        reason=reason,
        reason_user=user,
        reason_time=since,
    )


def _keys(line: str) -> dict[str, str]:
    return dict(reversed(_WORD.findall(line)))  # a comment comes last, so the first of a key is the real one


def _partition(line: str) -> Partition:
    keys = _keys(line)
    members = keys.get("Nodes", "").replace("(null)", "")
    return Partition(line.partition(" ")[0], keys["State"].lower(), members, _number(keys.get("TotalNodes")))


def _license(line: str) -> License:
    name, _, rest = line.rpartition(" Total=")
    keys = _keys(f"Total={rest}")
    total, used, free = (int(keys[key]) for key in ("Total", "Used", "Free"))
    return License(name, total, used, free, _number(keys.get("Reserved")))


def _reservation(line: str) -> Reservation:
    if not (times := _TIMES.search(line)):
        raise ValueError("no times")
    keys = _keys(line[times.start() :])
    return Reservation(
        name=line[: times.start()],
        start=int(keys["StartTime"]),
        end=_number(keys["EndTime"]),
        nodes=int(keys["NodeCnt"]),
        cores=_number(keys.get("CoreCnt")),
        maintenance="MAINT" in keys.get("Flags", "").split(","),
    )


def nodes(chunks: Chunks, unreadable: list[str], gpu_gres: tuple[str, ...] = ()) -> list[Node]:
    """Of two records with one name, the one that follows a comment is treated as part of the comment."""
    found: dict[str, Node] = {}
    suspect = set()
    after_comment = False
    for node, line in _records(chunks, "Node", partial(_node, gpu_gres), unreadable):
        if node.name not in found:
            found[node.name] = node
            if after_comment:
                suspect.add(node.name)
        else:
            unreadable.append(f"node {excerpt(node.name, 60)} is listed twice: a comment imitates it")
            if node.name in suspect and not after_comment:
                found[node.name] = node
        after_comment = bool(_MULTILINE.search(line))
    return list(found.values())


def partitions(chunks: Chunks, unreadable: list[str]) -> list[Partition]:
    return [found for found, _ in _records(chunks, "Partition", _partition, unreadable)]


def licenses(chunks: Chunks, unreadable: list[str]) -> list[License]:
    return [found for found, _ in _records(chunks, "License", _license, unreadable)]


def reservations(chunks: Chunks, unreadable: list[str]) -> list[Reservation]:
    return [found for found, _ in _records(chunks, "Reservation", _reservation, unreadable)]


def config(chunks: Chunks, unreadable: list[str]) -> Controller:
    keys = dict(re.findall(r"^(PrivateData|SlurmUser) += *(\S*)", b"".join(chunks).decode(errors="replace"), re.M))
    if "PrivateData" not in keys:
        raise Failure("scontrol show config printed no PrivateData: check that bin_dir has Slurm's own scontrol")
    private = frozenset(keys["PrivateData"].lower().split(",")) - {"none", "(null)", ""}
    return Controller(private, keys.get("SlurmUser", "").partition("(")[0])
