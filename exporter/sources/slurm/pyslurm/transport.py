"""Runs pyslurm in a new child each round: it holds the GIL while it waits, and has leaked and crashed."""

from collections.abc import Iterator
from contextlib import contextmanager

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import Children, python_module
from exporter.core.worker import WorkerError, read_reply, request_exit, send_request
from exporter.sources.slurm.clients import Clients, asking_user, hint_for
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import ESSENTIAL, EXTRAS, Chunks, Replies

_OTHER_PROTOCOL = ("Incompatible versions", "Protocol version", "Insane message length", "Zero Bytes")
_REBUILD = 'build the pyslurm release that matches this cluster\'s Slurm, or set source = "cli"'


class PyslurmTransport:
    def __init__(self, settings: SlurmSettings, children: Children) -> None:
        self._clients = Clients(settings, children)
        self._children = children

    @contextmanager
    def ask(self, time: float, deadline: Deadline) -> Iterator[Replies]:
        def read(query: str) -> Chunks:
            try:
                return [read_reply(child, deadline)]
            except WorkerError as error:
                if error.code is None:
                    raise Failure(f"{error}{hint_for(excerpt(child.stderr[-280:])) or f': {_REBUILD}'}") from None
                if error.code == "missing":
                    raise Failure(f"pyslurm is not installed beside cluster-exporter: {_REBUILD}") from None
                if error.code == "unloadable" or any(phrase in str(error) for phrase in _OTHER_PROTOCOL):
                    raise Failure(f"pyslurm seems to be built for another Slurm ({error}): {_REBUILD}") from None
                raise Failure(f"pyslurm's {query} query failed ({error}){hint_for(str(error))}") from None

        worker = python_module("exporter.sources.slurm.pyslurm.worker")
        with self._children.start("pyslurm", worker, env=self._clients.environment(), stdin=True) as child:
            for query in ESSENTIAL + EXTRAS:  # all at once, so that it fetches the next while we parse
                send_request(child, query, deadline)
            request_exit(child, deadline)
            yield Replies(time, asking_user(), read)

    def close(self) -> None:
        pass
