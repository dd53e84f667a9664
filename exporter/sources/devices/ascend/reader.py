"""Reads this host's Ascend NPUs by running npu-smi."""

from collections.abc import Collection

from exporter.core.deadline import Deadline
from exporter.core.process import Child, Children, NotInstalled
from exporter.sources.devices.ascend import smi
from exporter.sources.devices.probe import CANNOT_RUN, MAX_BYTES
from exporter.sources.devices.records import NodeReading, as_node_failure


class AscendReader:
    resident = False

    def __init__(self, children: Children, program: str) -> None:
        self._children = children
        self._program = program
        self._child: Child | None = None
        self._chips: list[str] = []
        self._numbers: smi.Numbers = {}  # asked for again only when the chips change, since each start is slow

    def read(self, deadline: Deadline, only: Collection[str] | None = None) -> NodeReading:
        with as_node_failure():
            reading = smi.parse_info(self._program, *self._run(deadline, "info"))
            if (chips := [card.uuid for card in reading.cards]) != self._chips:
                self._numbers, self._chips = smi.parse_mapping(*self._run(deadline, "info", "-m")), chips
        return smi.numbered(reading, self._numbers)

    def _run(self, deadline: Deadline, *words: str) -> tuple[int, str]:
        try:
            child = self._child = self._children.start("npu-smi", [self._program, *words])
        except NotInstalled as error:
            return CANNOT_RUN[0], str(error)
        with child:
            done = child.finish(deadline, MAX_BYTES)
        return done.status, (done.stdout or done.stderr).decode(errors="replace")

    def close(self) -> None:
        if child := self._child:
            child.end()
