"""Reads this host's cards by running nvidia-smi."""

import time
from collections.abc import Collection

from exporter.core.deadline import Deadline
from exporter.core.process import Child, Children
from exporter.core.state import State
from exporter.sources.devices.nvidia.probe import Probe
from exporter.sources.devices.probe import ProbeState, read_output
from exporter.sources.devices.records import NodeFailure, NodeReading, as_node_failure


class SmiReader:
    resident = False

    def __init__(self, children: Children, state: State, program: str) -> None:
        self._children = children
        self._program = program
        self._file = state.file("gpu-nvidia-smi", ProbeState)
        self._child: Child | None = None

    def read(self, deadline: Deadline, only: Collection[str] | None = None) -> NodeReading:
        before = self._file.load() or ProbeState()
        probe = Probe(self._program, only)
        with as_node_failure():
            child = self._child = self._children.start("nvidia-smi", ["/bin/sh", "-c", probe.script(before)])
            output = read_output(child, deadline)
        reading, after = probe.parse("", time.time(), output.decode(errors="replace"), before)
        if after != before:
            self._file.save(after)
        if reading.fault:
            raise NodeFailure(reading.fault, reading.error or "")
        return reading

    def close(self) -> None:
        if child := self._child:
            child.end()
