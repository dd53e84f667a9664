"""Joins each round's GPU readings to the jobs that hold the cards."""

from collections.abc import Iterator, Sequence

import msgspec

from exporter.collectors.contract import Latest, Round
from exporter.collectors.jobs.census import Census, Finder
from exporter.collectors.jobs.holding import Holder, Pace, Rules
from exporter.collectors.jobs.ledger import Book, Ledger, Outcome
from exporter.collectors.jobs.placement import place
from exporter.collectors.jobs.strays import stray_points
from exporter.collectors.jobs.totals import Totals
from exporter.context import Context
from exporter.gpu.job_settings import JobSettings
from exporter.gpu.reading import NodeReading
from exporter.points import Point
from exporter.slurm.allocations import Allocation

_FORGET_SECONDS = 30 * 86400


class _Node(msgspec.Struct, array_like=True):
    pace: Pace = msgspec.field(default_factory=Pace)
    votes: dict[str, str] = {}
    strays: dict[str, bool] = {}


class _Memory(msgspec.Struct):
    pace: Pace = msgspec.field(default_factory=Pace)
    book: Book = msgspec.field(default_factory=Book)
    nodes: dict[str, _Node] = {}
    names: dict[str, set[str]] = {}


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
        view: str,
        local: bool,
    ) -> None:
        self._finder = finder
        self._readings = readings
        self._settings = settings
        self._host = None if local else context.host
        self._file = context.state.file(f"gpu-jobs-{view}", _Memory)
        self._interval = interval
        self._view = view

    def collect(self, round: Round) -> Iterator[Point]:
        latest = self._readings.get()
        # The collector that failed has said so.
        if not latest or not latest.record or round.time - latest.time >= self._interval:
            return
        if not (census := self._finder.find([reading.node for reading in latest.record], round)):
            return
        with self._file.locked():
            memory = self._file.load() or _Memory()
            points = self._round(memory, latest.record, census, round.time)
            self._file.save(memory)
        yield from points
        if census.failure:
            raise census.failure

    def _round(self, memory: _Memory, readings: Sequence[NodeReading], census: Census, time: float) -> list[Point]:
        settings = self._settings
        held_before = {one.uuid for some in memory.book.holdings.values() for one in some.values() if one and one.uuid}
        ledger = Ledger(memory.book, self._view, time)
        outcomes: list[Outcome] = []
        points: list[Point] = []
        for reading in readings:
            if (tenants := census.nodes.get(reading.node)) is None:
                continue
            node = memory.nodes.get(reading.node) or memory.nodes.setdefault(reading.node, _Node())
            rules = Rules(settings.idle_below, settings.idle_after, node.pace.longest_step(self._interval))
            seats, free = place(reading, tenants, settings.slurm_index, node.votes)
            for seat in seats:
                holder = _holder(seat.job, census.user_names) if seat.job else None
                outcomes.append(ledger.enter(reading.node, seat, holder, reading.time, rules))
            points += stray_points(reading, free, tenants, held_before, node.strays)
            if not reading.fault:
                node.pace.note(reading.time)
        memory.book = ledger.close()
        memory.nodes = {name: node for name, node in memory.nodes.items() if time - node.pace.time < _FORGET_SECONDS}

        step = time - memory.pace.time
        seconds = step if 0 < step <= memory.pace.longest_step(self._interval) else self._interval
        memory.pace.note(time)
        totals = Totals(time, seconds, self._host or readings[0].node, self._view)
        stray = sum(bool(point.fields["processes"]) for point in points)
        points.append(totals.overall(outcomes, stray=stray, unanswered=census.unanswered))
        return [*ledger.points, *points, *totals.by_name(outcomes, settings.totals, memory.names)]

    def close(self) -> None:
        self._finder.close()
