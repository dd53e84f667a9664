"""Reads this job's GPUs with the daemon's readers."""

import itertools
import os
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.recording.record import visibility
from exporter.recording.record.visibility import Slot
from exporter.sources.devices.records import DeviceReading, Fault, NodeFailure, NodeReading, Vendor
from exporter.sources.devices.registry import local_reader

_READ_SECONDS = 15
_FIELDS = (
    *("utilization", "memory_utilization", "memory_used", "memory_total", "temperature", "power_draw", "energy"),
    *("clock_reasons", "mig", "instances"),
)


class NoGpu(Failure):
    """There is no GPU to read, and retrying will not help."""


class GpuSample(NamedTuple):
    cards: list[DeviceReading]
    problems: list[str]


def _with_lost(node: NodeReading) -> list[DeviceReading]:
    """A card that was lost from the start keeps its position, or a job's number could fall on another job's card."""
    taken = {card.index for card in node.cards}
    free = (index for index in itertools.count() if index not in taken)
    lost = [DeviceReading(f"no UUID, {name}", next(free), lost=True) for name in node.nameless]
    return sorted([*node.cards, *lost], key=lambda card: card.index or 0)


class CardReader:
    def __init__(self, ids: Sequence[str] | None, source: str = "auto") -> None:
        self.slots: list[Slot] = []  # set by the first successful read
        self.vendor: Vendor = "nvidia"  # likewise
        self._ids = ids
        self._reader = local_reader(source)

    def read(self) -> GpuSample:
        """Until `slots` is set, this can raise NoGpu, or ConfigError for an id that is not this job's."""
        try:
            node = self._reader.read(Deadline(_READ_SECONDS), _FIELDS)
        except Failure as failure:
            fault = failure.fault if isinstance(failure, NodeFailure) else Fault.FAILED
            if not self.slots and fault == Fault.NO_DRIVER:
                raise NoGpu(f"no GPU was found ({failure}): run this on a compute node") from None
            if not self.slots and fault == Fault.DRIVER_MISMATCH:
                raise NoGpu(f"the GPUs cannot be read: {failure}") from None
            return GpuSample([], [str(failure)])
        if not self.slots:
            self._select(_with_lost(node), node.vendor)
        current = {card.uuid: card for card in node.cards if not card.lost}
        read = GpuSample([], [])
        for first in {slot.card.uuid: slot.card for slot in self.slots}.values():
            if (card := current.get(first.uuid)) is None:
                read.problems.append(f"GPU {first.index} ({first.uuid}) is lost")
                continue
            if card.partitioned:  # the whole card's figures are not this job's
                card = replace(card, utilization=None, memory_utilization=None, memory_used=None, memory_total=None)
            read.cards.append(self._with_mig_memory(replace(card, index=first.index)))
            if card.unreadable:
                read.problems.append(f"GPU {first.index}: cannot read {', '.join(card.unreadable)}")
        return read

    def try_read(self) -> GpuSample:
        """Return a failure as a problem, because no read after the first may end a recording."""
        try:
            return self.read()
        except Failure as failure:
            return GpuSample([], [str(failure)])

    def _select(self, cards: list[DeviceReading], vendor: Vendor) -> None:
        if not cards:
            raise NoGpu("no GPU was found: run this on a compute node, in a job that requests one (--gpus=1)")
        self.vendor, self.slots = vendor, visibility.select(cards, self._ids, os.environ, vendor)
        if not self.slots:
            raise NoGpu(
                f"no GPU is visible (check {visibility.VARIABLES[vendor][0]}): "
                "run this on a compute node, in a job with --gpus"
            )

    def _with_mig_memory(self, card: DeviceReading) -> DeviceReading:
        """Under MIG, the memory is that of the job's instances. Compute instances share their GPU instance's."""
        own = {slot.instance.uuid for slot in self.slots if slot.instance}
        parts = {
            part.uuid if part.gpu_instance is None else part.gpu_instance: part
            for part in card.instances or []
            if part.uuid in own
        }.values()
        if not parts or (len(parts) == len(card.instances or []) and card.memory_used is not None):
            return card
        used = [part.memory_used for part in parts if part.memory_used is not None]
        total = [part.memory_total for part in parts if part.memory_total is not None]
        return replace(
            card,
            memory_used=sum(used) if len(used) == len(parts) else None,
            memory_total=sum(total) if len(total) == len(parts) else None,
        )

    def close(self) -> None:
        self._reader.close()
