"""Asks slurmdbd for all runs of one job, with their steps."""

import secrets

from exporter.core.deadline import Deadline
from exporter.sources.slurm.accounting.sacct import sacct_command
from exporter.sources.slurm.accounting.sacct_rows import COLUMNS, amount, amounts, parse_jobs, rows, set_size
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.job.records import JobRun, Step

_COLUMNS = (*COLUMNS[:-1], "ReqTRES", "NNodes", "NTasks", COLUMNS[-1])


def _step(row: list[str]) -> Step:
    cells = dict(zip(_COLUMNS, row, strict=False))
    start, nodes, tasks = (amount(cells[column]) or 0 for column in ("Start", "NNodes", "NTasks"))
    return Step(start, amount(cells["End"]), nodes, tasks, amounts(cells["TRESUsageInTot"]).get("mem", 0))


def recorded(clients: Clients, job: str, deadline: Deadline) -> list[JobRun]:
    """An id also brings its array's other tasks, and older jobs that had it."""
    delimiter = f"|{secrets.token_hex(6)}"
    data = clients.run("sacct", [*sacct_command(delimiter, _COLUMNS), "-j", job], deadline)
    found = []
    for run, row, step_rows in parse_jobs(rows(data, delimiter, len(_COLUMNS), "sacct"), clients.gpu_gres):
        requested = amounts(row[_COLUMNS.index("ReqTRES")])
        if run.start is None:
            set_size(run, requested, clients.gpu_gres)
        steps = [_step(step) for step in step_rows if not step[0].endswith(".extern")]
        tasks = max((step.tasks for step in steps), default=0) or None
        found.append(JobRun(run, requested, tasks, [step for step in steps if step.end]))
    return sorted(found, key=lambda one: one.run.submit)
