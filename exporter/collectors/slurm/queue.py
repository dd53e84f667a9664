"""Each scope's jobs: by state, by reason, and the backlog."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from exporter.collectors.slurm.closing_zeros import ClosingZeros
from exporter.collectors.slurm.scopes import TAGS, Scope, Scopes
from exporter.collectors.slurm.workload import BLOCKERS, JobTotals, Workload
from exporter.core.points import Field, Measurement, Metrics, Point

_ENDED = ("completed", "cancelled", "failed", "timeout", "node_fail", "preempted", "boot_fail", "deadline")
_STATES = {
    "pending": "Jobs that are waiting, for any reason.",
    "running": "Jobs that are running, or holding nodes that are still booting.",
    "suspended": "Suspended jobs.",
    "completing": "Jobs that have ended and are cleaning up.",
    **{state: f"Jobs that ended as {state.upper()}." for state in (*_ENDED, "out_of_memory")},
    "other": "Jobs in any other state.",
}

ACTIVE_FIELDS = {
    "running_jobs": Field(int, "Running jobs."),
    "running_cpus": Field(int, "CPUs held by running jobs."),
    "running_gpus": Field(int, "GPUs held by running jobs."),
    "pending_jobs": Field(int, "Pending jobs."),
    "pending_cpus": Field(int, "CPUs requested by pending jobs."),
    "pending_gpus": Field(int, "GPUs requested by pending jobs."),
}
QUEUE = Measurement(
    "slurm_queue",
    "What the jobs hold and request. An array task is one job. A job that waits in two partitions counts in both. "
    "The backlog and the five other kinds of pending job sum to `pending_jobs`.",
    tags=TAGS,
    fields=ACTIVE_FIELDS
    | {
        "backlog_jobs": Field(int, "Pending jobs that would start now if resources were free."),
        "backlog_cpus": Field(int, "CPUs requested by the backlog."),
        "backlog_gpus": Field(int, "GPUs requested by the backlog."),
        "held_jobs": Field(int, "Pending jobs that are held."),
        "dependent_jobs": Field(int, "Pending jobs that wait for other jobs."),
        "deferred_jobs": Field(int, "Pending jobs that wait for their begin time or their reservation."),
        "throttled_jobs": Field(int, "Pending array tasks beyond their array's `%` limit."),
        "limited_jobs": Field(int, "Pending jobs that a QOS, an account or a partition does not let start."),
    },
)
JOBS = Measurement(
    "slurm_jobs",
    "Jobs by state. One that has ended counts until Slurm forgets it (MinJobAge, by default 5 minutes).",
    tags=TAGS,
    fields={state: Field(int, meaning) for state, meaning in _STATES.items()},
    metrics=Metrics(states=tuple(_STATES)),
)
PENDING = Measurement(
    "slurm_pending",
    "Pending jobs by reason. A reason that no job has any more gets one closing zero.",
    tags=TAGS | {"reason": "Slurm's reason code, such as `Priority`, or `Other` for free text."},
    fields={
        "jobs": Field(int, "Pending jobs."),
        "cpus": Field(int, "CPUs requested by pending jobs."),
        "gpus": Field(int, "GPUs requested by pending jobs."),
    },
)


@dataclass
class Queue:
    states: defaultdict[str, JobTotals] = field(default_factory=lambda: defaultdict(JobTotals))
    by_blocker: defaultdict[str, JobTotals] = field(default_factory=lambda: defaultdict(JobTotals))
    reasons: defaultdict[str, JobTotals] = field(default_factory=lambda: defaultdict(JobTotals))


def queues(workload: Workload, scopes: Scopes) -> dict[Scope, Queue]:
    found = {scope: Queue() for scope in scopes}
    sums = workload.total(attrgetter("partitions", "phase", "blocker", "reason"))
    for (partitions, phase, blocker, reason), amount in sums.items():
        for scope in scopes.containing(partitions):
            queue = found[scope]
            places = [(queue.states, phase if phase in _STATES else "other")]
            if phase == "pending":
                closed = blocker in (None, "throttled") and scopes.closed_reason(scope, partitions)
                kind = "limited" if closed else blocker or "backlog"
                places += [(queue.by_blocker, kind), (queue.reasons, closed or reason)]
            for table, name in places:
                table[name] = table[name].plus(amount)
    return found


def queue_points(time: float, found: Mapping[Scope, Queue], zeros: ClosingZeros) -> Iterator[Point]:
    for scope, queue in found.items():
        yield QUEUE.point(
            time,
            *scope,
            **queue.states["running"].fields("running"),
            **queue.states["pending"].fields("pending"),
            **queue.by_blocker["backlog"].fields("backlog"),
            **{f"{name}_jobs": queue.by_blocker[name].jobs for name in BLOCKERS},
        )
        yield JOBS.point(time, *scope, **{state: queue.states[state].jobs for state in _STATES})
    yield from zeros.points(
        PENDING,
        time,
        {(*scope, code): amount._asdict() for scope, queue in found.items() for code, amount in queue.reasons.items()},
    )
