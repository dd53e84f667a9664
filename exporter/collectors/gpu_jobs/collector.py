"""Joins each round's GPU readings to the jobs that hold the cards."""

from collections.abc import Iterator, Sequence

import msgspec

from exporter.collectors.gpu_jobs.census import Census, Finder
from exporter.collectors.gpu_jobs.holding import Holder, Pace, Rules
from exporter.collectors.gpu_jobs.ledger import Book, Ledger, Outcome
from exporter.collectors.gpu_jobs.placement import place
from exporter.collectors.gpu_jobs.strays import stray_points
from exporter.collectors.gpu_jobs.totals import Totals
from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.errors import Failure
from exporter.core.latest import Latest, Stamped
from exporter.core.points import Point
from exporter.sources.devices.job_settings import JobSettings
from exporter.sources.devices.records import Fault, NodeReading
from exporter.sources.slurm.node_jobs.allocations import Allocation

_FORGET_SECONDS = 30 * 86400
_MAX_WAITING_ROUNDS = 64  # of GPU readings, while a round waits for Slurm


class _Node(msgspec.Struct, array_like=True):
    pace: Pace = msgspec.field(default_factory=Pace)
    votes: dict[str, str] = {}
    strays: dict[str, bool] = {}


class _Memory(msgspec.Struct):
    pace: Pace = msgspec.field(default_factory=Pace)  # of the rounds that had a list of jobs
    book: Book = msgspec.field(default_factory=Book)
    nodes: dict[str, _Node] = {}
    names: dict[str, set[str]] = {}
    user_names: bool = False  # whether they may be exported, as last known


def _holder(job: Allocation, user_names: bool) -> Holder:
    return Holder(job.label, job.user if user_names else None, job.account, job.partition, job.start, job.gpus)


class JobsCollector:
    def __init__(
        self,
        finder: Finder,
        readings: Latest[list[NodeReading]],
        settings: JobSettings,
        context: Context,
        *,
        interval: float,
        list_interval: float,
        view: str,
        local: bool,
    ) -> None:
        """`interval` is the time between GPU readings, and `list_interval` that between rounds with a list of jobs."""
        self._finder = finder
        self._readings = readings
        readings.keep = _MAX_WAITING_ROUNDS
        self._settings = settings
        self._host = None if local else context.host
        self._file = context.state.file(f"gpu-jobs-{view}", _Memory)
        self._interval = interval
        self._list_interval = list_interval
        self._view = view

    def collect(self, round: Round) -> Iterator[Point]:
        rounds = self._readings.take_until(round.time)
        latest = rounds.pop() if rounds and round.time - rounds[-1].time < self._interval else None
        for earlier in rounds:
            self._count_unconfirmed(earlier.record)
        readings = self._with_unread(latest, round.time)
        census = None
        try:
            census = self._finder.find([reading.node for reading in readings], round)
        finally:
            if not census:
                self._count_unconfirmed(readings)
        if not census:
            return
        locked = round.hold(self._file.locked())
        memory = self._file.load() or _Memory()
        # As when `--once` runs beside the daemon. Its sums would count twice, or replace that round's.
        counted = not locked or 0 <= memory.pace.time - round.time <= memory.pace.longest_step(self._list_interval)
        yield from self._round(memory, readings, census, round.time, counted=counted)
        if not counted:
            round.on_commit(lambda: self._file.save(memory))
        if census.failure:
            raise census.failure

    def _with_unread(self, latest: Stamped[list[NodeReading]] | None, time: float) -> list[NodeReading]:
        """The round's readings. If the source failed midway, the nodes that it did not get to are added as not read."""
        if not latest or not (latest.record or latest.complete):
            raise Failure("no GPU was read in this round, so no job is named: see the error of the gpu collector")
        if latest.complete or not self._host:
            return latest.record
        memory = self._file.load() or _Memory()
        unread = {*memory.nodes, *memory.book.holdings} - {reading.node for reading in latest.record}
        return [*latest.record, *(NodeReading(node, time, fault=Fault.FAILED) for node in sorted(unread))]

    def _rules(self, node: _Node) -> Rules:
        return Rules(self._settings.idle_below, self._settings.idle_after, node.pace.longest_step(self._interval))

    def _count_unconfirmed(self, readings: Sequence[NodeReading]) -> None:
        """A round without a list of jobs. It counts for each job that the next list shows to have gone on."""
        with self._file.locked():
            if not (memory := self._file.load()) or not memory.book.holdings:
                return
            for reading in readings:
                if node := memory.nodes.get(reading.node):
                    cards, rules = {card.uuid: card for card in reading.cards}, self._rules(node)
                    for holding in filter(None, memory.book.holdings.get(reading.node, {}).values()):
                        holding.read_unconfirmed(cards.get(holding.uuid or ""), reading.time, rules)
                    if not reading.fault:
                        node.pace.note(reading.time)
            self._file.save(memory)

    def _round(
        self, memory: _Memory, readings: Sequence[NodeReading], census: Census, time: float, *, counted: bool
    ) -> list[Point]:
        settings = self._settings
        if census.user_names is not None:
            memory.user_names = census.user_names
        held_before = {one.uuid for some in memory.book.holdings.values() for one in some.values() if one and one.uuid}
        ledger = Ledger(memory.book, self._view, time)
        outcomes: list[Outcome] = []
        points: list[Point] = []
        for reading in readings:
            if (tenants := census.nodes.get(reading.node)) is None:
                continue
            node = memory.nodes.get(reading.node) or memory.nodes.setdefault(reading.node, _Node())
            rules = self._rules(node)
            seats, free = place(reading, tenants, settings.slurm_index, node.votes)
            for seat in seats:
                holder = _holder(seat.job, memory.user_names) if seat.job else None
                outcomes.append(ledger.enter(reading.node, seat, holder, reading.time, rules))
            if tenants.held is None:
                outcomes += ledger.enter_rest_as_unknown(reading.node, rules)
            points += stray_points(reading, free, tenants, held_before, node.strays)
            if not reading.fault:
                node.pace.note(reading.time)
        memory.book = ledger.close()
        memory.nodes = {name: node for name, node in memory.nodes.items() if time - node.pace.time < _FORGET_SECONDS}

        step = time - memory.pace.time
        seconds = step if 0 < step <= memory.pace.longest_step(self._list_interval) else self._list_interval
        memory.pace.note(time)
        totals = Totals(time, None if counted else seconds, self._host or readings[0].node, self._view)
        listed = any(card.processes is not None for reading in readings for card in reading.cards)
        stray = sum(bool(point.fields["processes"]) for point in points) if listed else None
        points.append(totals.overall(outcomes, stray=stray, unanswered=census.unanswered))
        by_name = totals.by_name(outcomes, settings.totals, memory.names, complete=census.complete)
        return [*ledger.points, *points, *by_name]

    def close(self) -> None:
        self._finder.close()
