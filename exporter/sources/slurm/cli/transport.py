"""Runs one round's clients in parallel."""

from collections.abc import Iterator
from contextlib import contextmanager

from exporter.core.deadline import Deadline, run_parallel
from exporter.core.errors import Failure
from exporter.core.process import Child, Children
from exporter.sources.slurm.cli.squeue_format import MarkedFormat
from exporter.sources.slurm.clients import Clients, asking_user, output
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import ESSENTIAL, EXTRAS, Chunks, Replies

# The slowest comes first. `--sort=c` is an order that squeue spends no time on.
COMMANDS = {
    "jobs": ("squeue", ["squeue", "-a", "--local", "-h", "--states=all", "--sort=c", "-O"]),
    "nodes": ("scontrol show node", ["scontrol", "-a", "-d", "-o", "--local", "show", "node"]),
    "partitions": ("scontrol show partition", ["scontrol", "-a", "-o", "--local", "show", "partition"]),
    "config": ("scontrol show config", ["scontrol", "show", "config"]),
    "diag": ("sdiag", ["sdiag"]),
    "licenses": ("scontrol show licenses", ["scontrol", "-o", "show", "licenses"]),
    "reservations": ("scontrol show reservation", ["scontrol", "-o", "show", "reservation"]),
}
_GRACE_SECONDS = 0.1


class CliTransport:
    def __init__(self, settings: SlurmSettings, children: Children) -> None:
        self._clients = Clients(settings, children)

    @contextmanager
    def ask(self, time: float, deadline: Deadline) -> Iterator[Replies]:
        started: dict[str, Child | Failure] = {}
        marked = MarkedFormat()

        def read(query: str) -> Chunks:
            if isinstance(child := started[query], Failure):
                raise child
            # An optional query that has finished is still read after another one has used up the timeout.
            late = query in EXTRAS and deadline.passed
            chunks = output(child, COMMANDS[query][0], Deadline(_GRACE_SECONDS) if late else deadline)
            return marked.plain(chunks) if query == "jobs" else chunks

        try:
            for query, (name, command) in COMMANDS.items():
                try:
                    started[query] = self._clients.start(
                        name, [*command, marked.columns] if query == "jobs" else command
                    )
                except Failure as failure:
                    if query in ESSENTIAL:
                        raise
                    started[query] = failure
            yield Replies(time, asking_user(), read)
        finally:
            # A client that ignores signals takes most of a second to abandon.
            run_parallel([child.close for child in started.values() if isinstance(child, Child)], Deadline(1))

    def close(self) -> None:
        pass
