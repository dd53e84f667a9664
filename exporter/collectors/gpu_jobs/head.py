"""Finds the nodes' jobs in the snapshot that the Slurm collector took."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from exporter.collectors.gpu_jobs.census import Census, Tenants
from exporter.collectors.gpu_jobs.questions import Questions
from exporter.core.contracts import Round
from exporter.core.errors import Failure
from exporter.core.latest import Latest
from exporter.sources.cgroups.jobs import job_of, job_of_local
from exporter.sources.devices.records import Process
from exporter.sources.slurm.node_jobs.allocations import HOLDING, Allocation, from_detail, hosts_or_empty
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Gpus, Job, Snapshot


def _run(job: Job) -> str:
    """Differs once the job has been requeued or resized."""
    return f"{job.id} {job.start} {job.restarts} {job.node_list}"


def _by_node(jobs: Sequence[Job], nodes: dict[str, Gpus]) -> dict[str, list[Job]]:
    found: dict[str, list[Job]] = {name: [] for name in nodes}
    for job in jobs:
        for name in hosts_or_empty(job.node_list) if job.state in HOLDING else ():
            if name in found:
                found[name].append(job)
    return found


def _suspects(jobs: Sequence[Job], gpus: Gpus) -> Sequence[Job]:
    """An `--exclusive` job holds its nodes' GPUs without asking for them, and is alone there."""
    return [job for job in jobs if job.may_hold_gpus] or (jobs if gpus.used or not gpus.use_known else ())


@dataclass(frozen=True)
class HeadFinder:
    snapshots: Latest[Snapshot]
    settings: SlurmSettings
    questions: Questions
    gpu_interval: float
    slurm_interval: float
    local: bool

    def find(self, nodes: Sequence[str], round: Round) -> Census | None:
        latest = self.snapshots.get()
        if not latest or round.time - latest.time >= max(self.slurm_interval, self.gpu_interval):
            raise Failure("Slurm has not listed its jobs, so none is named: see the error of the slurm collector")
        if round.time - latest.time >= self.gpu_interval:  # that list would blame a job that has ended since
            return None
        snapshot, read = latest.record, set(nodes)
        gpus = {node.name: node.gpus for node in snapshot.nodes if node.name in read and node.gpus.total}
        present = _by_node(snapshot.jobs, gpus)
        suspects = {name: _suspects(jobs, gpus[name]) for name, jobs in present.items()}
        jobs = {job.id: job for some in suspects.values() for job in some}
        known = {job.id: allocation for job in jobs.values() if (allocation := from_detail(job))}
        # The oldest first: where questions are rationed, a short job matters least.
        unknown = sorted((job for job in jobs.values() if job.id not in known), key=lambda job: job.start or 0)
        # Only with the clients as the source is scontrol sure to be here, and to be this cluster's.
        asked = {_run(job): str(job.id) for job in unknown} if self.settings.source in ("cli", "pyslurm") else {}
        answers = self.questions.about(asked, round)
        for job in unknown:
            if (answer := answers.jobs.get(_run(job))) and answer.start == job.start:
                known[job.id] = replace(answer, user=job.user, account=job.account)
        tenants = {name: self._tenants(has, present[name], suspects[name], known) for name, has in gpus.items()}
        if snapshot.unreadable:
            for name in read - {node.name for node in snapshot.nodes}:
                tenants[name] = Tenants([], self._owner, held=None)
        unanswered = len(jobs) - len(known)
        return Census(tenants, self._user_names(snapshot), unanswered, answers.failure, not snapshot.unreadable)

    def _user_names(self, snapshot: Snapshot) -> bool | None:
        if self.settings.per_user is None and "config" not in snapshot.failures:
            return snapshot.public
        return self.settings.per_user

    def _tenants(
        self, gpus: Gpus, present: Sequence[Job], suspects: Sequence[Job], known: dict[int, Allocation]
    ) -> Tenants:
        jobs = [known[job.id] for job in suspects if job.id in known]
        others = frozenset(str(job.id) for job in present if not job.may_hold_gpus and job.id not in known)
        suspended = frozenset(job.id for job in suspects if job.state == "suspended")
        if gpus.held is not None and gpus.shared is not None:
            return Tenants(jobs, self._owner, gpus.total, gpus.held, gpus.shared, others, suspended)
        held: frozenset[int] | None = frozenset() if len(jobs) == len(suspects) else None
        return Tenants(jobs, self._owner, gpus.total, held, others=others, suspended=suspended)

    def _owner(self, process: Process) -> str | None:
        if process.cgroup:
            return job_of(process.cgroup)
        return job_of_local(process.pid) if self.local else None

    def close(self) -> None:
        self.questions.close()
