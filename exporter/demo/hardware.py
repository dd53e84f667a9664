"""What the demo cluster's nvidia-smi and Netatmo station say."""

import math
import random
import time
import uuid
from collections.abc import Iterator

import msgspec

from exporter.collectors.gpu.health import Expected
from exporter.core.contracts import Round
from exporter.core.deadline import Deadline
from exporter.demo import cluster
from exporter.sources.devices.nvidia.smi_csv import parse_gpus
from exporter.sources.devices.records import NodeReading
from exporter.sources.sensors.naming import pick
from exporter.sources.sensors.netatmo.replies import parse_devices
from exporter.sources.sensors.records import SensorReading

ROOMS = {"cold_aisle": 19.5, "hot_aisle": 27.0}

_HEADER = (
    "index, uuid, name, pci.bus_id, driver_version, temperature.gpu, utilization.gpu [%], utilization.memory [%], "
    "memory.used [MiB], memory.total [MiB], power.draw [W], enforced.power.limit [W], clocks.current.sm [MHz], "
    "clocks_event_reasons.active, ecc.errors.uncorrected.volatile.total, gpu_recovery_action"
)


def _gpu_row(node: str, index: int, busy: bool, moment: float) -> str:
    dice = random.Random(f"{node}/{index}")
    name = f"GPU-{uuid.UUID(int=dice.getrandbits(128))}"
    load = round(84 + 14 * math.sin(moment / dice.uniform(15, 90))) if busy else 0
    faulty = (node, index) == cluster.FAULTY_GPU
    return (
        f"{index}, {name}, NVIDIA H100 80GB HBM3, 00000000:{0x18 + 0x20 * index:02X}:00.0, 580.65.06, "
        f"{31 + index + load * 4 // 10}, {load} %, {load // 2} %, {dice.randrange(30_000, 78_000) * busy} MiB, "
        f"81559 MiB, {70 + 6.3 * load:.2f} W, 700.00 W, {1980 if busy else 345} MHz, "
        f"0x{4 if load > 95 else int(not busy):016x}, {int(faulty)}, {'Reset' if faulty else 'None'}"
    )


class Gpus:
    timestamped = False

    def read(self, round: Round) -> Iterator[tuple[NodeReading, Expected]]:
        busy = {(job.node, index) for job in cluster.running(round.time) for index in job.busy}
        for node in cluster.GPU_NODES:
            rows = [_gpu_row(node, index, (node, index) in busy, round.time) for index in range(cluster.GPUS_PER_NODE)]
            reading = parse_gpus(node, round.time, "\n".join([_HEADER, *rows, ""]))
            for card in reading.cards:
                card.minor = card.index
            yield reading, Expected(cluster.GPUS_PER_NODE)

    def close(self) -> None:
        pass


class Station:
    def __init__(self, room: str) -> None:
        self._room = room

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        measured = int(time.time()) // 60 * 60
        swing = math.sin(measured / 1400) + 0.3 * math.sin(measured / 230)
        devices = [
            {
                "module_name": room,
                "dashboard_data": {
                    "time_utc": measured,
                    "Temperature": round(usual + swing, 1),
                    "Humidity": round(80 - 1.8 * (usual + swing)),
                },
            }
            for room, usual in ROOMS.items()
        ]
        return parse_devices(msgspec.json.encode({"body": {"devices": devices}}))

    def read(self, deadline: Deadline) -> SensorReading:
        return pick(self.sensors(deadline), self._room, "module")

    def close(self) -> None:
        pass
