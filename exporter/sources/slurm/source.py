"""A source is a transport that fetches Slurm's raw replies, and the parsers for their format."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol, TypeVar

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.slurm.crosscheck import confirmed_nodes, with_allocated_gpus
from exporter.sources.slurm.snapshot import Controller, Job, License, Node, Partition, Reservation, Scheduler, Snapshot

T = TypeVar("T")

ESSENTIAL = ("nodes", "partitions", "jobs")
EXTRAS = ("config", "diag", "licenses", "reservations")

Chunks = Iterable[bytes]
# A parser appends a short description of each record that it skips, and raises Failure if it can read nothing.
Parser = Callable[[Chunks, list[str]], T]


class Parsers(NamedTuple):
    nodes: Parser[list[Node]]
    partitions: Parser[list[Partition]]
    jobs: Parser[list[Job]]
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
    """Builds a snapshot in two steps, so that the nodes can be used while the jobs are still on their way."""

    def __init__(self, replies: Replies, parsers: Parsers) -> None:
        self._replies = replies
        self._parsers = parsers
        self._unreadable: list[str] = []
        self._failures: dict[str, str] = {}
        self._incomplete: set[str] = set()
        # Only some sources show the nodes that do not exist yet.
        nodes = [node for node in self._essential("nodes", parsers.nodes) if node.base != "FUTURE"]
        self.partitions = self._essential("partitions", parsers.partitions)
        known = "partitions" not in self._incomplete
        self.nodes = confirmed_nodes(nodes, self.partitions, self._unreadable) if known else nodes

    def snapshot(self) -> Snapshot:
        parsers = self._parsers
        jobs = self._essential("jobs", parsers.jobs)
        self._unreadable += [
            f"array {job.id} has more tasks than are listed: start slurmrestd with SLURM_BITSTR_LEN=0"
            for job in jobs
            if "..." in job.label
        ]
        return Snapshot(
            nodes=self.nodes,
            partitions=self.partitions,
            jobs=with_allocated_gpus(jobs, self.nodes),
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
        if (chunks := self._replies.read(query)) is None:
            raise Failure(f"the source has no {query} reply: if this is a capture, check that all its files are there")
        before = len(self._unreadable)
        records = parse(chunks, self._unreadable)
        if not records and len(self._unreadable) > before:  # counting zero of them would be a guess
            raise Failure(
                f"none of Slurm's {query} can be read ({self._unreadable[before]}): "
                "report this as a bug, and attach the folder that `cluster-exporter capture` writes"
            )
        if len(self._unreadable) > before:
            self._incomplete.add(query)
        return records

    def _extra(self, query: str, parse: Parser[T]) -> T | None:
        try:
            chunks = self._replies.read(query)
            return None if chunks is None else parse(chunks, self._unreadable)
        except Failure as failure:
            self._failures[query] = str(failure)
            return None
