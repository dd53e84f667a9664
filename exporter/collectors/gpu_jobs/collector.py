"""Joins each round's GPU readings to the jobs that hold the cards."""

from collections.abc import Iterator, Sequence

import msgspec

from exporter.collectors.gpu_jobs.assignment import assign
from exporter.collectors.gpu_jobs.excerpts import excerpts
from exporter.collectors.gpu_jobs.job_source import JobListing, JobSource
from exporter.collectors.gpu_jobs.mig import with_instances
from exporter.collectors.gpu_jobs.totals import TotalPoints
from exporter.collectors.gpu_jobs.tracker import UsageState, UsageTracker
from exporter.collectors.gpu_jobs.unallocated import unallocated_points
from exporter.collectors.gpu_jobs.usage import Cadence, IdleRules, JobInfo
from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.errors import Failure
from exporter.core.latest import Latest, Stamped
from exporter.core.points import Point
from exporter.sources.devices.job_settings import JobSettings
from exporter.sources.devices.records import Fault, NodeReading
from exporter.sources.slurm.node_jobs.allocations import Allocation

_EXPIRY_SECONDS = 30 * 86400  # of the state of a node that is not read
_MAX_WAITING_ROUNDS = 64  # of GPU readings, while a round waits for Slurm


class _NodeState(msgspec.Struct, array_like=True):
    cadence: Cadence = msgspec.field(default_factory=Cadence)
    votes: dict[str, str] = {}
    unallocated: dict[str, bool] = {}


class _SavedState(msgspec.Struct, rename={"cadence": "pace", "usage": "book"}):
    cadence: Cadence = msgspec.field(default_factory=Cadence)  # of the job listings
    usage: UsageState = msgspec.field(default_factory=UsageState)
    nodes: dict[str, _NodeState] = {}
    names: dict[str, set[str]] = {}
    user_names: bool = False  # whether they may be exported, as last known


def _job_info(job: Allocation, user_names: bool) -> JobInfo:
    return JobInfo(job.label, job.user if user_names else None, job.account, job.partition, job.start, job.gpus)


class JobsCollector:
    def __init__(
        self,
        source: JobSource,
        readings: Latest[list[NodeReading]],
        settings: JobSettings,
        context: Context,
        *,
        interval: float,
        list_interval: float,
        view: str,
        local: bool,
    ) -> None:
        """`interval` is the time between GPU readings, and `list_interval` the time between job listings."""
        self._source = source
        self._readings = readings
        readings.keep = _MAX_WAITING_ROUNDS
        self._settings = settings
        self._host = None if local else context.host
        self._failure_log = context.failure_log
        self._file = context.state.file(f"gpu-jobs-{view}", _SavedState)
        self._interval = interval
        self._list_interval = list_interval
        self._view = view

    def collect(self, round: Round) -> Iterator[Point]:
        rounds = self._readings.take_until(round.time)
        latest = rounds.pop() if rounds and round.time - rounds[-1].time < self._interval else None
        for earlier in rounds:
            self._count_unconfirmed(earlier.record)
        readings = self._with_unread(latest, round.time)
        listing = None
        try:
            listing = self._source.list_jobs([reading.node for reading in readings], round)
        finally:
            if not listing:
                self._count_unconfirmed(readings)
        if not listing:
            return
        locked = round.hold(self._file.locked())
        saved = self._file.load() or _SavedState()
        # Another process, such as `--once` beside the daemon, may have counted this time. It must not be summed twice.
        counted = not locked or 0 <= saved.cadence.time - round.time <= saved.cadence.longest_step(self._list_interval)
        yield from self._round(saved, readings, listing, round.time, counted=counted)
        if not counted:
            round.on_commit(lambda: self._file.save(saved))
        if listing.failure:
            raise listing.failure

    def _with_unread(self, latest: Stamped[list[NodeReading]] | None, time: float) -> list[NodeReading]:
        """The round's readings. If the source failed midway, the nodes that it did not reach are added as failed."""
        if not latest or not (latest.record or latest.complete):
            raise Failure("cannot attribute jobs, because no GPU was read in this round: see the gpu collector's error")
        if latest.complete or not self._host:
            return latest.record
        saved = self._file.load() or _SavedState()
        unread = {*saved.nodes, *saved.usage.gpus} - {reading.node for reading in latest.record}
        return [*latest.record, *(NodeReading(node, time, fault=Fault.FAILED) for node in sorted(unread))]

    def _rules(self, node: _NodeState) -> IdleRules:
        longest_step = node.cadence.longest_step(self._interval)
        return IdleRules(self._settings.idle_below, self._settings.idle_after, longest_step)

    def _count_unconfirmed(self, readings: Sequence[NodeReading]) -> None:
        """Keep the readings of a round without a job listing. They count for the jobs that the next listing has."""
        with self._file.locked():
            if not (saved := self._file.load()) or not saved.usage.gpus:
                return
            for reading in readings:
                if node := saved.nodes.get(reading.node):
                    cards, rules = {card.uuid: card for card in with_instances(reading).cards}, self._rules(node)
                    for usage in filter(None, saved.usage.gpus.get(reading.node, {}).values()):
                        usage.add_unconfirmed_reading(cards.get(usage.uuid or ""), reading.time, rules)
                    if not reading.fault:
                        node.cadence.observe(reading.time)
            self._file.save(saved)

    def _round(
        self, saved: _SavedState, readings: Sequence[NodeReading], listing: JobListing, time: float, *, counted: bool
    ) -> list[Point]:
        settings = self._settings
        if listing.user_names is not None:
            saved.user_names = listing.user_names
        held_before = {one.uuid for some in saved.usage.gpus.values() for one in some.values() if one and one.uuid}
        tracker = UsageTracker(saved.usage, self._view, time, settings.stalled_after)
        points: list[Point] = []
        for reading in readings:
            if (node_jobs := listing.nodes.get(reading.node)) is None:
                continue
            node = saved.nodes.get(reading.node) or saved.nodes.setdefault(reading.node, _NodeState())
            rules = self._rules(node)
            assignments, free = assign(reading, node_jobs, settings.slurm_index.replace("rsmi", "nvml"), node.votes)
            for assignment in assignments:
                job_info = _job_info(assignment.job, saved.user_names) if assignment.job else None
                tracker.update(reading.node, assignment, job_info, reading.time, rules)
            if node_jobs.held is None:
                tracker.mark_rest_unknown(reading.node, rules)
            points += unallocated_points(reading, free, node_jobs, held_before, node.unallocated)
            if not reading.fault:
                node.cadence.observe(reading.time)
        if npus := [one for one in readings if one.vendor == "ascend" and one.node in listing.nodes]:
            hint = 'name their GRES under [slurm], as in gpu_gres = ["npu"]'
            none = [one.node for one in npus if listing.nodes[one.node].total == 0]
            self._failure_log.report({"NPUs": f"Slurm counts none on {none[0]}: {hint}" if none else None})
        saved.usage = tracker.close()
        results = tracker.results
        saved.nodes = {name: node for name, node in saved.nodes.items() if time - node.cadence.time < _EXPIRY_SECONDS}

        step = time - saved.cadence.time
        seconds = step if 0 < step <= saved.cadence.longest_step(self._list_interval) else self._list_interval
        saved.cadence.observe(time)
        totals = TotalPoints(time, None if counted else seconds, self._host or readings[0].node, self._view)
        listed = any(card.processes is not None for reading in readings for card in reading.cards)
        stray = sum(bool(point.fields["processes"]) for point in points) if listed else None
        points += totals.overall(results, stray=stray, unresolved=listing.unresolved)
        points += excerpts(tracker.points, saved.names, saved.nodes)
        by_name = totals.by_name(results, settings.totals, saved.names, complete=listing.complete)
        idle = totals.idle_jobs(results, saved.names, by_user="user" in settings.totals, complete=listing.complete)
        return [*tracker.points, *points, *by_name, *idle]

    def close(self) -> None:
        self._source.close()
