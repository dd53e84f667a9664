"""What the demo cluster's GPUs and its Netatmo station report."""

import math
import random
import uuid
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import msgspec

from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.demo import cluster, jobs
from exporter.demo.jobs import Job
from exporter.sources.devices.records import (
    Activity,
    DeviceReading,
    Expected,
    MigInstance,
    NodeReading,
    Process,
    Summary,
    Xid,
)
from exporter.sources.sensors.naming import pick
from exporter.sources.sensors.netatmo.replies import parse_devices
from exporter.sources.sensors.records import SensorReading

ROOMS = {"cold_aisle": (18.5, 1.2), "hot_aisle": (22.5, 3.8)}  # °C at rest, and what a full cluster adds
_GIB = 2**30
_SLOWED_AT = 85  # °C


class _Model(NamedTuple):
    name: str
    watts: int
    clock: int
    pcie_generation: int


_H100, _A100 = _Model("NVIDIA H100 80GB HBM3", 700, 1980, 5), _Model("NVIDIA A100-SXM4-80GB", 400, 1410, 4)


@cache
def _uuid(*seed: object) -> uuid.UUID:
    return uuid.UUID(int=random.Random(str(seed)).getrandbits(128))


def card_uuid(node: str, index: int) -> str:
    return f"GPU-{_uuid(node, index)}"


def job_load(job: Job, time: float) -> float:
    """A training job reads its data, works at a level of its own, and slows down for each checkpoint."""
    if job.hung:
        return 100
    minutes = (time - job.start) / 60
    level = (97, 93, 88, 96, 72, 58)[job.id % 6]
    return level * (0.25 if minutes < 3 else 0.7 if minutes % 90 > 86 else 1) + math.sin(minutes / 7)


def job_memory(job: Job | None, gpu: int, total: int) -> int:
    return total * (40 + job.id * 7 % 55 if gpu in job.busy else 2) // 100 if job else 0


def _card(node: str, index: int, load: float, time: float) -> DeviceReading:
    model = _H100 if cluster.GPUS[node][0] == "h100" else _A100
    heat = 29 + 2 * index + 0.4 * load + 21 * cluster.overheating(time)
    slowed = heat > _SLOWED_AT
    speed = 1 - max(heat - _SLOWED_AT, 0) / 25
    return DeviceReading(
        card_uuid(node, index),
        index=index,
        minor=index,
        model=model.name,
        temperature=round(min(heat, _SLOWED_AT + 2)),
        power_draw=round(model.watts * (0.11 + 0.009 * load * speed), 1),
        power_limit=model.watts,
        sm_clock=round(model.clock * speed) if load else 345,
        clock_reasons=0x20 if slowed else 0x4 if load > 95 else int(not load),
        memory_total=80 * _GIB,
        ecc_corrected=0,
        ecc_uncorrected=0,
        pcie_generation=model.pcie_generation,
        pcie_generation_max=model.pcie_generation,
        pcie_width=16,
        pcie_width_max=16,
        pcie_replays=0,
        xids=[],
    )


def _whole_card(node: str, index: int, job: Job | None, since: float, time: float) -> DeviceReading:
    load = round(job_load(job, time) - index % 2) if job and index in job.busy else 0
    work = 10 if job and job.hung else load
    card = _card(node, index, work, time)
    card.utilization, card.memory_utilization = load, 0 if job and job.hung else load // 2
    card.summaries = {"utilization": Summary(load, load, samples=60)}
    if card.model == _H100.name:  # an A100 has no GPM
        card.activity = Activity(
            load, round(0.8 * work, 1), round(0.45 * work, 1), round(0.4 * work, 1), continuous=True
        )
    card.memory_used = job_memory(job, index, 80 * _GIB)
    card.processes = [Process(job.id % 30_000 + 2000)] if job else []
    xids = [Xid(job.start + 600, 31)] if job and load and job.id % 40 == 0 else []  # a program's bad memory access
    monday = cluster.monday(time)
    if (node, index) == cluster.FAULTY_GPU and cluster.COOLING_FAILS <= time - monday < cluster.REPAIRED:
        card.ecc_corrected = int(min(time - monday, cluster.CARD_FAILS) - cluster.COOLING_FAILS) // 240
        card.needs_reset = time - monday >= cluster.CARD_FAILS
        card.ecc_uncorrected = int(card.needs_reset)
        xids.append(Xid(monday + cluster.CARD_FAILS, 48))  # an uncorrected memory error
    card.xids = [xid for xid in xids if since < xid.time <= time]
    return card


def _mig_card(node: str, index: int, holders: dict[int, Job], time: float) -> DeviceReading:
    gpus = range(index * cluster.MIG_PER_CARD, (index + 1) * cluster.MIG_PER_CARD)
    card = _card(node, index, sum(job_load(holders[gpu], time) for gpu in gpus if gpu in holders) / 3.5, time)
    card.mig, card.instances = True, []
    card.processes = [Process(2000 + gpu, gpu_instance=at) for at, gpu in enumerate(gpus) if gpu in holders]
    for at, gpu in enumerate(gpus):
        used = job_memory(holders.get(gpu), gpu, 20 * _GIB)
        card.instances.append(
            MigInstance(at, f"MIG-{_uuid(node, index, at)}", cluster.MIG_PROFILE, at, used, 20 * _GIB)
        )
        card.memory_used = (card.memory_used or 0) + used
    return card


def cards(node: str, running: list[Job], since: float, time: float) -> list[DeviceReading]:
    """With the Xid events after `since`."""
    holders = {gpu: job for job in running if job.node == node for gpu in job.gpus}
    count = cluster.GPUS[node][1] if node in cluster.GPUS else 0
    if node == cluster.MIG_NODE:
        return [_mig_card(node, index, holders, time) for index in range(count // cluster.MIG_PER_CARD)]
    return [_whole_card(node, index, holders.get(index), since, time) for index in range(count)]


class Gpus:
    timestamped = False

    def __init__(self, interval: float) -> None:
        self._interval = interval

    def read(self, round: Round) -> Iterator[tuple[NodeReading, Expected]]:
        running = jobs.running(round.time)
        for node, (_, count) in cluster.GPUS.items():
            found = cards(node, running, round.time - self._interval, round.time)
            yield NodeReading(node, round.time, found, "580.65.06"), Expected(count, node == cluster.MIG_NODE)

    def close(self) -> None:
        pass


class Station:
    def __init__(self, clock: Callable[[], float], room: str) -> None:
        self._clock = clock
        self._room = room

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        measured = int(self._clock()) // 60 * 60
        # The air follows the load of the last hour.
        cpus = sum(job.cpus for ago in range(0, 3600, 600) for job in jobs.running(measured - ago)) / 6
        load = cpus / (cluster.CPUS * (len(cluster.CPU_NODES) + len(cluster.GPUS)))
        devices = []
        for room, (rest, rise) in ROOMS.items():
            celsius = rest + rise * load + 0.15 * math.sin(measured / 1400) + 10 * cluster.overheating(measured)
            data = {"time_utc": measured, "Temperature": round(celsius, 1), "Humidity": round(80 - 1.6 * celsius)}
            devices.append({"module_name": room, "dashboard_data": data})
        return parse_devices(msgspec.json.encode({"time_server": measured, "body": {"devices": devices}}))

    def read(self, deadline: Deadline) -> SensorReading:
        return pick(self.sensors(deadline), self._room, "module")

    def close(self) -> None:
        pass
