"""Groups identical job records. Every job count is a sum over these groups."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from exporter.collectors.slurm.scopes import CLOSED, Scopes
from exporter.sources.slurm.snapshot import PENDING, RUNNING, Job

K = TypeVar("K", bound=Hashable)

_BLOCKER_REASONS = {
    "held": ("JobHeld", "JobHold", "ReservationDeleted", "ReservationInvalid"),
    "dependent": ("Dependency",),
    "deferred": ("BeginTime", "Reservation"),
    "throttled": ("JobArrayTaskLimit",),
    "limited": ("QOS", "Assoc", "Max", "Account", "Invalid", "Partition", "BadConstraints"),
}
BLOCKERS = tuple(_BLOCKER_REASONS)
_HELD_STATES = ("requeue_hold", "special_exit", "resv_del_hold")


class JobTotals(NamedTuple):
    jobs: int = 0
    cpus: int = 0
    gpus: int | None = 0  # None if the source cannot tell for one of the jobs

    def plus(self, other: "JobTotals") -> "JobTotals":
        gpus = None if self.gpus is None or other.gpus is None else self.gpus + other.gpus
        return JobTotals(self.jobs + other.jobs, self.cpus + other.cpus, gpus)

    def fields(self, prefix: str) -> dict[str, int | None]:
        return {f"{prefix}_jobs": self.jobs, f"{prefix}_cpus": self.cpus, f"{prefix}_gpus": self.gpus}


class JobGroup(NamedTuple):
    """Jobs that differ only in their ids and times."""

    phase: str  # running, pending, or any other state
    blocker: str | None  # what keeps pending jobs out of the backlog
    reason: str
    partitions: tuple[str, ...]
    user: str
    account: str
    amount: JobTotals


@lru_cache(maxsize=1024)
def blocker(state: str, reason: str) -> str | None:
    if state in _HELD_STATES:
        return "held"
    return next((name for name, starts in _BLOCKER_REASONS.items() if reason.startswith(starts)), None)


def _group(job: Job, tasks: int) -> JobGroup:
    phase = "running" if job.state in RUNNING else "pending" if job.state in PENDING else job.state
    blocked = blocker(job.state, job.reason) if phase == "pending" else None
    amount = JobTotals(tasks, tasks * job.cpus, job.gpus and tasks * job.gpus)
    return JobGroup(phase, blocked, job.reason, job.partitions, job.user, job.account, amount)


def _heterogeneous(components: list[Job]) -> Iterator[JobGroup]:
    """One job in each partition that it has a component in. Its CPUs and GPUs are where they are."""
    groups = [_group(job, 1) for job in sorted(components, key=attrgetter("id"))]
    everywhere = tuple({name: None for job in components for name in job.partitions})
    yield groups[0]._replace(partitions=everywhere, amount=JobTotals(jobs=1))
    for group in groups:
        yield group._replace(amount=group.amount._replace(jobs=0))


def free_to_start(jobs: Iterable[Job], arrays: Iterable[Job]) -> dict[int, int]:
    """By job id, how many tasks of each pending array its `%` limit lets start."""
    limited = [job for job in arrays if "%" in job.label and job.state in PENDING]
    if not limited:
        return {}
    running = Counter(job.label.partition("_")[0] for job in jobs if job.state in RUNNING and "_" in job.label)
    startable = {}
    for job in limited:
        limit = job.label.rpartition("%")[2].rstrip("]")
        if limit.isdecimal() and int(limit):
            startable[job.id] = min(job.count, max(int(limit) - running[job.label.partition("_")[0]], 0))
    return startable


class Workload:
    def __init__(self, jobs: Iterable[Job], scopes: Scopes) -> None:
        """Goes through `jobs` once, so it can keep up with their arrival."""
        identical: defaultdict[tuple[object, ...], list[Job]] = defaultdict(list)
        components: defaultdict[str, list[Job]] = defaultdict(list)
        arrays = []
        closed = frozenset(CLOSED.values())
        for job in jobs:
            # A job has one reason, from whichever of its partitions Slurm looked at last.
            if job.reason in closed and scopes.any_open(job.partitions):
                job = replace(job, reason="None")
            if "+" in job.label:
                components[job.label.partition("+")[0]].append(job)
            elif "[" in job.label:
                arrays.append(job)
            else:
                identical[job.state, job.reason, job.partitions, job.user, job.account, job.cpus, job.gpus].append(job)
        startable = free_to_start(chain(arrays, *identical.values()), arrays)
        # Each group with its records, for the wait times, and the number of jobs that each record stands for.
        self.batches: list[tuple[JobGroup, list[Job], int]] = [
            (_group(same[0], len(same)), same, 1) for same in identical.values()
        ]
        for job in arrays:
            free = job.count if blocker(job.state, job.reason) else startable.get(job.id, job.count)
            self.batches.append((_group(job, free), [job], free))
            if free < job.count:
                self.batches.append((_group(job, job.count - free)._replace(blocker="throttled"), [], 0))
        for parts in components.values():
            self.batches += [(group, parts[: group.amount.jobs], 1) for group in _heterogeneous(parts)]
        # A revoked record is a federation's copy of a job that runs elsewhere.
        self.batches = [batch for batch in self.batches if batch[0].phase != "revoked"]

    def total(self, key: Callable[[JobGroup], K]) -> dict[K, JobTotals]:
        sums: dict[K, JobTotals] = {}
        for group, _, _ in self.batches:
            name = key(group)
            sums[name] = sums[name].plus(group.amount) if name in sums else group.amount
        return sums
