"""Boils the job records down to a few sums, from which every count of jobs is taken."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from exporter.collectors.slurm.scopes import CLOSED, Scopes
from exporter.sources.slurm.snapshot import PENDING, RUNNING, Job

K = TypeVar("K", bound=Hashable)

_OBSTACLES = {
    "held": ("JobHeld", "JobHold", "ReservationDeleted", "ReservationInvalid"),
    "dependent": ("Dependency",),
    "deferred": ("BeginTime", "Reservation"),
    "throttled": ("JobArrayTaskLimit",),
    "limited": ("QOS", "Assoc", "Max", "Account", "Invalid", "Partition", "BadConstraints"),
}
OBSTACLES = tuple(_OBSTACLES)
_HELD_STATES = ("requeue_hold", "special_exit", "resv_del_hold")


class Amount(NamedTuple):
    jobs: int = 0
    cpus: int = 0
    gpus: int | None = 0  # None if the source cannot tell for one of the jobs

    def plus(self, other: "Amount") -> "Amount":
        gpus = None if self.gpus is None or other.gpus is None else self.gpus + other.gpus
        return Amount(self.jobs + other.jobs, self.cpus + other.cpus, gpus)

    def fields(self, prefix: str) -> dict[str, int | None]:
        return {f"{prefix}_jobs": self.jobs, f"{prefix}_cpus": self.cpus, f"{prefix}_gpus": self.gpus}


class Work(NamedTuple):
    """Jobs that are alike."""

    phase: str  # running, pending, or any other state
    obstacle: str | None  # what keeps pending jobs out of the backlog
    reason: str
    partitions: tuple[str, ...]
    user: str
    account: str
    amount: Amount


@lru_cache(maxsize=1024)
def obstacle(state: str, reason: str) -> str | None:
    if state in _HELD_STATES:
        return "held"
    return next((name for name, starts in _OBSTACLES.items() if reason.startswith(starts)), None)


def _work(job: Job, tasks: int) -> Work:
    phase = "running" if job.state in RUNNING else "pending" if job.state in PENDING else job.state
    blocked = obstacle(job.state, job.reason) if phase == "pending" else None
    amount = Amount(tasks, tasks * job.cpus, job.gpus and tasks * job.gpus)
    return Work(phase, blocked, job.reason, job.partitions, job.user, job.account, amount)


def _heterogeneous(components: list[Job]) -> Iterator[Work]:
    """One job in each partition that it has a component in. Its CPUs and GPUs are where they are."""
    works = [_work(job, 1) for job in sorted(components, key=attrgetter("id"))]
    everywhere = tuple({name: None for job in components for name in job.partitions})
    yield works[0]._replace(partitions=everywhere, amount=Amount(jobs=1))
    for work in works:
        yield work._replace(amount=work.amount._replace(jobs=0))


def free_to_start(jobs: Sequence[Job], arrays: Iterable[Job]) -> dict[int, int]:
    """By job id, how many tasks of each pending array its `%` limit lets start."""
    limited = [job for job in arrays if "%" in job.label and job.state in PENDING]
    if not limited:
        return {}
    running = Counter(job.label.partition("_")[0] for job in jobs if job.state in RUNNING and "_" in job.label)
    room = {}
    for job in limited:
        limit = job.label.rpartition("%")[2].rstrip("]")
        if limit.isdecimal() and int(limit):
            room[job.id] = min(job.count, max(int(limit) - running[job.label.partition("_")[0]], 0))
    return room


class Workload:
    def __init__(self, jobs: Sequence[Job], scopes: Scopes) -> None:
        alike: defaultdict[tuple[object, ...], list[Job]] = defaultdict(list)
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
                alike[job.state, job.reason, job.partitions, job.user, job.account, job.cpus, job.gpus].append(job)
        room = free_to_start(jobs, arrays)
        # Records that are alike, with the jobs that each stands for: for what needs their times.
        self.batches: list[tuple[Work, list[Job], int]] = [
            (_work(same[0], len(same)), same, 1) for same in alike.values()
        ]
        for job in arrays:
            free = job.count if obstacle(job.state, job.reason) else room.get(job.id, job.count)
            self.batches.append((_work(job, free), [job], free))
            if free < job.count:
                self.batches.append((_work(job, job.count - free)._replace(obstacle="throttled"), [], 0))
        for parts in components.values():
            self.batches += [(work, parts[: work.amount.jobs], 1) for work in _heterogeneous(parts)]
        # A revoked record is a federation's copy of a job that runs elsewhere.
        self.batches = [batch for batch in self.batches if batch[0].phase != "revoked"]

    def total(self, key: Callable[[Work], K]) -> dict[K, Amount]:
        sums: dict[K, Amount] = {}
        for work, _, _ in self.batches:
            group = key(work)
            sums[group] = sums[group].plus(work.amount) if group in sums else work.amount
        return sums
