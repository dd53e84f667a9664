"""The demo cluster's jobs. A week is scheduled at once from a seed, so that separate runs agree."""

import heapq
import math
import random
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from exporter.demo import cluster
from exporter.demo.cluster import DAY, HOUR, WEEK

ACCOUNTS = ("physics", "biology", "climate", "vision")
USERS = range(1, 9)
WEEKS = 80  # after which the ids repeat
_FIRST_ID, _IDS_A_WEEK = 100_000, 10_000
# Each slot passes to the next week's jobs at its own time on Sunday night, so that the cluster never empties.
_HANDOVER = 8 * HOUR


class _Slot(NamedTuple):
    """A share of a node, in which one job follows another."""

    node: str
    gpus: tuple[int, ...] = ()


class _Queue(NamedTuple):
    """Jobs of one size, which start in the order of their arrival."""

    partition: str
    cpus: int
    minutes: int  # the median run time
    demand: float  # on a working afternoon, as a multiple of what the slots can run
    slots: list[_Slot]


_QUEUES = [
    _Queue("batch", 32, 80, 1.45, [_Slot(node) for node in cluster.CPU_NODES[2:23] for _ in range(2)]),
    _Queue("debug", 16, 20, 0.7, [_Slot(node) for node in cluster.PARTITIONS["debug"] for _ in range(4)]),
    _Queue("gpu", 32, 330, 1.5, [_Slot(node, (0, 1, 2, 3)) for node in ("gpu1", "gpu2")]),
    _Queue("gpu", 16, 200, 1.3, [_Slot("gpu3", (0, 1))]),
    _Queue("gpu", 8, 90, 1.1, [*(_Slot("gpu4", (at,)) for at in range(4)), _Slot("gpu5", (1,))]),
    _Queue("gpu", 4, 60, 0.9, [_Slot(cluster.MIG_NODE, (at,)) for at in range(cluster.GPUS[cluster.MIG_NODE][1])]),
]
# Forgotten notebooks, each with its time limit.
_NOTEBOOKS = {_Slot("gpu3", (2, 3)): 14 * HOUR, _Slot("gpu5", (0,)): 21 * HOUR}
_HUNG = _Slot("gpu5", (2, 3))  # a training job whose ranks wait for each other until its limit of a week


class Job(NamedTuple):
    submitted: int
    eligible: int  # later if it waits for another job or for a limit
    start: int
    end: int
    user: int
    node: str
    partition: str
    cpus: int
    gpus: tuple[int, ...]
    busy: tuple[int, ...]  # the GPUs that show utilization
    failed: bool = False  # with its node
    id: int = 0

    @property
    def hung(self) -> bool:
        return (self.node, self.gpus) == _HUNG

    @property
    def account(self) -> str:
        return ACCOUNTS[self.user % len(ACCOUNTS)]

    @property
    def memory_mib(self) -> int:
        return self.cpus * (1000, 1500, 2000, 3500)[self.user % 4]


def _activity(time: float) -> float:
    """How eagerly people submit, from 1 on a working afternoon."""
    day, hour = divmod((time - cluster.monday(time)) / HOUR, 24)
    return 0.3 + (0.7 if day < 5 else 0.2) * math.exp(-(((hour - 13.5) / 5) ** 2))


def _schedule(queue: _Queue, monday: int, dice: random.Random) -> Iterator[Job]:
    opens = [monday - _HANDOVER * (at * 5 % 13) // 13 for at in range(len(queue.slots))]
    free = sorted((time, at) for at, time in enumerate(opens))
    keenness = [[dice.random() ** 3 for _ in USERS] for _ in range(8)]  # by day
    rate = queue.demand * len(queue.slots) / (queue.minutes * 60 * 1.28)  # the mean run time is 1.28 medians
    arrival = float(monday - _HANDOVER // 2)
    while free and (arrival := arrival + dice.expovariate(rate)) < monday + WEEK - _HANDOVER // 2:
        if dice.random() > _activity(arrival):
            continue
        time, at = heapq.heappop(free)
        (node, gpus), eligible, closes = queue.slots[at], int(arrival), opens[at] + WEEK
        start = max(time, eligible + dice.randrange(1, 30))
        end = min(start + int(queue.minutes * 60 * dice.lognormvariate(0, 0.7)), closes)
        resumes, failed = end, False
        if (outage := cluster.OUTAGES.get(node)) and time < monday + outage.end and end >= monday + outage.start:
            end, resumes, failed = monday + outage.start, monday + outage.end, True
        if resumes < closes:
            heapq.heappush(free, (resumes, at))
        if start < end:
            submitted = eligible - (dice.randrange(4 * HOUR) if dice.random() < 0.2 else 0)
            (user,) = dice.choices(USERS, keenness[(eligible - monday) // DAY + 1])
            busy = gpus[:1] if len(gpus) == 4 and dice.random() < 0.15 else gpus
            yield Job(submitted, eligible, start, end, user, node, queue.partition, queue.cpus, gpus, busy, failed)


@lru_cache(maxsize=12)
def _week(monday: int) -> list[Job]:
    dice = random.Random(monday)
    jobs = [job for queue in _QUEUES for job in _schedule(queue, monday, dice)]
    for at, ((node, gpus), limit) in enumerate(_NOTEBOOKS.items()):
        for start in range(monday - at * HOUR, monday - at * HOUR + WEEK, limit):
            jobs.append(Job(start, start, start, start + limit, dice.choice((4, 7)), node, "gpu", 4, gpus, ()))
    jobs.append(Job(monday, monday, monday, monday + WEEK, 2, _HUNG.node, "gpu", 16, _HUNG.gpus, _HUNG.gpus))
    first = _FIRST_ID + monday // WEEK % WEEKS * _IDS_A_WEEK
    return [job._replace(id=number) for number, job in enumerate(sorted(jobs), first)]


@lru_cache(maxsize=4)
def of_day(day: int) -> list[Job]:
    """The jobs that Slurm holds at some time of that day since the epoch."""
    start, end = day * DAY, (day + 1) * DAY
    weeks = sorted({cluster.monday(start), cluster.monday(start - 1), cluster.monday(end)})
    return [job for monday in weeks for job in _week(monday) if job.submitted < end and job.end >= start]


def between(start: float, end: float) -> Iterator[Job]:
    """The jobs that start before `end`, and do not end before `start`."""
    for monday in range(cluster.monday(start - DAY), cluster.monday(end + DAY) + 1, WEEK):
        yield from (job for job in _week(monday) if job.start < end and job.end >= start)


def with_id(number: int, time: float) -> Job | None:
    """The last one that was submitted by then."""
    week, at = divmod(number - _FIRST_ID, _IDS_A_WEEK)
    latest = cluster.monday(time + DAY)
    monday = latest - (latest // WEEK - week) % WEEKS * WEEK
    found = (job for first in (monday, monday - WEEKS * WEEK) for job in _week(first)[at : at + 1])
    return next((job for job in found if job.id == number and job.submitted <= time), None)


def running(time: float) -> list[Job]:
    return [job for job in of_day(int(time // DAY)) if job.start <= time < job.end]


def pending(time: float) -> list[Job]:
    return [job for job in of_day(int(time // DAY)) if job.submitted <= time < job.start]
