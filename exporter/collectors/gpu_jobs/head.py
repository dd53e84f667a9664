"""Lists the nodes' jobs from the Slurm collector's snapshot."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from exporter.collectors.gpu_jobs.job_source import JobListing, NodeJobs
from exporter.core.contracts import Round
from exporter.core.errors import Failure
from exporter.core.latest import Latest
from exporter.sources.cgroups.jobs import job_of, job_of_local
from exporter.sources.devices.records import Process
from exporter.sources.slurm.node_jobs.allocations import ALLOCATED_STATES, Allocation, from_detail, hosts_or_empty
from exporter.sources.slurm.node_jobs.details import JobDetailCache
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Gpus, Job, Snapshot


def _run_key(job: Job) -> str:
    """Changes when the job is requeued or resized."""
    return f"{job.id} {job.start} {job.restarts} {job.node_list}"


def _by_node(jobs: Sequence[Job], nodes: dict[str, Gpus]) -> dict[str, list[Job]]:
    found: dict[str, list[Job]] = {name: [] for name in nodes}
    for job in jobs:
        for name in hosts_or_empty(job.node_list) if job.state in ALLOCATED_STATES else ():
            if name in found:
                found[name].append(job)
    return found


def _candidates(jobs: Sequence[Job], gpus: Gpus) -> Sequence[Job]:
    """The jobs that may hold GPUs. An `--exclusive` job holds them without a request, but is alone on its nodes."""
    return [job for job in jobs if job.may_hold_gpus] or (jobs if gpus.used or not gpus.use_known else ())


@dataclass(frozen=True)
class HeadJobSource:
    snapshots: Latest[Snapshot]
    settings: SlurmSettings
    details: JobDetailCache
    gpu_interval: float
    slurm_interval: float
    local: bool

    def list_jobs(self, nodes: Sequence[str], round: Round) -> JobListing | None:
        latest = self.snapshots.get()
        if not latest or round.time - latest.time >= max(self.slurm_interval, self.gpu_interval):
            raise Failure("cannot attribute jobs without a job list from Slurm: see the slurm collector's error")
        if round.time - latest.time >= self.gpu_interval:  # that list would blame a job that has ended since
            return None
        snapshot, read = latest.record, set(nodes)
        gpus = {node.name: node.gpus for node in snapshot.nodes if node.name in read and node.gpus.total}
        present = _by_node(snapshot.jobs, gpus)
        candidates = {name: _candidates(jobs, gpus[name]) for name, jobs in present.items()}
        jobs = {job.id: job for some in candidates.values() for job in some}
        known = {job.id: allocation for job in jobs.values() if (allocation := from_detail(job))}
        # Oldest first: when max_questions is reached, a short job matters least.
        unknown = sorted((job for job in jobs.values() if job.id not in known), key=lambda job: job.start or 0)
        # With any other source, scontrol may be missing or may belong to another cluster.
        wanted = {_run_key(job): str(job.id) for job in unknown} if self.settings.source in ("cli", "pyslurm") else {}
        details = self.details.get(wanted, round.time, round.deadline)
        for job in unknown:
            if (detail := details.jobs.get(_run_key(job))) and detail.start == job.start:
                known[job.id] = replace(detail, user=job.user, account=job.account)
        node_jobs = {name: self._node_jobs(has, present[name], candidates[name], known) for name, has in gpus.items()}
        if snapshot.unreadable:
            for name in read - {node.name for node in snapshot.nodes}:
                node_jobs[name] = NodeJobs([], self._owner, held=None)
        unresolved = len(jobs) - len(known)
        return JobListing(node_jobs, self._user_names(snapshot), unresolved, details.failure, not snapshot.unreadable)

    def _user_names(self, snapshot: Snapshot) -> bool | None:
        if self.settings.per_user is None and "config" not in snapshot.failures:
            return snapshot.public
        return self.settings.per_user

    def _node_jobs(
        self, gpus: Gpus, present: Sequence[Job], candidates: Sequence[Job], known: dict[int, Allocation]
    ) -> NodeJobs:
        jobs = [known[job.id] for job in candidates if job.id in known]
        others = frozenset(str(job.id) for job in present if not job.may_hold_gpus and job.id not in known)
        suspended = frozenset(job.id for job in candidates if job.state == "suspended")
        if gpus.held is not None and gpus.shared is not None:
            return NodeJobs(jobs, self._owner, gpus.total, gpus.held, gpus.shared, others, suspended, gpus.mig)
        held: frozenset[int] | None = frozenset() if len(jobs) == len(candidates) else None
        return NodeJobs(jobs, self._owner, gpus.total, held, others=others, suspended=suspended, mig_types=gpus.mig)

    def _owner(self, process: Process) -> str | None:
        if process.cgroup:
            return job_of(process.cgroup)
        return job_of_local(process.pid) if self.local else None

    def close(self) -> None:
        self.details.close()
