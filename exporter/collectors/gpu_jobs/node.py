"""Lists a node's jobs on the node itself, without loading Slurm's job table."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from exporter.collectors.gpu_jobs.job_source import JobListing, NodeJobs
from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.process import is_stopped
from exporter.sources.cgroups.jobs import frozen_jobs, inodes, jobs_in
from exporter.sources.slurm.cli.scontrol import config
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.gres import configured_gpus
from exporter.sources.slurm.node_jobs.details import JobDetailCache
from exporter.sources.slurm.node_jobs.scontrol import NoSlurmd, list_pids

log = logging.getLogger(__name__)

_CONFIG_REFRESH_SECONDS = 3600
_MAX_PIDS = 256
_STOPPED_RECHECK_SECONDS = 600


class _SavedState(msgspec.Struct, rename={"config_read_at": "facts_at"}):
    first_pids: dict[str, frozenset[int]] = {}  # by job
    in_cgroups: bool = False  # the last jobs were found there
    config_read_at: float = 0
    total: int | None = None
    mig_types: bool = False
    private_data: frozenset[str] | None = None


class NodeJobSource:
    def __init__(
        self,
        cgroups: Path,
        clients: Clients,
        details: JobDetailCache,
        context: Context,
        *,
        per_user: bool | None,
        required: bool,
    ) -> None:
        self._cgroups = cgroups
        self._clients = clients
        self._details = details
        self._failure_log = context.failure_log
        self._file = context.state.file("gpu-jobs-own-node", _SavedState)
        self._per_user = per_user
        self._required = required
        self._without_gpus: dict[str, int | None] = {}  # the inode of each such job's cgroup

    def list_jobs(self, nodes: Sequence[str], round: Round) -> JobListing | None:
        (node,) = nodes
        before = self._file.load() or _SavedState()
        saved = msgspec.structs.replace(before, first_pids={})
        # Most jobs on a full node hold no GPU. Their processes are not listed again while their cgroup lasts.
        cgroups = inodes(self._cgroups, node)
        lasting = (job for job, inode in cgroups.items() if self._without_gpus.get(job) == inode)
        skipped = {job: set(before.first_pids[job]) for job in lasting if job in before.first_pids}
        try:
            pids = self._job_pids(node, skipped, saved, round.deadline.sooner(round.deadline.seconds / 2))
        except NoSlurmd as absent:
            if self._required:
                raise
            log.debug("job attribution is skipped: %s", absent)
            return None
        for job, now in pids.items():
            # A requeued job keeps its id, but none of its processes.
            first = before.first_pids.get(job, frozenset())
            saved.first_pids[job] = first if first & now else frozenset(sorted(now)[:_MAX_PIDS])
        # Only the controller knows whether it has suspended a job, or its user has stopped a process.
        stopped = frozen_jobs(self._cgroups, node, skipped)
        stopped |= {job for job in pids.keys() - skipped if any(map(is_stopped, pids[job]))}
        again = f" stopped {round.time // _STOPPED_RECHECK_SECONDS:.0f}"
        runs = {f"{job} {min(first)}{again * (job in stopped)}": job for job, first in saved.first_pids.items()}
        due = abs(round.time - saved.config_read_at) >= _CONFIG_REFRESH_SECONDS
        extras = [f"show node {node}", "show config"] if due else []
        details = self._details.get(runs, round.time, round.deadline, extras)
        if len(details.extras) == 2:
            _parse_config(saved, round.time, self._clients.gpu_gres, *details.extras)
        if saved != before:
            self._file.save(saved)

        unresolved = len(runs) - len(details.jobs)
        if details.jobs:
            self._failure_log.working("jobs visibility")
        elif unresolved and not details.failure and "jobs" in (saved.private_data or ()):
            self._failure_log.failing(
                "jobs visibility",
                "PrivateData hides this node's jobs from the exporter: run it as root, SlurmUser or a Slurm operator",
            )
        ids = {runs[run]: str(job.id) for run, job in details.jobs.items()}
        self._without_gpus = {
            runs[run]: cgroups.get(runs[run]) for run, job in details.jobs.items() if node not in job.gres
        }

        @cache
        def owners(*, of_skipped: bool) -> dict[int, str]:
            listed = pids.keys() - skipped
            found = jobs_in(self._cgroups, node, listed) if of_skipped else {job: pids[job] for job in listed}
            return {pid: ids.get(job, job) for job, some in found.items() for pid in some}

        node_jobs = NodeJobs(
            list(details.jobs.values()),
            lambda process: owners(of_skipped=False).get(process.pid) or owners(of_skipped=True).get(process.pid),
            saved.total,
            None if unresolved else frozenset(),
            suspended=frozenset(job.id for job in details.jobs.values() if job.suspended),
            mig_types=saved.mig_types,
        )
        user_names = saved.private_data == frozenset() if self._per_user is None else self._per_user
        return JobListing({node: node_jobs}, user_names, unresolved, details.failure)

    def _job_pids(
        self, node: str, skipped: Mapping[str, set[int]], saved: _SavedState, deadline: Deadline
    ) -> dict[str, set[int]]:
        """The processes of each job, by its id or SLUID."""
        if pids := {**skipped, **jobs_in(self._cgroups, node, skipped)}:
            saved.in_cgroups = True
            return pids
        try:
            pids = list_pids(self._clients, node, deadline)
        except NoSlurmd:
            # If this node's jobs appear in cgroups, no cgroup means no job, even if slurmd's spool is unreadable.
            if not saved.in_cgroups:
                raise
        if pids:
            saved.in_cgroups = False
        return pids

    def close(self) -> None:
        self._details.close()


def _parse_config(
    saved: _SavedState, now: float, gpu_gres: tuple[str, ...], node_reply: str, config_reply: str
) -> None:
    with suppress(Failure, ValueError):
        saved.private_data = config([config_reply.encode()], []).private_data
        saved.config_read_at = now
        gpus = configured_gpus(node_reply, gpu_gres)
        saved.total, saved.mig_types = (gpus.total, gpus.mig) if gpus else (None, False)
