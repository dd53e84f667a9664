"""What each job on this node has used so far, with what Slurm knows of the job."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.sources.cgroups import jobs
from exporter.sources.cgroups.counters import Counters, Folders, confined_cpus, read_counters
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
    label: str | None = None
    cpus: int | None = None
    sampled_peak: int | None = None  # of its memory, since the last reading


class Usage(NamedTuple):
    nodes: Mapping[str, list[JobReading]]
    slurm_failure: Failure | None = None


class UsageSource(Protocol):
    def read(self, now: float, deadline: Deadline) -> Usage:
        """Raises Failure."""

    def close(self) -> None: ...


class CgroupUsage:
    def __init__(self, root: Path, node: LocalNode, details: JobDetailCache, sampler: PeakSampler | None) -> None:
        self._root = root
        self._node = node
        self._details = details
        self._sampler = sampler

    def read(self, now: float, deadline: Deadline) -> Usage:
        node, _ = self._node.get(deadline)
        found = jobs.job_folders(self._root, node)
        if not found:
            self._check_for_slurm(node)
        boot = read("/proc/sys/kernel/random/boot_id")[:8].decode()
        readings = [reading for name, folders in found.items() if (reading := _reading(name, folders, boot))]
        peaks = self._sampler.watch({one.cgroup: found[one.name] for one in readings}) if self._sampler else {}
        # Without a lasting step, each step gets a new cgroup. That is no new run, and no reason to query Slurm again.
        runs = {one.cgroup if jobs.has_lasting_step(found[one.name]) else one.name: one for one in readings}
        details = self._details.get({key: str(one.id or one.name) for key, one in runs.items()}, now, deadline)
        readings = []
        for key, one in runs.items():
            if job := details.jobs.get(key):
                one = one._replace(id=job.id, label=job.label, cpus=job.node_cpus or one.cpus)
            readings.append(one._replace(sampled_peak=peaks.get(one.cgroup)))
        return Usage({node: readings}, details.failure)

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


def _reading(name: str, folders: Folders, boot: str) -> JobReading | None:
    """None for a job that has just ended, and for the folder that a dead one left behind."""
    clock, counters, cpus = time.monotonic(), read_counters(folders), confined_cpus(folders)
    try:
        # The kernel does not reuse a cgroup's inode number before the next boot.
        inode = os.stat(next(iter(folders.values()))).st_ino
    except OSError:
        return None
    if not any(map(jobs.has_processes, folders.values())):
        return None
    job_id = int(name) if name.isdigit() else jobs.id_from_slurmstepd(folders)
    return JobReading(name, f"{name} {boot} {inode}", clock, counters, job_id, cpus=cpus)
