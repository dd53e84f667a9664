"""GPUs, from Slurm's GRES and TRES strings. Malformed ones raise ValueError."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from exporter.sources.slurm.snapshot import Gpus, GpuType

_ITEM = re.compile(r"(?:[^,(]|\([^)]*\))+")
_COUNT = re.compile(r"(\d{1,15})([KMG]?)")
_SCALE = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}
_MAX_INDEX = 4096
_SHARES = re.compile(r"(?:^|,)(\d{1,15}|-)/(\d{1,15})")
SHARED = ("shard", "mps")  # the GRES that are parts of a GPU


class Gres(NamedTuple):
    name: str
    type: str
    amount: int
    detail: str  # what stands in its last brackets, such as IDX:0,3


def as_gpu(text: str, names: tuple[str, ...]) -> str:
    """A list of GRES or TRES, in which those with one of the `names` are called `gpu`."""
    return re.sub(rf"(?<![^,])(gres[:/])?(?:{'|'.join(names)})(?![^:=(,])", r"\1gpu", text) if names else text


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


def _shares(gres: Gres) -> list[tuple[int, int]]:
    """How many parts of each GPU are in use, and how many it has, from `2/8,-/8`. 22.05 gives indices instead."""
    return [(0 if used == "-" else int(used), int(total)) for used, total in _SHARES.findall(gres.detail)]


def _positions(gres: Gres, total: int, whole: list[Gres]) -> list[int] | None:
    """The index of the GPU that each of its shares stands for.

    A job's shares cover all of the node's GPUs. A node's cover one type, whose GPUs need not be neighbours: they are
    known only if all the others are held.
    """
    count = len(_shares(gres))
    others = {at for other in whole if other.type != gres.type for at in indices(other) or ()}
    positions = list(range(count)) if count >= total else [at for at in range(total) if at not in others]
    return positions if len(positions) == count else None


def _shared(gres: Gres, total: int, whole: list[Gres]) -> frozenset[int] | None:
    """The indices of the GPUs that have parts in use."""
    if not gres.amount or not (shares := _shares(gres)):
        return indices(gres)
    positions = _positions(gres, total, whole)
    return None if positions is None else frozenset(at for at, (used, _) in zip(positions, shares, strict=True) if used)


def _shared_count(gres: Gres, total: int, configured_items: list[Gres]) -> int:
    """How many GPUs have parts in use. Without device files Slurm does not say: the fewest that can hold them."""
    if shares := _shares(gres):
        return sum(bool(used) for used, _ in shares)
    if (cards := indices(gres)) is not None:
        return len(cards)
    return -(-gres.amount * total // max(sum(other.amount for other in configured_items if other.name == gres.name), 1))


def _blocked(gres: Gres, total: int, whole: list[Gres]) -> int | None:
    """The shards of the GPUs that are held whole, if Slurm says which those are."""
    held, positions = _union([indices(other) for other in whole]), _positions(gres, total, whole)
    if held is None or not positions:
        return None
    return sum(shards for at, (_, shards) in zip(positions, _shares(gres), strict=True) if at in held)


def _union(sets: list[frozenset[int] | None]) -> frozenset[int] | None:
    return None if None in sets else frozenset(at for one in sets for at in one or ())


def _distribute(entries: list[tuple[str, int]], capacity: Counter[str]) -> Counter[str]:
    """Amounts by type. Slurm may leave the type out: such an amount fills the types with capacity, unnamed first."""
    amounts: Counter[str] = Counter()
    unnamed_first = sorted(capacity, key=dict(entries).__contains__)
    for kind, amount in sorted(entries, key=lambda entry: entry[0] not in capacity):
        for candidate in [kind] if kind in capacity else unnamed_first:
            taken = min(amount, capacity[candidate] - amounts[candidate])
            amounts[candidate] += taken
            amount -= taken
    return amounts


@lru_cache(maxsize=4096)
def node_gpus(configured: str, in_use: str | None) -> Gpus:
    """From a node's Gres and GresUsed. `in_use` is None where the source cannot tell."""
    configured_items, used_items = list(items(configured)), list(items(in_use or ""))
    totals: Counter[str] = Counter()
    for gres in configured_items:
        if gres.name == "gpu" and gres.amount:
            totals[gres.type] += gres.amount
    if not totals:
        return Gpus()
    shards: Counter[str] = Counter()
    for gres in configured_items:
        if gres.name == "shard":
            shards[gres.type if gres.type in totals else next(iter(totals))] += gres.amount
    whole = [gres for gres in used_items if gres.name == "gpu"]
    parts = [gres for gres in used_items if gres.name in SHARED]
    sharded = [gres for gres in parts if gres.name == "shard"]
    count = totals.total()
    held, shared = _union([indices(gres) for gres in whole]), _union([_shared(gres, count, whole) for gres in parts])
    occupied = [(gres.type, gres.amount) for gres in whole]
    taken = _distribute(occupied, totals)
    used = _distribute(occupied + [(gres.type, _shared_count(gres, count, configured_items)) for gres in parts], totals)
    shards_used = _distribute([(gres.type, gres.amount) for gres in sharded], shards)
    # Beside indices, the amount is that of the GPUs and not of their shards.
    counted = not any(gres.amount and gres.detail.startswith("IDX") for gres in sharded)
    blocked = {kind: shards[kind] * taken[kind] // total for kind, total in totals.items()}
    blocked |= {gres.type: exact for gres in sharded if (exact := _blocked(gres, count, whole)) is not None}
    types = tuple(
        GpuType(kind, total, used[kind], shards[kind], shards_used[kind] if counted else None, blocked[kind])
        for kind, total in totals.items()
    )
    if in_use is None:
        return Gpus(types, count, used.total(), use_known=False, held=None, shared=None)
    return Gpus(types, count, used.total(), held=held, shared=shared, whole=taken.total())


def configured_gpus(node_reply: str, names: tuple[str, ...]) -> Gpus | None:
    """From `scontrol show node`. None if the reply has no Gres."""
    gres = re.search(r"\sGres=(\S+)", node_reply)
    return node_gpus(as_gpu(gres[1], names), None) if gres else None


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
        return self._exact(name) or _amount(self.per_socket, name) * self.sockets_per_node * self.nodes

    def gpus(self, started: bool) -> int | None:
        """None for a job that has started with a request for each socket: it may span fewer or more than it asked."""
        amount = self.amount("gpu")
        return None if started and amount and not self._exact("gpu") else amount

    def _exact(self, name: str) -> int:
        return (
            _amount(self.tres, name)
            or _amount(self.per_job, name)
            or _amount(self.per_node, name) * self.nodes
            or _amount(self.per_task, name) * self.tasks
        )


@lru_cache(maxsize=4096)
def whole_gpus(detail: str) -> int:
    """Those in a job's detail for one node."""
    return sum(gres.amount for gres in items(detail) if gres.name == "gpu")
