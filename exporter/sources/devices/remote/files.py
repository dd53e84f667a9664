"""Reads the `NODE_EPOCH.csv` files that nodes drop in a shared folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.process import Child, Children, python_module
from exporter.core.worker import WorkerError, stream_replies
from exporter.sources.devices.nvidia.smi_csv import parse_gpus
from exporter.sources.devices.records import Fault, NodeFailure, NodeReading


class FilesReader:
    def __init__(self, folder: Path, stale_after: float, children: Children) -> None:
        self._folder = folder
        self._stale_after = stale_after
        self._children = children
        self._child: Child | None = None

    def read(self, nodes: Sequence[str] | None, now: float, deadline: Deadline) -> Iterator[NodeReading]:
        """A reading for each node that has any file, or for those of `nodes` that have."""
        fresh = now - self._stale_after, now + self._stale_after
        request = {"folder": str(self._folder), "fresh": fresh, "nodes": nodes}
        command = python_module("exporter.sources.devices.remote.files_child")
        child = self._child = self._children.start(f"the reader of {self._folder}", command, stdin=True)
        with child:
            try:
                for reply in stream_replies(child, request, deadline):
                    yield self._reading(now, *reply)
            except WorkerError as error:
                raise Failure(f"cannot read {self._folder} ({error}): check gpu.directory and its mount") from None

    def _reading(
        self, now: float, node: str, newest: int, epoch: int | None, lines: str, problem: str | None
    ) -> NodeReading:
        if epoch is not None and lines:
            reading = parse_gpus(node, epoch, lines)
            if message := reading.error or problem:
                reading.error = f"{node}_{epoch}.csv: {message}"
            return reading
        name = f"{node}_{newest}.csv"
        if problem:
            failure = NodeFailure(Fault.FAILED, problem)
        elif newest < now - self._stale_after:
            failure = NodeFailure(Fault.STALE, f"the newest file is {name}: check the cron job that writes it")
            return NodeReading.failed(node, newest, failure)
        elif newest > now + self._stale_after:
            failure = NodeFailure(Fault.FAILED, f"{name} is from the future: use epoch seconds, and check the clock")
        else:
            failure = NodeFailure(Fault.STALE, f"{name} has no complete line: nvidia-smi may hang on the node")
        return NodeReading.failed(node, now, failure)

    def close(self) -> None:
        if child := self._child:
            child.end()
