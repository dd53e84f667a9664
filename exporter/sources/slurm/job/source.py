"""Joins what the controller and slurmdbd say of a job. Both are asked as this user, so PrivateData holds."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from msgspec.structs import replace

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.slurm.accounting.sacct_rows import amount, seconds, tres
from exporter.sources.slurm.accounting.setup import controller_setup
from exporter.sources.slurm.accounting.shares import ASSOC_MGR
from exporter.sources.slurm.clients import Clients, asking_user
from exporter.sources.slurm.formats import JOB_ID, reason_code
from exporter.sources.slurm.job import queue
from exporter.sources.slurm.job.limits import limit_kind, reached_limit
from exporter.sources.slurm.job.past import recorded
from exporter.sources.slurm.job.records import Found, JobRun, Obstacles, Waiting

_SSTAT_SECONDS = 5  # it asks the job's nodes, and one may be dead
_IDS_AT_ONCE = 5000  # an argument may have 128 KiB


class JobSource(Protocol):
    def find(self, job: str, deadline: Deadline) -> Found:
        """By an id such as `7`, `7_3` or `7+1`. Raises Failure if there is no run."""

    def listed(self, jobs: Sequence[str], deadline: Deadline) -> list[JobRun]:
        """Those of the jobs that the controller has now. An array's id brings its tasks."""

    def obstacles(self, job: JobRun, waiting: Waiting, deadline: Deadline) -> Obstacles: ...

    def running_use(self, job: JobRun, deadline: Deadline) -> tuple[float, int] | None:
        """The CPU seconds and the memory of the steps that are running, if this user may ask."""


def _merged(past: list[JobRun], live: list[JobRun]) -> list[JobRun]:
    """slurmdbd knows more of a run that has ended, and the controller of one that has not."""
    last = {one.run.id: one for one in past}
    for one in live:
        known = last.get(one.run.id)
        if known and known.run.end is None:
            past.remove(known)
            if known.run.start and one.run.start:  # a resize has begun a new run, which the controller does not show
                elapsed = max(one.run.elapsed - (known.run.start - one.run.start), 0)
                run = replace(one.run, start=known.run.start, submit=known.run.submit, elapsed=elapsed)
                one = replace(one, run=replace(run, cpu_time=known.run.cpu_time), steps=known.steps)
        elif known and one.run.end and known.run.submit >= one.run.submit:
            continue
        past.append(one)
    return sorted(past, key=lambda one: (one.run.submit, [int(n) for n in re.findall(r"\d+", one.run.label)]))


class SlurmJobs:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients

    def find(self, job: str, deadline: Deadline) -> Found:
        with ThreadPoolExecutor(2) as pool:
            asked = [pool.submit(ask, self._clients, job, deadline) for ask in (recorded, queue.queued)]
        answers, problems = [list[JobRun](), list[JobRun]()], {}
        for at, answer in enumerate(asked):
            try:
                # squeue lists all components of a heterogeneous job.
                answers[at] = [one for one in answer.result() if "+" not in job or one.run.label == job]
            except Failure as failure:
                problems[at] = "this cluster has no slurmdbd" if "no slurmdbd" in str(failure) else str(failure)
        lost = {one.run.id for one in answers[0] if not one.run.end} - {one.run.id for one in answers[1]}
        if not (runs := _merged(*answers)):
            if problems:
                causes = "; ".join(dict.fromkeys(problems.values()))
                gone = "it has ended, PrivateData hides it or the id is wrong, and " * (1 not in problems)
                raise Failure(f"cannot find job {job}: {gone}{causes}")
            raise Failure(f"Slurm shows you no job {job}: check the id. PrivateData hides other users' jobs")
        what = ("Slurm's figures for CPU time and memory are missing", "Its state may be out of date")
        missing = [f"{what[at]}: {problem}." for at, problem in problems.items()]
        if lost and 1 not in problems:
            missing.append("The controller does not know this job any more, though slurmdbd has not recorded its end.")
        return Found(runs, missing)

    def listed(self, jobs: Sequence[str], deadline: Deadline) -> list[JobRun]:
        ids = [job for job in jobs if JOB_ID.fullmatch(job)]
        parts = (",".join(ids[at : at + _IDS_AT_ONCE]) for at in range(0, len(ids), _IDS_AT_ONCE))
        return list(
            {one.run.label: one for part in parts for one in queue.queued(self._clients, part, deadline)}.values()
        )

    def obstacles(self, job: JobRun, waiting: Waiting, deadline: Deadline) -> Obstacles:
        clients, found = self._clients, Obstacles()
        try:
            controller = controller_setup(clients, deadline)
            if kind := limit_kind(reason_code(waiting.reason)):
                qos = [job.run.qos, *(self._partition_qos(waiting.partitions, deadline) if kind.of_qos else ())]
                data = clients.run("scontrol show assoc_mgr", ASSOC_MGR, deadline)
                found = Obstacles(*reached_limit(data, kind, job, qos) or ())
            if waiting.priority and controller.has_fair_share:
                with suppress(Failure):  # it lists only the jobs that are eligible
                    found = found._replace(priority=queue.priority_parts(clients, job.run.id, deadline))
            if "jobs" in controller.private_data and asking_user() not in ("root", controller.slurm_user):
                return found._replace(missing=("PrivateData hides the other jobs, and so its place among them.",))
            if waiting.priority and not waiting.dependency:
                found = found._replace(places=queue.places(clients, job.run.id, waiting.partitions, deadline))
        except Failure as failure:
            return found._replace(missing=(f"Some details are missing: {failure}.",))
        return found

    def _partition_qos(self, partitions: list[str], deadline: Deadline) -> list[str]:
        data = self._clients.run("scontrol show partition", ["scontrol", "-ao", "show", "partition"], deadline)
        pairs = re.findall(r"^PartitionName=(\S+) .*? QoS=(\S+)", data.decode(errors="replace"), re.M)
        return [qos for partition, qos in pairs if partition in partitions]

    def running_use(self, job: JobRun, deadline: Deadline) -> tuple[float, int] | None:
        if asking_user() not in (job.run.user, "root"):
            return None
        command = ["sstat", "-anP", "--noconvert", "-j", str(job.run.id), "-o", "TRESUsageInTot"]
        try:
            data = self._clients.run("sstat", command, deadline.sooner(_SSTAT_SECONDS))
        except Failure:
            return None
        steps = [tres(line) for line in data.decode(errors="replace").splitlines()]
        memory = sum(amount(step.get("mem")) or 0 for step in steps)
        return (sum(seconds(step.get("cpu", "")) for step in steps), memory) if memory else None
