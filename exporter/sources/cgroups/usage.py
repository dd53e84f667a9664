"""What each job on this node has used so far, with what Slurm knows of the job."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.sources.cgroups import jobs
from exporter.sources.cgroups.counters import Counters, Folders, Kills, confined_cpus, host_oom_kills, read_counters
from exporter.sources.cgroups.files import read
from exporter.sources.cgroups.peaks import PeakSampler
from exporter.sources.slurm.local_node import LocalNode
from exporter.sources.slurm.node_jobs.details import JobDetailCache


class JobReading(NamedTuple):
    name: str  # its id or SLUID
    cgroup: str  # differs whenever the job's cgroup is made anew, as after a requeue
    clock: float  # the monotonic time of the reading
    counters: Counters
    id: int | None
    label: str | None
    cpus: int | None
    sampled_peak: int | None  # of its memory, since the last reading


class Usage(NamedTuple):
    nodes: Mapping[str, list[JobReading]]
    slurm_failure: Failure | None = None


class UsageSource(Protocol):
    def read(self, now: float, deadline: Deadline) -> Usage:
        """Raises Failure."""

    def close(self) -> None: ...


class _Sample(NamedTuple):
    cgroup: str
    clock: float
    counters: Counters


class _Run(NamedTuple):
    name: str
    key: str  # in the cache of details
    id: int | None


class CgroupUsage:
    def __init__(self, root: Path, node: LocalNode, details: JobDetailCache, sampler: PeakSampler | None) -> None:
        self._root = root
        self._node = node
        self._details = details
        self._sampler = sampler
        self._runs: dict[str, _Run] = {}  # by cgroup
        self._kills: dict[str, Kills | None] = {}  # by cgroup
        self._host_kills: int | None = None

    def read(self, now: float, deadline: Deadline) -> Usage:
        node, _ = self._node.get(deadline)
        found = jobs.job_folders(self._root, node)
        if not found:
            self._check_for_slurm(node)
        samples = self._samples(found)
        cgroups = {sample.cgroup: found[name] for name, sample in samples.items()}
        peaks = self._sampler.watch(cgroups) if self._sampler else {}
        known = {cgroup: run for cgroup, run in self._runs.items() if run.id}
        self._runs = runs = {
            one.cgroup: known.get(one.cgroup) or _run(name, one, found[name]) for name, one in samples.items()
        }
        details = self._details.get({run.key: str(run.id or run.name) for run in runs.values()}, now, deadline)
        readings = []
        for name, (cgroup, clock, counters) in samples.items():
            job = details.jobs.get(runs[cgroup].key)
            job_id, label, cpus = (job.id, job.label, job.node_cpus) if job else (runs[cgroup].id, None, None)
            cpus = cpus or confined_cpus(found[name])
            readings.append(JobReading(name, cgroup, clock, counters, job_id, label, cpus, peaks.get(cgroup)))
        return Usage({node: readings}, details.failure)

    def _samples(self, found: Mapping[str, Folders]) -> dict[str, _Sample]:
        boot, host_kills = read("/proc/sys/kernel/random/boot_id")[:8].decode(), host_oom_kills()
        kills = self._kills if host_kills == self._host_kills else {}
        samples = {name: sample for name, folders in found.items() if (sample := _sample(name, folders, boot, kills))}
        self._host_kills, self._kills = host_kills, {one.cgroup: one.counters.oom_kills for one in samples.values()}
        return samples

    def _check_for_slurm(self, node: str) -> None:
        """slurmd makes its top cgroup when it starts, so an idle node has one."""
        names = jobs.nodes_in(self._root)
        if names & {None, node}:
            return
        if not os.access(self._root, os.R_OK | os.X_OK) or not self._root.is_dir():
            raise Failure(f"cannot read {self._root}: set job_usage.cgroup_dir to where the cgroups are mounted")
        if names:
            others = excerpt(", ".join(sorted(filter(None, names))), 80)
            raise Failure(f"Slurm's cgroups in {self._root} are for {others}, not {node}: set job_usage.node_name")
        raise Failure(
            f"no cgroups of Slurm in {self._root}: start slurmd with ProctrackType=proctrack/cgroup and "
            "JobAcctGatherType=jobacct_gather/cgroup, or remove [job_usage] if this host is not a compute node"
        )

    def close(self) -> None:
        self._details.close()
        if self._sampler:
            self._sampler.close()


def _sample(name: str, folders: Folders, boot: str, kills: Mapping[str, Kills | None]) -> _Sample | None:
    """None for a job that has just ended, and for the folder that a dead one left behind."""
    try:
        # The kernel does not reuse a cgroup's inode number before the next boot.
        cgroup = f"{name} {boot} {os.stat(next(iter(folders.values()))).st_ino}"
    except OSError:
        return None
    sample = _Sample(cgroup, time.monotonic(), read_counters(folders, kills.get(cgroup)))
    return sample if any(map(jobs.has_processes, folders.values())) else None


def _run(name: str, sample: _Sample, folders: Folders) -> _Run:
    # Without a lasting step, each step gets a new cgroup. That is no new run, and no reason to query Slurm again.
    key = sample.cgroup if jobs.has_lasting_step(folders) else name
    return _Run(name, key, int(name) if name.isdigit() else jobs.id_from_slurmstepd(folders))
