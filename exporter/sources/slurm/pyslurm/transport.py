"""Runs pyslurm in a new child each round: it holds the GIL while it waits, and has leaked and crashed."""

from collections.abc import Iterator
from contextlib import contextmanager

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import Children, python_module
from exporter.sources.slurm.clients import Clients, asking_user, hint_for
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import Chunks, Replies

_OTHER_PROTOCOL = ("Incompatible versions", "Protocol version", "Insane message length", "Zero Bytes")
_REBUILD = 'build the pyslurm release that matches this cluster\'s Slurm, or set source = "cli"'


class PyslurmTransport:
    def __init__(self, settings: SlurmSettings, children: Children) -> None:
        self._clients = Clients(settings, children)
        self._children = children

    @contextmanager
    def ask(self, time: float, deadline: Deadline) -> Iterator[Replies]:
        def read(query: str) -> Chunks:
            if (line := child.read_line(deadline)) is None:
                complaint = excerpt(child.stderr[-280:])
                hint = hint_for(complaint) or f": {_REBUILD}"
                raise Failure(f"pyslurm ended with status {child.status(deadline)} ({complaint}){hint}")
            kind, _, body = line.partition(b" ")
            if kind == b"reply":
                return [body]
            complaint = excerpt(body)
            if kind == b"missing":
                raise Failure(f"pyslurm is not installed beside cluster-exporter: {_REBUILD}")
            if kind == b"unloadable" or any(words in complaint for words in _OTHER_PROTOCOL):
                raise Failure(f"pyslurm seems to be built for another Slurm ({complaint}): {_REBUILD}")
            raise Failure(f"pyslurm's {query} query failed ({complaint}){hint_for(complaint)}")

        worker = python_module("exporter.sources.slurm.pyslurm.worker")
        with self._children.start("pyslurm", worker, env=self._clients.environment()) as child:
            yield Replies(time, asking_user(), read)

    def close(self) -> None:
        pass
