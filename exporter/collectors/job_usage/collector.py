"""Turns the jobs' counters into points: gives each job a slot, and keeps its peak and its previous reading."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import msgspec

from exporter.collectors.job_usage.measurements import USAGE
from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.points import Point
from exporter.sources.cgroups.counters import PRESSURES
from exporter.sources.cgroups.usage import JobReading, Usage, UsageSource


class _Run(msgspec.Struct, array_like=True, gc=False):
    """A job as of its previous point."""

    slot: int
    cgroup: str
    time: float | None = None  # of that point
    clock: float = 0
    cpu_seconds: float | None = None
    waited: Mapping[str, float] = {}
    memory_peak: int | None = None
    oom_kills: Mapping[str, int] = {}  # with those of the steps that have ended


class JobUsageCollector:
    def __init__(self, source: UsageSource, context: Context) -> None:
        self._source = source
        self._failure_log = context.failure_log
        self._file = context.state.file("job-usage", dict[str, dict[str, _Run]])  # by node and job

    def collect(self, round: Round) -> Iterator[Point]:
        usage = self._source.read(round.time, round.deadline)
        locked = round.hold(self._file.locked())
        before = self._file.load() or {}
        after: dict[str, dict[str, _Run]] = {}
        for node, readings in usage.nodes.items():
            after[node] = runs = _runs(before.get(node, {}), readings)
            for reading in readings:
                yield _advance(runs[reading.name], reading, node, round.time)
        if locked:
            round.on_commit(lambda: self._file.save(after))
        self._failure_log.report(_problems(usage))

    def close(self) -> None:
        self._source.close()


def _runs(before: Mapping[str, _Run], readings: Sequence[JobReading]) -> dict[str, _Run]:
    """Each job's run. A new job gets the lowest free slot."""
    taken = {before[one.name].slot for one in readings if one.name in before}
    free = (slot for slot in count() if slot not in taken)
    runs = {}
    for reading in sorted(readings, key=lambda one: one.id or 0):
        run = before.get(reading.name) or _Run(next(free), reading.cgroup)
        run.memory_peak = _highest(run.memory_peak, reading.sampled_peak)
        runs[reading.name] = _Run(run.slot, reading.cgroup) if _has_restarted(run, reading) else run
    return runs


def _highest(*values: int | None) -> int | None:
    return max((value for value in values if value is not None), default=None)


def _has_restarted(run: _Run, reading: JobReading) -> bool:
    used = reading.counters.cpu_seconds
    fell = used is not None and reading.clock > run.clock and used < (run.cpu_seconds or 0)
    return fell or reading.cgroup != run.cgroup


def _advance(run: _Run, reading: JobReading, node: str, time: float) -> Point:
    """The job's point. `run` moves on to it."""
    now = reading.counters
    run.memory_peak = _highest(run.memory_peak, now.memory)
    run.oom_kills = {**run.oom_kills, **(now.oom_kills or {})}
    rates: dict[str, float] = {}
    # Otherwise `--once` beside the daemon has written this time's rates, and ours would replace them.
    if reading.clock > run.clock and time != run.time:
        seconds = reading.clock - run.clock
        if now.cpu_seconds is not None and run.cpu_seconds is not None:
            rates["cpus_used"] = round((now.cpu_seconds - run.cpu_seconds) / seconds, 3)
        for resource in PRESSURES:
            if resource in run.waited and (waited := now.waited.get(resource, -1) - run.waited[resource]) >= 0:
                rates[f"{resource}_pressure"] = round(min(100 * waited / seconds, 100), 2)
        run.time, run.clock, run.cpu_seconds, run.waited = time, reading.clock, now.cpu_seconds, now.waited
    return USAGE.point(
        time,
        node,
        str(run.slot),
        job_id=reading.id,
        job=reading.label,
        cpus=reading.cpus,
        cpu_seconds=now.cpu_seconds,
        memory=now.memory,
        memory_peak=run.memory_peak,
        memory_limit=now.memory_limit,
        oom_kills=None if now.oom_kills is None else sum(run.oom_kills.values()),
        **rates,
    )


def _problems(usage: Usage) -> dict[str, str | None]:
    """What leaves fields out without failing the round."""
    failure = usage.slurm_failure
    problems = {"job_usage details": f"new jobs have no `job` field, because {failure}" if failure else None}
    if counters := [reading.counters for readings in usage.nodes.values() for reading in readings]:
        known = {
            "CPU time": any(one.cpu_seconds is not None for one in counters),
            "memory": any(one.memory is not None for one in counters),
        }
        missing = " or ".join(name for name, present in known.items() if not present)
        hint = "set JobAcctGatherType=jobacct_gather/cgroup in slurm.conf, and check that the kernel has the controller"
        problems["job_usage counters"] = f"the jobs' cgroups count no {missing}: {hint}" if missing else None
    return problems
