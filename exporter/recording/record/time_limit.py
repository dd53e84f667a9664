"""A job's start and time limit from squeue. Slurm sets variables for them only from 23.02 on."""

import logging
import os
from pathlib import Path

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.process import Children
from exporter.core.state import State
from exporter.sources.slurm.accounting.sacct_rows import seconds
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.settings import SlurmSettings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 2


def start_and_limit(job: str) -> tuple[int | None, int | None]:
    """None is not known. The nodes of some clusters have no squeue, or may not use it."""
    clients = Clients(SlurmSettings(), Children(State(Path(os.devnull), dry=True)))
    try:
        output = clients.run("squeue", ["squeue", "-h", f"--jobs={job}", "-o", "%A %S %l"], Deadline(_TIMEOUT_SECONDS))
    except Failure as failure:
        log.debug("the job's time limit is not known: %s", failure)
        return None, None
    for line in output.decode(errors="replace").splitlines():
        match line.split():
            case [found, start, limit] if found == job and start.isdecimal():  # an array's id lists all its tasks
                return int(start), int(seconds(limit)) or None
    return None, None
