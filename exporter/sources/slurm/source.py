"""A source is a transport that fetches Slurm's raw replies, and the parsers for their format."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, islice
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.slurm.crosscheck import active_jobs, allocated_gpus, confirmed_nodes
from exporter.sources.slurm.snapshot import Controller, Job, License, Node, Partition, Reservation, Scheduler, Snapshot

T = TypeVar("T")

ESSENTIAL = ("nodes", "partitions", "jobs")
EXTRAS = ("config", "diag", "licenses", "reservations")
_BATCH_JOBS = 500

Chunks = Iterable[bytes]
# A parser appends a short description of each record that it skips, and raises Failure if it can read nothing.
Parser = Callable[[Chunks, list[str]], T]


class Parsers(NamedTuple):
    nodes: Parser[list[Node]]
    partitions: Parser[list[Partition]]
    jobs: Parser[Iterable[Job]]
    config: Parser[Controller]
    diag: Parser[Scheduler]
    licenses: Parser[list[License]]
    reservations: Parser[list[Reservation]]


class Replies(NamedTuple):
    """One round's replies. They are read once each, in the order of ESSENTIAL and EXTRAS."""

    time: float
    asker: str | None
    read: Callable[[str], Chunks | None]  # None for an extra that this source does not offer


class Transport(Protocol):
    def ask(self, time: float, deadline: Deadline) -> AbstractContextManager[Replies]: ...

    def close(self) -> None: ...


class Source(NamedTuple):
    transport: Transport
    parsers: Parsers


class StaticTransport:
    """For the demo and tests. `replies_at` is given the round's time, and returns them by query."""

    def __init__(self, replies_at: Callable[[float], Mapping[str, bytes]]) -> None:
        self._replies_at = replies_at

    @contextmanager
    def ask(self, time: float, deadline: Deadline) -> Iterator[Replies]:
        replies = self._replies_at(time)
        yield Replies(time, None, lambda query: [replies[query]] if query in replies else None)

    def close(self) -> None:
        pass


class SnapshotBuilder:
    """Builds a snapshot in steps, so that the nodes and the first jobs can be used while the rest is on its way."""

    def __init__(self, replies: Replies, parsers: Parsers) -> None:
        self._replies = replies
        self._parsers = parsers
        self._unreadable: list[str] = []
        self._failures: dict[str, str] = {}
        self._incomplete: set[str] = set()
        self._jobs: list[Job] = []
        self._active: list[Job] = []
        self._batches = self._read_jobs()
        self.corrected = False  # whether the snapshot's jobs differ from those that arrived
        # Only some sources show the nodes that do not exist yet.
        nodes = [node for node in self._essential("nodes", parsers.nodes) if node.base != "FUTURE"]
        self.partitions = self._essential("partitions", parsers.partitions)
        known = "partitions" not in self._incomplete
        self.nodes = confirmed_nodes(nodes, self.partitions, self._unreadable) if known else nodes

    def arriving_jobs(self) -> Iterator[Job]:
        """The jobs as Slurm lists them, for work that need not wait for the last. `snapshot` may correct their GPUs."""
        return chain.from_iterable(self._batches)

    def _read_jobs(self) -> Iterator[list[Job]]:
        cut = []
        with self._reply("jobs", self._jobs) as chunks:
            jobs = iter(self._parsers.jobs(chunks, self._unreadable))
            while batch := list(islice(jobs, _BATCH_JOBS)):
                self._jobs += batch
                self._active += active_jobs(batch)
                cut += [job.id for job in batch if "..." in job.label]
                yield batch
        self._unreadable += [
            f"array {number} has more tasks than are listed: start slurmrestd with SLURM_BITSTR_LEN=0" for number in cut
        ]

    def snapshot(self) -> Snapshot:
        parsers, jobs = self._parsers, self._jobs
        deque(self._batches, maxlen=0)  # those that nobody has taken yet
        if gpus := allocated_gpus(self._active, self.nodes):
            jobs = [replace(job, gpus=gpus[job.id]) if job.id in gpus else job for job in jobs]
            self.corrected = True
        return Snapshot(
            nodes=self.nodes,
            partitions=self.partitions,
            jobs=jobs,
            time=self._replies.time,
            asker=self._replies.asker,
            controller=self._extra("config", parsers.config),
            scheduler=self._extra("diag", parsers.diag),
            licenses=self._extra("licenses", parsers.licenses),
            reservations=self._extra("reservations", parsers.reservations),
            unreadable=self._unreadable,
            failures=self._failures,
            complete=self._incomplete.isdisjoint(("partitions", "jobs")),
        )

    def _essential(self, query: str, parse: Parser[list[T]]) -> list[T]:
        records: list[T] = []
        with self._reply(query, records) as chunks:
            records += parse(chunks, self._unreadable)
        return records

    @contextmanager
    def _reply(self, query: str, records: Sized) -> Iterator[Chunks]:
        """An essential reply, which the block parses into `records`."""
        if (chunks := self._replies.read(query)) is None:
            raise Failure(f"the source has no {query} reply: if this is a capture, check that all its files are there")
        before = len(self._unreadable)
        yield chunks
        if not records and len(self._unreadable) > before:  # counting zero of them would be a guess
            raise Failure(
                f"none of Slurm's {query} can be read ({self._unreadable[before]}): "
                "report this as a bug, and attach the folder that `cluster-exporter capture` writes"
            )
        if len(self._unreadable) > before:
            self._incomplete.add(query)

    def _extra(self, query: str, parse: Parser[T]) -> T | None:
        try:
            chunks = self._replies.read(query)
            return None if chunks is None else parse(chunks, self._unreadable)
        except Failure as failure:
            self._failures[query] = str(failure)
            return None
