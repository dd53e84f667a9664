"""The cluster, its partitions and the configured groups: each counts a node or job once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from exporter.sources.slurm.snapshot import Partition

TAGS = {
    "scope": "`cluster`, `partition` or `group`. Partitions and groups overlap, so take totals from `cluster`.",
    "partition": "The partition's or group's name, or `all` for the cluster.",
}


class Scope(NamedTuple):
    kind: str
    name: str


CLUSTER = Scope("cluster", "all")
# The states in which a partition starts no job, with the reason that Slurm gives for each.
CLOSED = {"down": "PartitionDown", "inactive": "PartitionInactive"}


class Scopes:
    def __init__(self, partitions: Sequence[Partition], groups: Mapping[str, Sequence[str]]) -> None:
        self.partitions = names = dict.fromkeys(partition.name for partition in partitions)
        self._states = {partition.name: partition.state or "" for partition in partitions}
        self.clashes = [name for name in groups if name in names]
        self.unknown = [(name, member) for name in groups for member in groups[name] if member not in names]
        self._members = {Scope("partition", name): {name} for name in names}
        for name, members in groups.items():
            if name not in names and (known := names.keys() & members):
                self._members[Scope("group", name)] = known
        self._containing: dict[tuple[str, ...], list[Scope]] = {}

    def __iter__(self) -> Iterator[Scope]:
        return iter([CLUSTER, *self._members])

    def containing(self, partitions: tuple[str, ...]) -> list[Scope]:
        """The scopes in which a node or job of these partitions counts."""
        if partitions not in self._containing:
            inside = [scope for scope, members in self._members.items() if not members.isdisjoint(partitions)]
            self._containing[partitions] = [CLUSTER, *inside]
        return self._containing[partitions]

    def any_open(self, partitions: tuple[str, ...]) -> bool:
        """Whether one of them is known to start jobs."""
        return any(self._states.get(name) in ("up", "drain") for name in partitions)

    def closed_reason(self, scope: Scope, partitions: tuple[str, ...]) -> str | None:
        """Why a job of these partitions cannot start within `scope`, if all its partitions there are closed."""
        inside = [name for name in partitions if scope == CLUSTER or name in self._members[scope]]
        reasons = {CLOSED.get(self._states.get(name, "")) for name in inside}
        return None if None in reasons else min(filter(None, reasons), default=None)
