"""Asks the controller about one job, and about those that wait with it."""

import secrets

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.slurm.accounting.records import Run
from exporter.sources.slurm.accounting.sacct_rows import amount, amounts, rows, seconds, set_size
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.formats import reason_code
from exporter.sources.slurm.job.records import JobRun, Place, Waiting

_COLUMNS = (
    *("JobID", "JobArrayID", "State", "SubmitTime", "EligibleTime", "StartTime", "EndTime", "TimeLimit", "TimeUsed"),
    *("tres-alloc", "NumTasks", "PriorityLong", "Dependency", "Reason", "UserName", "Account", "Partition", "QOS"),
    *("NodeList", "Comment", "Name"),
)
_ACTIVE = ("running", "suspended", "configuring", "stopped", "signaling", "resizing")
_WAITING = ("pending", "requeued", "requeue_hold", "requeue_fed", "special_exit", "resv_del_hold")
_READY = ("None", "Priority", "Resources", "ReqNodeNotAvail")  # the reasons of jobs that only wait for nodes
_PRIORITY = {"age": "A", "fair share": "F", "size": "J", "partition": "P", "QOS": "Q", "association": "B", "site": "S"}


def _squeue(clients: Clients, columns: tuple[str, ...], options: list[str], deadline: Deadline) -> list[list[str]]:
    delimiter = f"|{secrets.token_hex(6)}"
    command = ["squeue", "--local", "-ah", "-O", ",".join(f"{column}:{delimiter}" for column in columns), *options]
    return list(rows(clients.run("squeue", command, deadline), delimiter, len(columns), "squeue"))


def _job(row: list[str], gpu_gres: tuple[str, ...]) -> JobRun:
    raw_id, label, state, submit, eligible, start, end, limit, used, held, tasks, priority, dependency, *names = row
    reason, user, account, partitions, qos, node_list, comment, name = names
    state, size = state.lower(), amounts(held)
    run = Run(
        id=amount(raw_id) or 0,
        label=label,
        name=name,
        user=user,
        account=account.replace("(null)", ""),
        partition=partitions,
        qos=qos.replace("(null)", ""),
        state=state,
        submit=amount(submit) or 0,
        eligible=amount(eligible),
        start=amount(start) if node_list and state not in _WAITING else None,
        end=None if state in (*_ACTIVE, *_WAITING) else amount(end),
        elapsed=int(seconds(used)),
        time_limit=int(seconds(limit)) or None,
        node_list=node_list or None,
    )
    set_size(run, size, gpu_gres)
    needs = None if dependency == "(null)" else dependency
    waiting = Waiting(reason, amount(priority) or 0, amount(start), needs, partitions.split(","))
    comment = "" if comment == "(null)" else comment
    return JobRun(run, size, amount(tasks), waiting=waiting if state in _WAITING else None, comment=comment)


def queued(clients: Clients, job: str, deadline: Deadline) -> list[JobRun]:
    """`job` may be several, with commas between them. The controller forgets a job some minutes after its end."""
    try:
        return [_job(row, clients.gpu_gres) for row in _squeue(clients, _COLUMNS, ["-t", "all", "-j", job], deadline)]
    except Failure as failure:
        if "Invalid job id" in str(failure):
            return []
        raise


def places(clients: Clients, job: int, partitions: list[str], deadline: Deadline) -> tuple[Place, ...]:
    """By priority, among the jobs that could start if nodes were free. An array counts once."""
    options = ["--priority", "-t", "pending", "-p", ",".join(partitions)]
    waiting = _squeue(clients, ("JobID", "PriorityLong", "Partition", "Reason"), options, deadline)
    found = []
    for partition in partitions:
        order = sorted(
            (-(amount(priority) or 0), amount(other) or 0)
            for other, priority, where, reason in waiting
            if partition in where.split(",") and (other == str(job) or reason_code(reason) in _READY)
        )
        found += [Place(partition, at, len(order)) for at, (_, other) in enumerate(order, 1) if other == job]
    return tuple(found)


def priority_parts(clients: Clients, job: int, deadline: Deadline) -> tuple[tuple[str, int], ...]:
    """In its first partition. Those that are 0 are left out."""
    columns = "|".join(f"%{letter}" for letter in (*_PRIORITY.values(), "N", "T"))
    line = clients.run("sprio", ["sprio", "-h", "-j", str(job), "-o", columns], deadline).decode(errors="replace")
    if len(cells := [cell.strip() for cell in line.partition("\n")[0].split("|")]) != len(_PRIORITY) + 2:
        return ()
    *weighted, nice, resources = cells
    parts = {name: amount(cell) or 0 for name, cell in zip(_PRIORITY, weighted, strict=True)}
    parts["resources"] = sum(amounts(resources).values())
    parts["nice"] = (amount(nice.lstrip("-")) or 0) * (1 if nice.startswith("-") else -1)
    return tuple((name, value) for name, value in parts.items() if value)
