"""The demo cluster's nodes and jobs. Everything follows from the time alone, so separate runs agree."""

import random
from typing import NamedTuple

CPUS = 64
CPU_NODES = [f"c{number:02}" for number in range(1, 25)]
GPU_NODES = [f"gpu{number}" for number in range(1, 5)]
GPUS_PER_NODE = 4
PARTITIONS = {"batch": CPU_NODES, "debug": CPU_NODES[:2], "gpu": GPU_NODES}
OUT_OF_SERVICE = {
    "c23": ("DOWN+NOT_RESPONDING", "Not responding", "slurm"),
    "c24": ("IDLE+DRAIN", "firmware update", "root"),
}
FAULTY_GPU = ("gpu4", 3)

_ACCOUNTS = ("physics", "biology", "climate", "vision")


class _Slot(NamedTuple):
    """A share of a node, in which one job follows another."""

    node: str
    partition: str
    cpus: int
    minutes: int
    gpus: tuple[int, ...] = ()
    busy: tuple[int, ...] = ()


class Job(NamedTuple):
    id: int
    user: str
    account: str
    submitted: int
    start: int
    end: int
    node: str
    partition: str
    cpus: int
    gpus: tuple[int, ...]
    busy: tuple[int, ...]  # the GPUs that it really uses


def _slots() -> list[_Slot]:
    return [
        _Slot("gpu1", "gpu", 32, 360, (0, 1, 2, 3), (0, 1, 2, 3)),
        _Slot("gpu2", "gpu", 16, 240, (0, 1), (0, 1)),
        _Slot("gpu2", "gpu", 4, 720, (2, 3)),  # a forgotten notebook
        _Slot("gpu3", "gpu", 32, 480, (0, 1, 2, 3), (0,)),  # asks for four, and uses one
        *(_Slot("gpu4", "gpu", 8, 25 + 10 * gpu, (gpu,), (gpu,)) for gpu in range(3)),
        *(_Slot(node, "debug", 16, 7) for node in PARTITIONS["debug"]),
        *(_Slot(node, "batch", 32, 20 + 3 * at + half) for at, node in enumerate(CPU_NODES[2:22]) for half in (0, 11)),
    ]


def _job(number: int, slot: _Slot, turn: int) -> Job:
    dice = random.Random(f"{number}/{turn}")
    period = slot.minutes * 60
    start = turn * period
    share = 1 if len(slot.gpus) > 1 else dice.uniform(0.55, 1)
    user = dice.randrange(8)
    return Job(
        id=1000 + start // 60 % 500_000 * 100 + number,
        user=f"user{user + 1}",
        account=_ACCOUNTS[user % len(_ACCOUNTS)],
        submitted=start - dice.randrange(period),
        start=start,
        end=start + int(period * share),
        node=slot.node,
        partition=slot.partition,
        cpus=slot.cpus,
        gpus=slot.gpus,
        busy=slot.busy,
    )


def _turns(time: float, ahead: int) -> list[Job]:
    return [_job(number, slot, int(time // (slot.minutes * 60)) + ahead) for number, slot in enumerate(_slots())]


def running(time: float) -> list[Job]:
    return [job for job in _turns(time, 0) if time < job.end]


def pending(time: float) -> list[Job]:
    return [job for job in _turns(time, 1) if job.submitted <= time]
