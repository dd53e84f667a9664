"""Reads this host's cards through NVML, which a child holds open."""

import json
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.process import Child, Children, python_module
from exporter.core.state import State
from exporter.core.worker import WorkerError, read_reply, request_exit, send_request
from exporter.sources.devices.nvidia.faults import driver_failure
from exporter.sources.devices.records import (
    Activity,
    DeviceReading,
    MigInstance,
    NodeFailure,
    NodeReading,
    Process,
    Summary,
    Xid,
    as_node_failure,
)
from exporter.sources.devices.values import Missing, add_buffer, bus_id, classify, in_range, to_card, valid_bytes

_NOT_SUPPORTED = 3
_NO_PERMISSION = 4
_NO_LIBRARY = 12
_NO_INSTANCE = 2**32 - 1
_MISSING = {
    _NOT_SUPPORTED: Missing.UNSUPPORTED,
    _NO_PERMISSION: Missing.UNSUPPORTED,
    13: Missing.UNSUPPORTED,  # a driver without the function
    25: Missing.UNSUPPORTED,  # a driver without this version of a struct
    26: Missing.UNSUPPORTED,  # deprecated
    14: Missing.INFOROM,
    15: Missing.LOST,
    16: Missing.RESET,
    28: Missing.LOST,  # GPU not found
}
_ACTIONS = ("none", "reset", "reboot", "drain p2p", "drain and reset", "recover imex domain", "bus reset", "reboot")


class NoLibrary(NodeFailure):
    """libnvidia-ml.so.1 cannot be loaded."""


class _Identity(NamedTuple):
    uuid: str
    minor: int | None
    bus_id: str | None
    model: str | None


def _processes(rows: list[tuple[int, int | None, int]]) -> list[Process] | Missing:
    # Some drivers fill the list with structs of another size; then no entry can be trusted.
    if not all(in_range("pid", pid) for pid, _, _ in rows):
        return Missing.FAULTY
    return [
        Process(pid, valid_bytes(memory), None if instance == _NO_INSTANCE else instance)
        for pid, memory, instance in rows
    ]


def _activity(raw: tuple[Mapping[str, float], bool] | None) -> Activity | None:
    """A value that fails or is out of range is left out. It says nothing of the card's health."""
    values, continuous = raw or ({}, False)
    scaled = {name: value * 2**20 if name.endswith(("_tx", "_rx")) else value for name, value in values.items()}
    valid = {name: round(value, 2) for name, value in scaled.items() if in_range(name, value)}
    return Activity(**valid, continuous=continuous) if valid else None


def _instances(rows: list[dict[str, Any]]) -> list[MigInstance]:
    return [
        MigInstance(
            row["index"],
            row["uuid"],
            row["model"].partition("MIG ")[2] or None if isinstance(row["model"], str) else None,
            row["gpu_instance"] if isinstance(row["gpu_instance"], int) else None,
            valid_bytes(row.get("memory_used")),
            valid_bytes(row.get("memory_total")),
            _activity(row.get("activity")),
        )
        for row in rows
        if isinstance(row["uuid"], str)
    ]


def _instance_processes(instances: list[dict[str, Any]]) -> list[Process] | None:
    """A card in MIG mode lists its processes only to root, but its instances list their own."""
    if not all(isinstance(one["processes"], list) and isinstance(one["gpu_instance"], int) for one in instances):
        return None
    found = _processes([(pid, memory, one["gpu_instance"]) for one in instances for pid, memory, _ in one["processes"]])
    return None if isinstance(found, Missing) else found


def _watts(milliwatts: int) -> float:
    return round(milliwatts / 1000, 2)  # as nvidia-smi rounds, so that every source gives the same line


_CONVERSIONS: Mapping[str, Callable[[Any], object]] = {
    "bus_id": bus_id,
    "power_draw": _watts,
    "power_limit": _watts,
    "energy": lambda millijoules: millijoules / 1000,
    "recovery_action": lambda number: _ACTIONS[number] if number in range(len(_ACTIONS)) else f"action {number}",
    "repair_pending": any,
    "fabric_state": {1: "not started", 2: "in progress", 3: "completed"}.get,
    "fabric_registered": lambda code: None if code == _NOT_SUPPORTED else code == 0,
    "fabric_health": {1: "healthy", 2: "unhealthy", 3: "limited capacity"}.get,
    "processes": _processes,
    "instances": _instances,
    "activity": _activity,
    **dict.fromkeys(("temperature", "memory_temperature", "utilization", "memory_utilization", "fan"), float),
    **dict.fromkeys(("mig", "remap_pending", "remap_failed", "retire_pending", "sram_threshold_exceeded"), bool),
}


def _card(index: int, raw: Mapping[str, Any]) -> DeviceReading:
    values: dict[str, object] = {"index": index}
    for field, value in raw.items():
        if isinstance(value, dict):
            value = _MISSING.get(value["error"], Missing.FAULTY)
        elif field in _CONVERSIONS:
            value = _CONVERSIONS[field](value)
        values[field] = classify(field, value)
    reading = to_card(values | {"summaries": None})
    for field, (mean, peak, samples) in raw.get("summaries", ()):
        add_buffer(reading, field, Summary(mean, peak, samples))
    if reading.processes is None and reading.instances:
        reading.processes = _instance_processes(raw["instances"])
    if reading.memory_used is None and reading.instances:
        # Compute instances share the memory of their GPU instance.
        used = {instance.gpu_instance: instance.memory_used for instance in reading.instances}
        if None not in used and None not in used.values():
            reading.memory_used = sum(filter(None, used.values()))
    return reading


class NvmlReader:
    resident = True

    def __init__(self, children: Children, state: State, *, xids: bool) -> None:
        self._children = children
        self._command = python_module("exporter.sources.devices.nvidia.nvml_child") + ["--xids"] * xids
        self._child: Child | None = None
        self._reading = threading.Lock()
        self._file = state.file("gpu-cards", list[_Identity | None])
        self._identities: list[_Identity | None] | None = None  # by index, for a lost card that cannot report its UUID

    def read(self, deadline: Deadline, only: Collection[str] | None = None) -> NodeReading:
        with self._reading, as_node_failure():
            reply = self._query(deadline, only)
        node = NodeReading("", time.time(), driver=reply["driver"])
        found = [
            _card(index, raw) if isinstance(raw["uuid"], str) else None for index, raw in enumerate(reply["cards"])
        ]
        for index, (reading, identity) in enumerate(zip(found, self._remember(found), strict=True)):
            if reading:
                if index in reply["watched"]:
                    reading.xids = [Xid(node.time, code) for at, code in reply["xids"] if at == index]
                node.cards.append(reading)
            elif (error := reply["cards"][index]["uuid"]["error"]) == _NO_PERMISSION:
                continue  # another job's card
            elif identity:
                reset = _MISSING.get(error) is Missing.RESET
                node.cards.append(DeviceReading(identity.uuid, index, *identity[1:], lost=True, needs_reset=reset))
            else:
                node.nameless.append(f"index {index}")
        return node

    def _remember(self, found: list[DeviceReading | None]) -> list[_Identity | None]:
        """Earlier identities are kept only while the other cards are where they were: a reboot can renumber them."""
        before = self._identities or self._file.load() or []
        identities = [_Identity(card.uuid, card.minor, card.bus_id, card.model) if card else None for card in found]
        pairs = list(zip(identities, before, strict=False))
        if len(before) == len(identities) and all(new.uuid == old.uuid for new, old in pairs if new and old):
            identities = [new or old for new, old in pairs]
        if identities != before:
            self._file.save(identities)
        self._identities = identities
        return identities

    def _query(self, deadline: Deadline, only: Collection[str] | None) -> Any:
        child = self._child = self._child or self._children.start("NVML", self._command, stdin=True)
        try:
            send_request(child, None if only is None else list(only), deadline)
            return json.loads(read_reply(child, deadline))
        except BaseException as error:
            self._child = None  # only a new process loads an upgraded library
            child.close()
            if isinstance(error, WorkerError) and isinstance(error.code, int):
                failure = driver_failure(error.code, f"NVML: {error}")
                raise (NoLibrary(failure.fault, str(failure)) if error.code == _NO_LIBRARY else failure) from None
            raise

    def close(self) -> None:
        if not self._reading.acquire(blocking=False):
            if child := self._child:
                child.end()  # the thread that reads it cleans up
            return
        try:
            if child := self._child:
                self._child = None
                with child, suppress(Failure):
                    deadline = Deadline(0.5)
                    request_exit(child, deadline)  # so that it shuts NVML down
                    child.status(deadline)
        finally:
            self._reading.release()
