"""The jobs on the nodes that were read, as the head node or a node itself finds them."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from exporter.core.contracts import Round
from exporter.core.errors import Failure
from exporter.sources.devices.records import Process
from exporter.sources.slurm.node_jobs.allocations import Allocation


class Tenants(NamedTuple):
    """One node's jobs."""

    jobs: Sequence[Allocation]  # with those that hold no GPU, where they are known
    owner: Callable[[Process], str | None]  # the id or SLUID of a process's job
    total: int | None = None  # the GPUs that Slurm has on it
    held: frozenset[int] | None = frozenset()  # the indices in use, also by jobs not in `jobs`; None if unknown
    shared: frozenset[int] = frozenset()  # those with shards in use
    others: frozenset[str] = frozenset()  # the ids of its jobs that asked for no GPU and are not in `jobs`
    suspended: frozenset[int] = frozenset()  # the ids of those known to be suspended


class Census(NamedTuple):
    nodes: Mapping[str, Tenants]
    user_names: bool | None  # whether they may be exported; None if Slurm has not said in this round
    unanswered: int = 0
    failure: Failure | None = None  # of the questions: what was known before still holds
    complete: bool = True  # else a record of Slurm's could not be read


class Finder(Protocol):
    def find(self, nodes: Sequence[str], round: Round) -> Census | None:
        """None if no list of jobs is due in this round. Raises Failure if one is, and there is none."""

    def close(self) -> None: ...
