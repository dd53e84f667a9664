"""The demo cluster's nodes, and the incident that hits them once a week."""

from typing import NamedTuple

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
_FIRST_MONDAY = 4 * DAY

CPUS = 64
MEMORY_MIB = 256_000
CPU_NODES = [f"c{number:02}" for number in range(1, 25)]
MIG_NODE, MIG_PROFILE, MIG_PER_CARD = "gpu6", "2g.20gb", 3
# By node, the type and the number of its GPUs in Slurm.
GPUS = dict.fromkeys(("gpu1", "gpu2", "gpu3"), ("h100", 4)) | dict.fromkeys(("gpu4", "gpu5"), ("a100", 4))
GPUS[MIG_NODE] = (MIG_PROFILE, 2 * MIG_PER_CARD)
PARTITIONS = {"batch": CPU_NODES, "debug": CPU_NODES[:2], "gpu": list(GPUS)}

# In seconds since Monday 00:00 UTC. The cooling fails on Wednesday, and the last of the damage is repaired on Friday.
COOLING_FAILS = 2 * DAY + 13 * HOUR
_HOTTEST = COOLING_FAILS + 2 * HOUR
_COOL_AGAIN = _HOTTEST + 2 * HOUR
CARD_FAILS = COOLING_FAILS + 100 * 60
REPAIRED = 4 * DAY + 9 * HOUR
FAULTY_GPU = ("gpu4", 3)


class Outage(NamedTuple):
    start: int
    end: int
    state: str
    reason: str
    user: str


_CRASHED = ("DOWN+NOT_RESPONDING", "Not responding", "slurm")
OUTAGES = {
    **{f"c{18 + at}": Outage(COOLING_FAILS + HOUR + 600 * at, _COOL_AGAIN + 900 * at, *_CRASHED) for at in range(5)},
    "c23": Outage(COOLING_FAILS + HOUR + 300, REPAIRED, *_CRASHED),
    "c24": Outage(0, WEEK, "IDLE+DRAIN", "firmware update", "root"),
    FAULTY_GPU[0]: Outage(CARD_FAILS, REPAIRED, "IDLE+DRAIN", "NHC: GPU 3 needs a reset", "root"),
}


def monday(time: float) -> int:
    return int((time - _FIRST_MONDAY) // WEEK) * WEEK + _FIRST_MONDAY


def outage(node: str, time: float) -> Outage | None:
    found = OUTAGES.get(node)
    return found if found and found.start <= time - monday(time) < found.end else None


def overheating(time: float) -> float:
    """From 0, while the cooling works, to 1 at the height of the incident."""
    moment = time - monday(time)
    rising, falling = (moment - COOLING_FAILS) / (_HOTTEST - COOLING_FAILS), (_COOL_AGAIN - moment) / (2 * HOUR)
    return max(0, min(rising, max(falling, 0) ** 2))
