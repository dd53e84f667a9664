"""The newest reading of each allocated GPU."""

from collections import defaultdict
from typing import NamedTuple

from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.core.deadline import Deadline
from exporter.store.store import Store, Window

RunKey = tuple[str, int]  # a job as squeue shows it, and its start


class Reading(NamedTuple):
    """A point of `gpu_job`."""

    node: str
    idx: int
    view: str
    time: float
    job: str
    job_start: int
    job_gpus: int
    state: str
    reason: str | None
    uuid: str | None
    samples: int | None
    idle_for: float | None
    idle_seconds: float | None
    instant_idle_seconds: float | None
    stalled_for: float | None
    stalled_seconds: float | None  # None if the readings cannot show a stall
    waiting_since: float | None
    spinning: int | None

    @property
    def known(self) -> bool:
        return self.state in ("busy", "quiet", "idle")

    @property
    def is_instant(self) -> bool:
        """Whether it rests on one sample a round, which can miss short bursts of work."""
        mostly = (self.instant_idle_seconds or 0) > (self.idle_seconds or 0) / 2
        return (self.samples or 1) == 1 or mostly

    @property
    def name(self) -> str:
        return f"GPU {self.idx} of {self.node}"


def _wasted_since(one: Reading) -> float:
    return min(one.time - (one.idle_for or one.stalled_for or 0), one.waiting_since or one.time)


def _trusted(views: list[Reading]) -> Reading:
    """Of one GPU. Each view can miss work that another sees, so the one that saw work last counts."""
    known = [one for one in views if one.known]
    if not known or any(one.state == "shared" for one in views):
        return min(views, key=lambda one: one.state != "shared")
    if all(one.state == "busy" for one in known):
        known = [one for one in known if one.stalled_seconds is not None] or known
    mildest = max(known, key=lambda one: (_wasted_since(one) == one.time, _wasted_since(one)))
    if sampled := [one for one in known if not one.is_instant]:  # it has shown the same for at least as long
        return mildest._replace(samples=sampled[0].samples, instant_idle_seconds=0)
    return mildest


class Readings(NamedTuple):
    by_run: dict[RunKey, list[Reading]]  # one for each GPU
    any_fresh: bool  # also of a GPU that has just been released


def fresh_readings(store: Store, now: float, max_age: float, deadline: Deadline) -> Readings:
    window = Window(now - max_age, now + max_age)  # a node's clock may be ahead
    found = store.select(JOB, Reading._fields[4:], window, deadline, by=("node", "idx", "view"), only="last")
    runs: defaultdict[RunKey, defaultdict[tuple[str, int], list[Reading]]] = defaultdict(lambda: defaultdict(list))
    for series in found.series:
        (stamp, *fields), tags = series.values[0], series.tags
        one = Reading(tags["node"], int(tags["idx"]), tags["view"], stamp / 1000, *fields)
        if one.job and one.job_start:
            runs[one.job, one.job_start][one.node, one.idx].append(one)
    by_run = {run: [_trusted(gpus[gpu]) for gpu in sorted(gpus)] for run, gpus in runs.items()}
    return Readings(by_run, bool(found.series))
