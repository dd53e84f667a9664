"""Gathers what is known of a job. Only Slurm says which jobs there are, so the store reveals none that it hides."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from exporter.core.advice import advice
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.reports.job.figures import RunFigures
from exporter.reports.job.gpus import read_events, read_lines
from exporter.reports.job.nodes import read_nodes
from exporter.reports.waste.job import job_gpus
from exporter.sources.slurm.job.records import JobRun
from exporter.sources.slurm.job.source import JobSource
from exporter.sources.slurm.node_jobs.allocations import hosts_or_empty
from exporter.store.store import Rollups, Store, Window

_MOST_READ = 16  # runs whose nodes and GPUs are read: an array may have a million


class JobReport(NamedTuple):
    job: str
    runs: list[RunFigures]  # the oldest first
    missing: list[str]

    @property
    def latest(self) -> list[RunFigures]:
        """The last run of each task or component, without older jobs that had the id."""
        newest = self.runs[-1].run
        kind = newest.user, "_" in newest.label, "+" in newest.label
        last = {one.run.label: one for one in self.runs}.values()
        return [one for one in last if (one.run.user, "_" in one.run.label, "+" in one.run.label) == kind]

    @property
    def is_array(self) -> bool:
        return len(latest := self.latest) > 1 and "_" in latest[0].run.label


def array_advice(tasks: list[RunFigures]) -> list[str]:
    """All tasks have one request, so it must fit the most demanding."""
    uses = [one.use() for one in tasks if one.run.start]
    if killed := [use for use in uses if use.state in ("out_of_memory", "timeout")]:
        return list(dict.fromkeys(sentence for use in killed for sentence in advice(use._replace(run_time=0))))
    if not (done := [use for use in uses if use.state == "completed"]) or len(done) < len(tasks) / 2:
        return []
    cpus, memory = [use.cpus_used or 0 for use in done], [use.memory_peak or 0 for use in done]
    longest = max(done, key=lambda use: use.run_time)
    return advice(
        longest._replace(
            run_time=max(use.run_time for use in uses),
            time_limit=longest.time_limit if all(one.run.end for one in tasks) else None,
            cpus_used=max(cpus) if all(cpus) else None,
            cpus_peak=max(use.cpus_peak or 0 for use in done),
            memory_peak=max(use.memory_peak or 0 for use in uses) if all(memory) else None,
            gpu_use=(),
            idle_nodes=(),
        )
    )


def _began(job: JobRun, runs: list[JobRun]) -> float:
    start = job.run.start or 0
    for run in (one.run for one in reversed(runs) if one.run.id == job.run.id and one.run.state == "resizing"):
        start = run.start or start if run.end == start else start
    return start


def _read(store: Store, one: RunFigures, began: float, deadline: Deadline) -> None:
    run, window, nodes = one.run, one.window, one.node_names
    assert window
    with ThreadPoolExecutor(2) as pool:
        usage = pool.submit(read_nodes, store, run, nodes, window, began, deadline)
        # Slurm may not count GPUs, so every job is looked up.
        lines = pool.submit(read_lines, store, run.label, nodes, window, deadline)
        one.gpus = {
            at: gpu
            for at, gpu in job_gpus(store, run.label, nodes, window, deadline).items()
            if gpu.uuid or gpu.seen_seconds
        }
        one.events = list(
            read_events(store, {gpu.uuid: at for at, gpu in one.gpus.items() if gpu.uuid}, window, deadline)
        )
    one.nodes, one.gpu_lines = usage.result(), lines.result()


def _not_stored(read: list[RunFigures], rollups: Rollups | None) -> list[str]:
    found = []
    if rollups and any(one.window and one.window.within(rollups.expired) for one in read if one.nodes or one.gpus):
        found.append("Its raw points have expired, so time lines and throttling are from hourly means.")
    if any(len(one.nodes) < len(one.node_names) for one in read):
        some = "all of " * any(one.nodes for one in read)
        found.append(f"InfluxDB has no CPU and memory readings of {some}its nodes, which [job_usage] collects.")
    if any(len(one.gpus) < one.run.gpus for one in read):
        found.append(f"InfluxDB has no readings of {'all of ' * any(one.gpus for one in read)}its GPUs.")
    return found


def make_report(slurm: JobSource, store: Store | str, job: str, deadline: Deadline) -> JobReport:
    """`store` may be the reason why there is none."""
    found, now = slurm.find(job, deadline.sooner(deadline.remaining / 2)), time.time()
    runs = [
        RunFigures(one, Window(run.start, run.end or now) if run.start else None, hosts_or_empty(run.node_list or ""))
        for one in found.runs
        for run in [one.run]
    ]
    report = JobReport(job, runs, found.missing)
    for one in [one for one in runs if one.job.waiting][:_MOST_READ]:
        assert one.job.waiting
        one.obstacles = slurm.obstacles(one.job, one.job.waiting, deadline)
        report.missing.extend(note for note in one.obstacles.missing if note not in report.missing)
    started = [one for one in runs if one.window]
    read = started[-_MOST_READ:]
    try:
        for one in read:
            if isinstance(store, str):
                raise Failure(store)
            _read(store, one, _began(one.job, found.runs), deadline.sooner(deadline.remaining / 2))
        if read and not isinstance(store, str):
            latest = [one for one in report.latest if any(one is other for other in read)]
            report.missing.extend(_not_stored(latest, store.rollups(deadline)))
    except Failure as failure:
        report.missing.append(f"This is only what Slurm knows, without nodes, GPUs or time lines: {failure}.")
    if len(started) > len(read):
        report.missing.append(f"The nodes and GPUs of only the last {_MOST_READ} runs are read: ask for one task.")
    for one in report.latest if not report.is_array else ():
        if one.run.state == "running" and one.cpus_used is None:
            one.running_use = slurm.running_use(one.job, deadline)
            partial = "CPU time and memory are from sstat, which sees only the steps that still run."
            report.missing.extend([partial] if one.running_use and partial not in report.missing else [])
    return report
