"""Runs one round's clients in parallel."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from exporter.core.deadline import Deadline, run_parallel, start_thread
from exporter.core.errors import Failure, ProcessLimit, as_failure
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
_START_SECONDS = 1


class _Queries:
    """One round's clients, running."""

    def __init__(self, clients: Clients) -> None:
        self._marked = marked = MarkedFormat()
        self._started: dict[str, Child | Failure] = {}
        self.failure: Failure | None = None  # of an essential client's start
        for query, (name, command) in COMMANDS.items():
            try:
                self._started[query] = clients.start(name, [*command, marked.columns] if query == "jobs" else command)
            except Exception as error:
                self._started[query] = failure = as_failure(error)
                if query in ESSENTIAL:
                    self.failure = failure
                    break

    def read(self, deadline: Deadline, query: str) -> Chunks:
        if isinstance(child := self._started[query], Failure):
            raise child
        # An optional query that has finished is still read after another one has used up the timeout.
        late = query in EXTRAS and deadline.passed
        chunks = output(child, COMMANDS[query][0], Deadline(_GRACE_SECONDS) if late else deadline)
        return self._marked.plain(chunks) if query == "jobs" else chunks

    def close(self) -> None:
        # A client that ignores signals takes most of a second to abandon.
        run_parallel([child.close for child in self._started.values() if isinstance(child, Child)], Deadline(1))


class CliTransport:
    def __init__(self, settings: SlurmSettings, children: Children) -> None:
        self._clients = Clients(settings, children)
        self._early: _Queries | None = None
        self._starting = threading.Lock()

    def start_early(self) -> None:
        """Start the next round's clients now. That can hang on a dead mount, which only the round then waits for."""
        started = threading.Event()

        def start() -> None:
            with self._starting:
                self._early = _Queries(self._clients)
            started.set()

        with suppress(ProcessLimit):  # the round reports it
            try:
                start_thread("slurm", start)
                started.wait(_START_SECONDS)
            except SystemExit:  # a signal's: only a client that has started can be ended
                started.wait(_START_SECONDS)
                raise

    @contextmanager
    def ask(self, time: float, deadline: Deadline) -> Iterator[Replies]:
        with self._starting:
            early, self._early = self._early, None
        with closing(early or _Queries(self._clients)) as queries:
            if queries.failure:
                raise queries.failure
            yield Replies(time, asking_user(), partial(queries.read, deadline))

    def close(self) -> None:
        pass
