"""One job as Slurm knows it. Times are epoch seconds."""

from typing import NamedTuple

from msgspec import Struct

from exporter.sources.slurm.accounting.records import Limit, Run


class Step(NamedTuple):
    start: int
    end: int | None
    nodes: int
    tasks: int
    memory: int  # bytes: the sum of its tasks' peaks


class Waiting(NamedTuple):
    reason: str  # as squeue prints it
    priority: int
    expected_start: int | None
    dependency: str | None
    partitions: list[str]


class JobRun(Struct):
    """The size in `run` is the request, if it has not started."""

    run: Run
    requested: dict[str, int] = {}  # by TRES, with memory in bytes
    tasks: int | None = None
    steps: list[Step] = []  # those that have ended, without `extern`
    waiting: Waiting | None = None
    comment: str = ""  # known only while the controller has the job


class Found(NamedTuple):
    runs: list[JobRun]  # the oldest first
    missing: list[str]  # sentences about what Slurm could not tell


class Place(NamedTuple):
    partition: str
    place: int
    waiting: int


class Obstacles(NamedTuple):
    """What stands between a pending job and its start."""

    limit: Limit | None = None
    needed: float = 0  # of that limit, in its unit
    places: tuple[Place, ...] = ()
    priority: tuple[tuple[str, int], ...] = ()  # its parts
    missing: tuple[str, ...] = ()
