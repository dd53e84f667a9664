"""Takes one snapshot in each round, and derives every Slurm measurement from it."""

from collections.abc import Iterator

from exporter.collectors.slurm.capacity import capacities, capacity_points, partition_points
from exporter.collectors.slurm.classic import classic_points
from exporter.collectors.slurm.closing_zeros import ClosingZeros
from exporter.collectors.slurm.data_quality import jobs_hidden, quality_warnings, snapshot_point
from exporter.collectors.slurm.licenses import license_points
from exporter.collectors.slurm.nodes import node_point, power_points
from exporter.collectors.slurm.owners import ACCOUNT, USER, owner_points
from exporter.collectors.slurm.queue import queue_points, queues
from exporter.collectors.slurm.reservations import reservation_points
from exporter.collectors.slurm.scheduler import SchedulerPoints
from exporter.collectors.slurm.scopes import Scopes
from exporter.collectors.slurm.waits import wait_points
from exporter.collectors.slurm.workload import Workload
from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.errors import ConfigError, Failure
from exporter.core.latest import Latest
from exporter.core.points import Point
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Snapshot
from exporter.sources.slurm.source import SnapshotBuilder, Source


class SlurmCollector:
    def __init__(
        self, source: Source, settings: SlurmSettings, interval: float, context: Context, snapshots: Latest[Snapshot]
    ) -> None:
        self._source = source
        self._settings = settings
        self._interval = interval
        self._failure_log = context.failure_log
        self._snapshots = snapshots
        self._state = context.state

    def collect(self, round: Round) -> Iterator[Point]:
        settings = self._settings
        scheduler = SchedulerPoints(self._state)
        with self._source.transport.ask(round.time, round.deadline) as replies:
            # The nodes are processed while Slurm is still listing the jobs.
            builder = SnapshotBuilder(replies, self._source.parsers)
            scopes = Scopes(builder.partitions, settings.groups)
            capacity = capacities(builder.nodes, scopes)
            nodes = builder.nodes if settings.per_node else []
            yield from (node_point(replies.time, node, user_names=False) for node in nodes if not node.reason_user)
            yield from power_points(replies.time, builder.nodes)
            with_reason = [node for node in nodes if node.reason_user]  # whether to name that user is not known yet
            round.before_wait()
            try:
                workload = Workload(builder.arriving_jobs(), scopes)
                snapshot = builder.snapshot()
            except Failure:  # otherwise the round would show only the healthy nodes
                yield from (node_point(replies.time, node, user_names=bool(settings.per_user)) for node in with_reason)
                raise
        time = snapshot.time
        self._snapshots.put(time, snapshot, fresh_for=2 * self._interval + settings.timeout)

        user_names = settings.per_user or snapshot.public
        yield from (node_point(time, node, user_names=user_names) for node in with_reason)
        hidden = jobs_hidden(snapshot)
        zeros = ClosingZeros(self._state, complete=snapshot.complete and hidden is False)
        if builder.corrected:
            workload = Workload(snapshot.jobs, scopes)
        queue = queues(workload, scopes)
        yield from classic_points(time, capacity, queue)
        yield from capacity_points(time, capacity)
        yield from partition_points(time, snapshot.partitions)
        yield from queue_points(time, queue, zeros)
        yield from wait_points(time, workload, scopes, self._interval)
        if user_names and settings.per_user is not False:
            yield from owner_points(USER, time, workload, settings.max_names, zeros)
        if settings.per_account:
            yield from owner_points(ACCOUNT, time, workload, settings.max_names, zeros)
        zeros.save_after(round)
        if snapshot.scheduler:
            yield from scheduler.points(round, time, snapshot.scheduler)
        yield from license_points(snapshot)
        yield from reservation_points(snapshot)
        self._failure_log.report(quality_warnings(snapshot, scopes))
        yield snapshot_point(snapshot, hidden)
        for name in scopes.clashes:
            raise ConfigError(f"slurm.groups.{name}: Slurm has a partition of that name: rename the group")

    def close(self) -> None:
        self._source.transport.close()
