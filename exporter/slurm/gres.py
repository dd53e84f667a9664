"""GPUs, from Slurm's GRES and TRES strings. Malformed ones raise ValueError."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from exporter.slurm.snapshot import Gpus, GpuType

_ITEM = re.compile(r"(?:[^,(]|\([^)]*\))+")
_COUNT = re.compile(r"(\d{1,15})([KMG]?)")
_SCALE = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}
_MAX_INDEX = 4096


class Gres(NamedTuple):
    name: str
    type: str
    amount: int
    detail: str  # what stands in its last brackets, such as IDX:0,3


def items(text: str) -> Iterator[Gres]:
    """`gpu:4`, `gpu:a100:2(IDX:0,3)`, `gpu(CNT:2)`, or a request such as `gres/gpu:a100` or `gres/gpu=2`."""
    for item in _ITEM.findall(text.replace(":(null)", "")):
        head, _, detail = item.strip().partition("(")
        detail = detail.rpartition("(")[2].rstrip(")")
        name, *words = head.removeprefix("gres:").removeprefix("gres/").replace("=", ":").split(":")
        if detail.startswith("CNT:"):
            words.append(detail[4:])
        count = _COUNT.fullmatch(words[-1]) if words else None
        kind = ":".join(word for word in (words[:-1] if count else words) if word != "no_consume")
        yield Gres(name, kind, int(count[1]) * _SCALE[count[2]] if count else 1, detail)


def indices(gres: Gres) -> frozenset[int] | None:
    """Slurm's indices of these GPUs. None if it gives none, as for a GRES without device files."""
    if not gres.amount:
        return frozenset()
    if not gres.detail.startswith("IDX:") or gres.detail == "IDX:N/A":
        return None
    spans = [part.partition("-") for part in gres.detail[4:].split(",")]
    return frozenset(at for low, _, high in spans for at in range(int(low), min(int(high or low), _MAX_INDEX) + 1))


def _sharded(gres: Gres) -> frozenset[int] | None:
    """The indices of the GPUs that have shards in use, from one `used/total` pair for each GPU."""
    if "/" not in gres.detail or gres.detail.startswith("IDX"):
        return indices(gres)
    return frozenset(at for at, pair in enumerate(gres.detail.split(",")) if re.match("[1-9]", pair))


def _union(sets: list[frozenset[int] | None]) -> frozenset[int] | None:
    return None if None in sets else frozenset(at for one in sets for at in one or ())


def _spread(entries: list[tuple[str, int]], room: Counter[str]) -> Counter[str]:
    """Amounts by type. Slurm may leave the type out: such an amount fills those that have room, unnamed first."""
    amounts: Counter[str] = Counter()
    unnamed_first = sorted(room, key=dict(entries).__contains__)
    for kind, amount in sorted(entries, key=lambda entry: entry[0] not in room):
        for candidate in [kind] if kind in room else unnamed_first:
            taken = min(amount, room[candidate] - amounts[candidate])
            amounts[candidate] += taken
            amount -= taken
    return amounts


@lru_cache(maxsize=4096)
def node_gpus(configured: str, in_use: str | None) -> Gpus:
    """From a node's Gres and GresUsed. `in_use` is None where the source cannot tell."""
    has, uses = list(items(configured)), list(items(in_use or ""))
    totals: Counter[str] = Counter()
    for gres in has:
        if gres.name == "gpu" and gres.amount:
            totals[gres.type] += gres.amount
    if not totals:
        return Gpus()
    shards: Counter[str] = Counter()
    for gres in has:
        if gres.name == "shard":
            shards[gres.type if gres.type in totals else next(iter(totals))] += gres.amount
    whole = [gres for gres in uses if gres.name == "gpu"]
    parts = [gres for gres in uses if gres.name == "shard"]
    held, shared = _union([indices(gres) for gres in whole]), _union([_sharded(gres) for gres in parts])
    occupied = [(gres.type, gres.amount) for gres in whole]
    for gres in parts:
        cards = _sharded(gres)
        fewest = -(-gres.amount * totals.total() // max(shards.total(), 1))
        occupied.append((gres.type, fewest if cards is None else len(cards - (held or frozenset()))))
    used = _spread(occupied, totals)
    shards_used = _spread([(gres.type, gres.amount) for gres in parts], shards)
    taken = _spread(occupied[: len(whole)], totals)
    types = tuple(
        GpuType(kind, total, used[kind], shards[kind], shards_used[kind], shards[kind] * taken[kind] // total)
        for kind, total in totals.items()
    )
    counts = (totals.total(), used.total(), shards.total(), shards_used.total())
    return Gpus(types, *counts, False, None, None) if in_use is None else Gpus(types, *counts, True, held, shared)


def _amount(text: str, name: str) -> int:
    """A TRES list gives the sum without a type, and may repeat its parts with one."""
    found = [gres for gres in items(text) if gres.name == name]
    untyped = sum(gres.amount for gres in found if not gres.type)
    return max(untyped, sum(gres.amount for gres in found) - untyped)


class Request(NamedTuple):
    """What a job holds or asks for."""

    tres: str
    per_job: str
    per_node: str
    per_task: str
    per_socket: str
    nodes: int
    tasks: int
    sockets_per_node: int

    def amount(self, name: str) -> int:
        """How many of a GRES in all. It is in the TRES only where the site accounts for it."""
        if name not in "".join(self[:5]):
            return 0
        return (
            _amount(self.tres, name)
            or _amount(self.per_job, name)
            or _amount(self.per_node, name) * self.nodes
            or _amount(self.per_task, name) * self.tasks
            or _amount(self.per_socket, name) * self.sockets_per_node * self.nodes
        )
