"""Finds a node's jobs on the node itself, which never loads the job table."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from exporter.collectors.gpu_jobs.census import Census, Tenants
from exporter.collectors.gpu_jobs.questions import Questions
from exporter.core.context import Context
from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.process import is_stopped
from exporter.sources.cgroups.jobs import frozen_jobs, jobs_in
from exporter.sources.slurm.cli.scontrol import config
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.gres import node_gpus
from exporter.sources.slurm.node_jobs.scontrol import NoSlurmd, list_pids

log = logging.getLogger(__name__)

_FACTS_SECONDS = 3600
_MAX_PIDS = 256
_ASK_WHILE_STOPPED_SECONDS = 600


class _Memory(msgspec.Struct):
    first_pids: dict[str, frozenset[int]] = {}  # by job
    in_cgroups: bool = False  # the last jobs were found there
    facts_at: float = 0
    total: int | None = None
    private_data: frozenset[str] | None = None


class NodeFinder:
    def __init__(
        self,
        cgroups: Path,
        clients: Clients,
        questions: Questions,
        context: Context,
        *,
        per_user: bool | None,
        required: bool,
    ) -> None:
        self._cgroups = cgroups
        self._clients = clients
        self._questions = questions
        self._failure_log = context.failure_log
        self._file = context.state.file("gpu-jobs-own-node", _Memory)
        self._per_user = per_user
        self._required = required

    def find(self, nodes: Sequence[str], round: Round) -> Census | None:
        (node,) = nodes
        before = self._file.load() or _Memory()
        memory = msgspec.structs.replace(before, first_pids={})
        try:
            pids = self._list_jobs(node, memory, round.deadline.sooner(round.deadline.seconds / 2))
        except NoSlurmd as absent:
            if self._required:
                raise
            log.debug("no jobs are named: %s", absent)
            return None
        for job, now in pids.items():
            # A requeued job keeps its id, but none of its processes.
            first = before.first_pids.get(job, frozenset())
            memory.first_pids[job] = first if first & now else frozenset(sorted(now)[:_MAX_PIDS])
        # Only the controller knows whether it has suspended a job, or its user has stopped a process.
        stopped = frozen_jobs(self._cgroups, node) | {job for job, some in pids.items() if any(map(is_stopped, some))}
        again = f" stopped {round.time // _ASK_WHILE_STOPPED_SECONDS:.0f}"
        runs = {f"{job} {min(first)}{again * (job in stopped)}": job for job, first in memory.first_pids.items()}
        due = abs(round.time - memory.facts_at) >= _FACTS_SECONDS
        answers = self._questions.about(runs, round, [f"show node {node}", "show config"] if due else ())
        if len(answers.extras) == 2:
            _learn(memory, round.time, *answers.extras)
        if memory != before:
            self._file.save(memory)

        unanswered = len(runs) - len(answers.jobs)
        if answers.jobs:
            self._failure_log.working("jobs visibility")
        elif unanswered and not answers.failure and "jobs" in (memory.private_data or ()):
            self._failure_log.failing(
                "jobs visibility",
                "PrivateData hides this node's jobs, so none is named: run as root, as SlurmUser or as an operator",
            )
        ids = {runs[run]: str(job.id) for run, job in answers.jobs.items()}
        owners = {pid: ids.get(job, job) for job, some in pids.items() for pid in some}
        tenants = Tenants(
            list(answers.jobs.values()),
            lambda process: owners.get(process.pid),
            memory.total,
            None if unanswered else frozenset(),
            suspended=frozenset(job.id for job in answers.jobs.values() if job.suspended),
        )
        user_names = memory.private_data == frozenset() if self._per_user is None else self._per_user
        return Census({node: tenants}, user_names, unanswered, answers.failure)

    def _list_jobs(self, node: str, memory: _Memory, deadline: Deadline) -> dict[str, set[int]]:
        """The processes of each job, by its id or SLUID."""
        if pids := jobs_in(self._cgroups, node):
            memory.in_cgroups = True
            return pids
        try:
            pids = list_pids(self._clients, node, deadline)
        except NoSlurmd:
            # Where jobs show in the cgroups, none there means none, though this user may not read slurmd's spool.
            if not memory.in_cgroups:
                raise
        if pids:
            memory.in_cgroups = False
        return pids

    def close(self) -> None:
        self._questions.close()


def _learn(memory: _Memory, now: float, node_reply: str, config_reply: str) -> None:
    with suppress(Failure, ValueError):
        memory.private_data = config([config_reply.encode()], []).private_data
        memory.facts_at = now
        gres = re.search(r"\sGres=(\S+)", node_reply)
        memory.total = node_gpus(gres[1], None).total if gres else None
