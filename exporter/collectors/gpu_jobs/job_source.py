"""The jobs on the GPU nodes, as listed by the head node or by a node itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from exporter.core.contracts import Round
from exporter.core.errors import Failure
from exporter.sources.devices.records import Process
from exporter.sources.slurm.node_jobs.allocations import Allocation


class NodeJobs(NamedTuple):
    """One node's jobs."""

    jobs: Sequence[Allocation]  # including those that hold no GPU, where they are known
    owner: Callable[[Process], str | None]  # the id or SLUID of a process's job
    total: int | None = None  # the GPUs that Slurm has on it
    held: frozenset[int] | None = frozenset()  # the indices in use, also by jobs not in `jobs`; None if unknown
    shared: frozenset[int] = frozenset()  # those with shards in use
    others: frozenset[str] = frozenset()  # the ids of its jobs that asked for no GPU and are not in `jobs`
    suspended: frozenset[int] = frozenset()  # the ids of those known to be suspended
    mig_types: bool = False  # Slurm has types on it that name MIG profiles


class JobListing(NamedTuple):
    nodes: Mapping[str, NodeJobs]
    user_names: bool | None  # whether they may be exported; None if Slurm has not said in this round
    unresolved: int = 0  # jobs whose details are missing
    failure: Failure | None = None  # of the job detail query; cached details are still valid
    complete: bool = True  # false if one of Slurm's records could not be read


class JobSource(Protocol):
    def list_jobs(self, nodes: Sequence[str], round: Round) -> JobListing | None:
        """None if no listing is due in this round. Raises Failure if one is due but unavailable."""

    def close(self) -> None: ...
