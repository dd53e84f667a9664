"""What each panel must show, worked out from replies.py, slurmdbd.py and scenario.py."""

import re
from collections.abc import Callable
from operator import itemgetter
from statistics import fmean, median_low
from typing import NamedTuple

from exporter import __version__
from tests.tools.grafana.replies import CHANGE, STOPPED, at
from tests.tools.grafana.slurmdbd import GIB, MARKUP

MIB = 2**20
_LOAD = (205 * 80 + 2 * 90) / 207  # the mean of g1's first card


def ms(minute):
    return at(minute) * 1000


# Half a minute after the last round before the change, and after the last round of all.
FIGURES = {
    ("overview", "Slurm"): (1, 1),
    ("overview", "Nodes failed"): (0, 1),
    ("overview", "GPU problems"): (0, 2),
    ("overview", "Idle GPUs"): (2, 1),
    ("overview", "Hottest room"): (35, 35),  # the annex was at 35 when its exporter stopped
    ("overview", "Silent hosts"): (2, 2),
    ("overview", "Memory in use"): (44 / 512, 48 / 512),
    ("overview", "Median wait"): (284 * 60, 116 * 60),
    ("overview", "CPUs in use"): (44 / 256, 48 / 256),
    ("overview", "GPUs in use"): (4 / 6, 3 / 6),
    ("overview", "Running jobs"): (4, 4),
    ("overview", "Job backlog"): (1, 3),
    ("queue", "Running jobs"): (4, 4),
    ("queue", "Job backlog"): (1, 3),
    ("queue", "Median wait"): (284 * 60, 116 * 60),
    ("queue", "Longest wait"): (284 * 60, 216 * 60),
    ("queue", "Blocked jobs"): (0, 24),
    ("queue", "Job counts"): (0, 0),
    # Three hours are over. Jobs held 36, 48 and 26 CPU-hours in them, and the first has no capacity.
    ("usage", "CPU-hours"): (110, 110),
    ("usage", "GPU-hours"): (5.5, 5.5),
    ("usage", "CPUs allocated"): (74 / 640, 74 / 640),
    ("usage", "CPUs in service"): (1 - 48 / 640, 1 - 48 / 640),
    ("usage", "Hours read"): (3, 3),
    ("usage", "Hours incomplete"): (1, 1),
    ("usage", "Jobs ended"): (6, 7),
    ("usage", "Jobs failed"): (3, 4),
    ("usage", "Median wait"): (600, 300),
    ("usage", "90% wait"): (7200, 1800),  # InfluxQL rounds the rank: the fifth of five, and the fifth of six
    # In CPU-hours and GiB-hours, of jobs 101 to 104 and then 107. The use of job 105 is not known.
    ("usage", "CPU efficiency"): ((57.6 + 1 + 2 + 1.6) / (64 + 4 + 4 + 16), (62.2 + 1) / (88 + 1)),
    ("usage", "Memory efficiency"): ((64 + 4 + 16 + 6) / (128 + 16 + 16 + 8), (90 + 2) / (168 + 2)),
    # Job 2. Of the 205 rounds before the change, its second GPU is idle in those from minute 30.
    ("job", "CPU efficiency"): (1 / 4, 1 / 4),
    ("job", "Peak memory"): (2 * GIB, 4 * GIB),
    ("job", "GPUs read"): (2, 2),
    ("job", "GPU utilization"): (80 / 2, _LOAD / 2),
    ("job", "GPU idle share"): (185 / 205 / 2, 187 / 207 / 2),
    ("job", "Suspected stall"): (0, 0),
    ("nodes", "Nodes failed"): (0, 1),
    ("nodes", "Out by plan"): (2, 1),
    ("nodes", "Working"): (3, 4),
    ("nodes", "Idle"): (3, 2),
    ("nodes", "Asleep"): (2, 2),
    ("nodes", "All nodes"): (10, 10),
    ("gpus", "GPU problems"): (0, 2),
    ("gpus", "Allocated GPUs"): (4, 3),
    ("gpus", "Idle GPUs"): (2, 1),
    ("gpus", "Suspected stalls"): (0, 0),  # test_stalls.py has one
    ("gpus", "GPU-hours in suspected stalls"): (0, 0),
    ("gpus", "Used without a job"): (0, 1),
    # There are 205 rounds before the change. A GPU is idle from the first of them after the outage, at minute 20.
    ("gpus", "Idle GPU-hours"): (2 * 194 / 60, (194 + 196) / 60),
    ("gpus", "Idle share"): (2 * 194 / (4 * 205), (194 + 196) / (4 * 205 + 3 * 2)),
    ("node", "CPUs held"): (8, 4),
    ("node", "Load"): (8, 4),
    ("node", "Memory held"): (8000 * MIB, 4000 * MIB),
    ("node", "GPUs held"): (2, 1),
    ("gpu-node", "Mean utilization"): (40, 45),
    ("gpu-node", "Hottest card"): (70, 85),
    ("gpu-node", "Power of its cards"): (350, 350),
    ("room", "Hottest room"): (35, 35),
    ("room", "Rooms silent"): (1, 1),
    ("room", "Sensors failing"): (0, 1),
    ("room", "Highest humidity"): (40, 45),
    ("health", "Reporting"): (3, 3),
    ("health", "Silent hosts"): (2, 2),
    ("health", "Collectors failing"): (0, 1),
    ("health", "Oldest unsent"): (0, 120),
    ("health", "Points refused"): (0, 3),
    ("health", "Points lost"): (0, 5),
}

_OWNED = ("Running", "CPUs", "GPUs", "Pending", "CPUs wanted", "GPUs wanted")
_HELD = ("CPU-hours", "GPU-hours")
_WASTE = ("Idle GPU-hours", "Held GPU-hours", "Idle share", "Energy")
# Energy counts the minutes between two rounds: 205 up to the end, and 203 up to the change.
_WASTED = [
    (196 / 60, 2 * 207 / 60, 196 / (2 * 207), 0.350 * 205 / 60),
    (194 / 60, 205 / 60, 194 / 205, 0.050 * 203 / 60),
    (0, 207 / 60, 0, 0.300 * 205 / 60),
]
_MEMORY = ("Memory", "Peak memory")
_PRESSURES = ("CPU pressure", "Memory pressure", "I/O pressure")
_ACTIVITY = ("SM activity", "Tensor activity")
_EVIDENCE = ("Utilization", "Memory traffic", "Power", "Power limit")
_UNREACHABLE = re.compile("is not reachable")

# After the last round.
TABLES = {
    ("overview", "Capacity by partition"): [
        ("Name", "CPUs in use", "CPUs free", "CPUs unusable", "GPUs in use", "GPUs free", "GPUs unusable"),
        ("batch", 40 / 160, 120, 64, 0, 0, 0),
        ("cpu", 40 / 160, 120, 64, 0, 0, 0),
        ("debug", 8 / 32, 24, 0, 0, 0, 0),
        ("gpu", 8 / 96, 88, 0, 3 / 6, 3, 0),
    ],
    ("overview", "Partition states"): [("Partition", "State"), ("debug", "drain"), ("batch", "up"), ("gpu", "up")],
    ("overview", "Jobs by partition"): [
        ("Name", "Running", "Pending", "Backlog", "CPUs wanted", "GPUs wanted"),
        ("gpu", 2, 3, 3, 7, 4),
        ("batch", 1, 24, 0, 0, 0),
        ("cpu", 2, 24, 0, 0, 0),
        ("debug", 1, 0, 0, 0, 0),
    ],
    ("overview", "GPUs by type"): [("Type", "In use", "Total", "Free", "Unusable"), ("h100", 3 / 6, 6, 3, 0)],
    ("queue", "Reasons"): [
        ("Reason", "Jobs", "CPUs", "GPUs"),
        ("QOSMaxJobsPerUserLimit", 7, 7, 0),
        ("JobArrayTaskLimit", 6, 6, 0),
        ("JobHeldUser", 5, 5, 0),
        ("BeginTime", 4, 4, 0),
        ("Resources", 3, 7, 4),
        ("Dependency", 2, 2, 0),
    ],
    ("queue", "Users"): [("User", *_OWNED), ("user1", 2, 36, 2, 24, 24, 0), ("user2", 2, 12, 1, 3, 7, 4)],
    ("queue", "Accounts"): [("Account", *_OWNED), ("physics", 2, 36, 2, 24, 24, 0), ("biology", 2, 12, 1, 3, 7, 4)],
    ("queue", "Requests"): [("Type", "Calls", "Time spent"), ("REQUEST_JOB_INFO", 6 * 216, 0.003 * 216)],
    ("queue", "Licences"): [("Licence", "Total", "Used", "Free"), ("matlab", 20, 3, 17)],
    ("usage", "Accounts"): [("Account", *_HELD), ("physics", 68, 0.5), ("climate", 22, 3), ("biology", 20, 2)],
    ("usage", "Users"): [("User", *_HELD), ("user1", 68, 0.5), ("user3", 22, 3), ("user2", 20, 2)],
    ("usage", "Partitions"): [("Partition", *_HELD), ("batch", 96, 0), ("gpu", 14, 5.5)],
    ("usage", "Outcomes"): [
        ("State", "Jobs"),
        ("completed", 2),
        *((state, 1) for state in ("cancelled", "failed", "node_fail", "out_of_memory", "timeout")),
    ],
    ("usage", "Waits by partition"): [
        ("Partition", "Median", "90th percentile", "Longest"),
        ("gpu", 600, 1800, 1800),
        ("batch", 60, 7200, 7200),
    ],
    ("usage", "Efficiency by account"): [
        ("Account", "CPU", "Memory"),
        ("biology", (1 + 1.6 + 1) / (4 + 16 + 1), (4 + 6 + 2) / (16 + 8 + 2)),
        ("physics", (57.6 + 2) / (64 + 4), (64 + 16) / (128 + 16)),
    ],
    ("usage", "Latest failed jobs"): [
        ("Job", "Name", "User", "Account", "Partition", "State", "Exit code", "Signal", "Run time", "Ended"),
        ("107", "sim", "user1", "biology", "batch", "out_of_memory", 0, 9, 1800, ms(CHANGE)),
        ("104", MARKUP, "user2", "biology", "batch", "timeout", 0, 0, 3600, ms(150)),
        ("105", "1e3", "user3", "climate", "batch", "node_fail", 0, 0, 900, ms(135)),
        ("103_7", "sim", "user1", "physics", "gpu", "failed", 2, 0, 1800, ms(90)),
    ],
    ("usage", "Share and usage"): [
        ("Account", "Parent", "Share", "Usage"),
        ("science", "root", 1, 1),
        ("biology", "science", 0.4, 0.7),
        ("physics", "science", 0.6, 0.3),
    ],
    ("usage", "Fair-share factors"): [
        ("User", "Account", "Partition", "Factor"),
        ("user2", "biology", "", 0.125),
        ("user1", "biology", "batch", 0.5),
        ("user1", "physics", "", 0.75),
    ],
    ("usage", "Nearest limits"): [
        ("Limit", "Resource", "Account", "User", "Partition", "QOS", "Used", "Maximum", "Reached"),
        ("MaxTRESPU", "gres/gpu", "", "user2", "", "normal", 4, 4, 100),
        ("MaxJobs", "", "biology", "user1", "batch", "", 4, 8, 50),
        ("GrpTRES", "cpu", "physics", "", "", "", 36, 200, 18),
    ],
    ("job", "Record"): [
        ("Job", "Name", "User", "Account", "Partition", "State", "Exit code", "Signal", "Started", "Ended"),
        ("103_7", "sim", "user1", "physics", "gpu", "failed", 2, 0, ms(60), ms(90)),
    ],
    ("job", "Resources"): [
        ("Job", "Nodes", "Wait", "Run time", "Time limit", "CPUs", "CPU efficiency", *_MEMORY, "GPUs", "Ended"),
        ("102", "c[1-2]", 3600 + 600, 3600, 7200, 4, 25, 16 * GIB, 4 * GIB, 2, ms(90)),
    ],
    ("job", "Nodes"): [
        ("Node", "CPU efficiency", "CPUs used", "CPUs held", "Peak memory", "Memory limit", "OOM kills", *_PRESSURES),
        ("g1", 1 / 4, 1, 4, 4 * GIB, 16 * GIB, 1, 1, 2, 3),
    ],
    ("job", "GPUs"): [
        ("Node", "IDX", "Utilization", "Idle", *_ACTIVITY, "Peak memory", "Mean power", "Suspected stall", "Last wait"),
        ("g1", "1", 0, 187 / 207, 0, 0, 0, 50, 0, None),
        ("g1", "0", _LOAD / 100, 0, _LOAD / 2, _LOAD / 10, 9000 * MIB, 300, 0, None),
    ],
    ("nodes", "Out of service"): [
        ("Node", "Cause", "State", "Reason", "By", "Since", "CPUs held", "Partitions"),
        ("c4", 1, "down", "Not responding", "slurm", ms(CHANGE), 0, "batch"),
        ("c3", 0, "drained", "disk swap", "admin", ms(-30), 0, "batch"),
    ],
    ("nodes", "Overloaded"): [("Node", "Load", "CPUs held", "CPUs"), ("c2", 40, 8, 32)],
    ("nodes", "Reservations"): [("Name", "Kind", "Nodes", "Start", "End"), ("upgrade", 1, 10, ms(900), ms(960))],
    ("nodes", "Nodes by partition"): [
        ("Name", "Failed", "Planned", "Allocated", "Mixed", "Idle", "Asleep"),
        ("batch", 1, 1, 1, 1, 1, 2),
        ("cpu", 1, 1, 1, 1, 1, 2),
        ("debug", 0, 0, 0, 1, 0, 0),
        ("gpu", 0, 0, 0, 2, 1, 0),
    ],
    ("node", "State"): [
        ("Service", "State", "Partitions", "Reason", "By", "Since"),
        (0, "drained", "batch", "disk swap", "admin", ms(-30)),
    ],
    ("gpus", "Problems"): [("Node", "Problem"), ("g3", "GPU 1: needs a reset"), ("g4", "no route to host")],
    ("gpus", "Idle now"): [
        ("Node", "IDX", "Idle for", "Job", "User", "Read"),
        ("g1", "1", 196 * 60, "2", "user1", ms(216)),
    ],
    ("gpus", "Jobs that may be hung"): [("Job", "User", "Account", "Node", "IDX", "Stalled for", *_EVIDENCE)],
    ("gpus", "Waste by user"): [
        ("User", *_WASTE),
        *((name, *row) for name, row in zip(("user1", "user3", "user2"), _WASTED, strict=True)),
    ],
    ("gpus", "Waste by account"): [
        ("Account", *_WASTE),
        *((name, *row) for name, row in zip(("physics", "climate", "biology"), _WASTED, strict=True)),
    ],
    ("gpus", "Hot or slowed cards"): [
        ("Node", "Card", "Temperature", "Slowed by heat", "By the hardware"),
        ("g1", "0", 85, 0, 0),
        ("g2", "0", 65, 1, 0),
    ],
    ("gpus", "Memory errors"): [("Node", "Card", "Uncorrected", "Corrected"), ("g1", "1", 0, 12)],
    ("gpus", "PCIe problems"): [("Node", "Card", "Lanes", "Possible", "Replays"), ("g1", "1", 8, 16, 30)],
    ("gpus", "Cards used without a job"): [("Node", "Card", "UUID", "Process", "Job"), ("g3", 0, "GPU-g3-0", 4242, "")],
    ("gpus", "Xid events"): [
        ("Node", "Card", "Xid", "Points at", "Events", "Latest"),
        ("g3", "GPU-g3-1", "79", 1, 1, ms(CHANGE)),
        ("g1", "GPU-g1-1", "13", 0, 3, ms(50)),
    ],
    ("gpu-node", "Health"): [("State", "Problem"), (0, "GPU 1: needs a reset")],
    ("gpu-node", "Jobs"): [
        ("IDX", "State", "Job", "User", "Suspected stall"),
        ("0", "busy", "2", "user1", 0),
        ("1", "idle", "2", "user1", 0),
    ],
    ("gpu-node", "MIG instances"): [("Card", "Profile", "Memory", *_ACTIVITY), ("GPU-g3-1", "3g.40gb", 2**30, 7, 3)],
    ("gpu-node", "Cards"): [
        ("Card", "Model", "UUID", "Power limit", "PCIe gen", "PCIe lanes", "Uncorrected errors", "Remapped rows"),
        ("0", "H100", "GPU-g1-0", 700, 5, 16, 0, 0),
        ("1", "H100", "GPU-g1-1", 700, 5, 8, 0, 0),
    ],
    ("room", "Rooms"): [
        ("Room", "Reading", "Temperature", "Measured"),
        ("annex", 1, 35, ms(99)),
        ("zbox", 0, 33, ms(216)),
        ("hall (1/2)", 0, 24, ms(210)),
    ],
    ("room", "Sensors"): [
        ("Room", "Source", "State", "Battery", "Error"),
        ("hall (1/2)", "netatmo", 0, 80, _UNREACHABLE),
        ("zbox", "netatmo", 1, None, None),
    ],
    ("health", "Silent now"): [("Host", "Last heard"), ("g5", ms(99)), ("lab", ms(99))],
    ("health", "Points not stored"): [("Host", "Refused", "Lost"), ("head", 3, 5)],
    ("health", "Slurm data"): [("Jobs hidden by PrivateData", "Unreadable records", "Failed extra queries"), (0, 0, 0)],
    ("health", "Hosts"): [
        ("Host", "Version", "Memory", "Last heard"),
        ("g5", __version__, 30_000_000, ms(99)),
        ("lab", __version__, 30_000_000, ms(99)),
        ("g1", __version__, 30_000_000, ms(216)),
        ("g2", __version__, 30_000_000, ms(216)),
        ("head", __version__, 50_216_000, ms(216)),
    ],
    ("health", "Failing collectors"): [
        ("Host", "Collector", "Room", "Error", "Last success"),
        ("head", "room", "hall (1/2)", _UNREACHABLE, ms(214)),
    ],
    ("health", "Delivery problems"): [
        ("Host", "Unsent points", "Oldest", "Set aside", "Last error"),
        ("head", 600, 120, 3, "timed out"),
    ],
}


class Line(NamedTuple):
    value: Callable  # from a round's minute to its value, to None, or to a list with a value for each series
    reduce: Callable = fmean  # from a bucket's values to the one that is drawn
    empty: int | None = None  # what a bucket without values gives


def step(before, after, reduce=fmean):
    return Line(lambda minute: before if minute < CHANGE else after, reduce)


def flat(value, reduce=fmean):
    return step(value, value, reduce)


def _share(part_and_whole):
    return Line(part_and_whole, lambda pairs: sum(pair[0] for pair in pairs) / sum(pair[1] for pair in pairs))


def _until_stopped(value, reduce=fmean):
    return Line(lambda minute: value if minute < STOPPED else None, reduce)


def _events(each_minute):
    return Line(lambda minute: None if minute == 0 else each_minute * (11 if minute == 20 else 1), sum)


def _utilizations(minute):
    """Both views read g1."""
    return [90, 90, 60, *[0] * 5] if minute >= CHANGE else [80, 80, 60, *[0] * (9 if minute < STOPPED else 7)]


def _throttled(before, after):
    def cards(minute):
        count = before if minute < CHANGE else after
        return [1] * count + [0] * (len(_utilizations(minute)) - count)

    return Line(cards)


def _node_watts(minute):
    """A node that is asleep or down has no figure."""
    changed = {"c2": 100, "c4": 100, "g2": 140} if minute < CHANGE else {"c2": 140, "g2": 120}
    return sum(({"c1": 260, "c3": 100, "c6": 100, "g1": 120, "g3": 100} | changed).values())


def _users(first, second, third):
    """The third has a closing zero at the change, and then no point."""
    values = [
        step(*first).value,
        step(*second).value,
        lambda minute: None if minute > CHANGE else third[minute == CHANGE],
    ]
    return {f"user{number}": Line(value, itemgetter(-1)) for number, value in enumerate(values, 1)}


def _failed_rooms(minute):
    return [0, 1] if minute >= CHANGE else [0] * (3 if minute < STOPPED else 2)


def _backlog(minute):
    return {20: 500, 21: 400, 22: 300, 23: 200, 24: 100, 215: 500, 216: 600}.get(minute, 0)


def _hours(*values):
    """A point at the start of each of the three hours."""
    return Line(dict(zip((0, 60, 120), values, strict=True)).get, sum)


def _ended(*minutes):
    return Line(lambda minute: minutes.count(minute), sum, empty=0)


def _wait(pick):
    waits = {90: [600, 1800], 120: 60, 135: 7200, 150: 300, CHANGE: 20}
    return Line(waits.get, pick)


# What is chosen where the first value of a variable would show little.
CHOSEN = {
    "health": {"host": "head"},
    "queue": {"user": "user2"},
    "job": {"job": "2"},
    ("job", "Record"): {"job": "103_7"},
    ("job", "Resources"): {"job": "102"},
    "nodes": {"node": "c2"},
    "node": {"node": "g2"},
    ("nodes", "Availability"): {"node": "c6"},
    ("node", "Availability"): {"node": "c4"},
    ("node", "State"): {"node": "c3"},
    ("gpu-node", "Health"): {"node": "g3"},
    ("gpu-node", "MIG instances"): {"node": "g3"},
    ("gpu-node", "Slowed by heat"): {"node": "g2"},
}

_NODES = {
    "failed": step(0, 1),
    "planned": step(2, 1),
    "allocated": flat(1),
    "mixed": step(2, 3),
    "idle": step(3, 2),
    "asleep": flat(2),
}
_CARDS_OF_G1 = {
    "Utilization": {"GPU 0": step(80, 90), "GPU 1": flat(0)},
    "Memory": {"GPU 0": step(8000 * MIB, 9000 * MIB, max), "GPU 1": flat(0)},
    "Temperature": {"GPU 0": step(70, 85, max), "GPU 1": flat(30)},
    "Power": {"GPU 0": flat(300), "GPU 1": flat(50)},
    "SM activity": {"GPU 0": step(40, 45), "GPU 1": flat(0)},
    "Tensor activity": {"GPU 0": step(8, 9), "GPU 1": flat(0)},
}
_CPU_HOURS = _hours(32, 36, None), _hours(2, 10, 8), _hours(2, 2, 18)
_GPU_HOURS = _hours(0, 0.5, None), _hours(1, 1, 0), _hours(1, 1, 1)

GRAPHS = {
    ("overview", "In use"): {
        "CPUs": step(44 / 256, 48 / 256),
        "Memory": step(44 / 512, 48 / 512),
        "GPUs": step(4 / 6, 3 / 6),
    },
    ("overview", "Nodes"): _NODES,
    ("nodes", "Nodes"): _NODES,
    ("overview", "Jobs"): {"running": flat(4), "pending": step(1, 27), "backlog": step(1, 3)},
    ("overview", "Utilization by partition"): {
        "all": step(44 / 256, 48 / 256),
        "batch": step(32 / 160, 40 / 160),
        "cpu": step(32 / 160, 40 / 160),
        "debug": step(0, 8 / 32),
        "gpu": step(4 / 6, 3 / 6),
    },
    ("queue", "Pending jobs"): {
        "backlog": step(1, 3),
        "limited": step(0, 7),
        "throttled": step(0, 6),
        "dependent": step(0, 2),
        "deferred": step(0, 4),
        "held": step(0, 5),
    },
    ("queue", "Waits"): {
        "backlog, median": Line(lambda minute: 60 * (minute + (70 if minute < CHANGE else -100))),
        "backlog, longest": Line(lambda minute: 60 * (minute + (70 if minute < CHANGE else 0)), max),
        "just started, median": step(None, 120),
    },
    ("queue", "CPUs of $user"): {"held": step(4, 12, max), "wanted": step(0, 7, max)},
    ("queue", "GPUs of $user"): {"held": flat(1, max), "wanted": step(0, 4, max)},
    ("queue", "Top users by CPUs"): _users((36, 36), (4, 12), (4, 0)),
    ("queue", "Top users by GPUs"): _users((2, 2), (1, 1), (1, 0)),
    ("queue", "Scheduler depth"): {"backfill's queue": step(1, 27), "examined by backfill": step(1, 20)},
    ("queue", "Job events"): {"submitted": _events(3), "started": _events(2), "completed": _events(1)},
    ("queue", "Scheduler cycles"): {"main": step(0.002, 0.004, max), "backfill": step(0.03, 0.05, max)},
    ("queue", "Controller queues"): {"for nodes": step(0, 4, max), "for slurmdbd": step(0, 70, max)},
    **{
        ("usage", f"{title} by {tag}"): dict(zip(names, lines, strict=True))
        for title, lines in (("CPU-hours", _CPU_HOURS), ("GPU-hours", _GPU_HOURS))
        for tag, names in (("account", ("physics", "biology", "climate")), ("user", ("user1", "user2", "user3")))
    },
    ("usage", "CPU-hours by partition"): {"batch": _hours(32, 40, 24), "gpu": _hours(4, 8, 2)},
    ("usage", "GPU-hours by partition"): {"batch": _hours(0, 0, 0), "gpu": _hours(2, 2.5, 1)},
    ("usage", "Jobs by outcome"): {
        "completed": _ended(90, 120),
        "failed": _ended(90),
        "node_fail": _ended(135),
        "cancelled": _ended(140),
        "timeout": _ended(150),
        "out_of_memory": _ended(CHANGE),
    },
    ("usage", "Waits"): {"median": _wait(median_low), "90th percentile": _wait(max)},
    ("usage", "Efficiency"): {
        "CPU": _share({90: [(1, 4), (2, 4)], 120: (57.6, 64), 150: (1.6, 16), CHANGE: (1, 1)}.get),
        "memory": _share({90: [(4, 16), (16, 16)], 120: (64, 128), 150: (6, 8), CHANGE: (2, 2)}.get),
    },
    ("usage", "Availability and allocation"): {
        "in service": _share({60: (304, 320), 120: (288, 320)}.get),
        "allocated": _share({60: (48, 320), 120: (26, 320)}.get),
    },
    ("usage", "Accounting coverage"): {"complete": _hours(1, 0, 1), "jobs hidden": _hours(0, 1, 0)},
    ("usage", "Fair-share usage"): {"science": flat(1), "physics": step(0.8, 0.3), "biology": step(0.2, 0.7)},
    ("job", "CPUs used"): {"g1": Line(lambda minute: 1 if minute else None)},  # a rate needs two readings
    ("job", "Memory used"): {"g1": step(2 * GIB, 4 * GIB, max)},
    **{
        ("job", title): {
            name.replace("GPU ", "g1:"): line for name, line in _CARDS_OF_G1[title.replace("GPU m", "M")].items()
        }
        for title in ("Utilization", "GPU memory", "Power", *_ACTIVITY)
    },
    ("job", "Memory traffic"): {"g1:0": step(20, 22.5), "g1:1": flat(0)},
    ("nodes", "Out of service, by state"): {
        "down": step(0, 1),
        "drained": step(2, 1),
        **dict.fromkeys(("failing", "draining", "rebooting", "maintenance", "not responding", "unknown"), flat(0)),
    },
    ("nodes", "CPUs"): {"total": flat(32), "held": step(0, 8), "load": step(0, 40)},
    ("nodes", "Memory"): {
        "total": flat(64000 * MIB),
        "held": step(0, 8000 * MIB),
        "free": step(60000 * MIB, 59200 * MIB),
    },
    ("nodes", "Availability"): {"in service": step(0, 1), "failed": flat(0), "planned": step(1, 0)},
    ("nodes", "Power of all nodes"): {"nodes": Line(_node_watts)},
    ("node", "CPUs"): {"total": flat(32), "held": step(8, 4), "load": step(8, 4)},
    ("node", "Memory"): {
        "total": flat(64000 * MIB),
        "held": step(8000 * MIB, 4000 * MIB),
        "free": step(59200 * MIB, 59600 * MIB),
    },
    ("node", "Availability"): {"in service": step(1, 0), "failed": step(0, 1), "planned": flat(0)},
    ("node", "Power"): {"draw": step(140, 120)},
    ("gpus", "What allocated GPUs do"): {
        "busy (head view)": _share(lambda minute: (1, 2)),
        "idle (head view)": _share(lambda minute: (minute >= 30, 2)),
        "busy (node view)": _share(lambda minute: (2, 4 if minute < CHANGE else 3)),
        "idle (node view)": _share(lambda minute: (2 * (minute >= 30), 4) if minute < CHANGE else (1, 3)),
    },
    ("gpus", "Mean utilization"): {"all cards": Line(_utilizations)},
    ("gpus", "Mean activity"): {"SM activity": step(40 / 2, 45 / 2), "Tensor activity": step(8 / 2, 9 / 2)},
    ("gpus", "Highest temperature"): {
        "hottest card": Line(lambda minute: 95 if minute < STOPPED else 70 if minute < CHANGE else 85, max)
    },
    **{(dashboard, title): lines for dashboard in ("gpus", "gpu-node") for title, lines in _CARDS_OF_G1.items()},
    ("gpus", "GPUs held, by type"): {"h100": step(4, 3)},
    ("gpus", "Power of all cards"): {  # without the newest minute
        "head view": Line(lambda minute: {CHANGE: 350 + 100, CHANGE + 1: None}.get(minute, 350 + 100 + 100)),
        "node view": Line(lambda minute: None if minute > CHANGE else 350 + 350 + 100 * (minute < STOPPED)),
    },
    ("gpus", "Cards throttled"): {
        "by heat": _throttled(0, 1),
        "by the hardware": flat(0),
        "at the power limit": _throttled(3, 2),
    },
    ("gpu-node", "SM clock"): {"GPU 0": flat(1980e6), "GPU 1": flat(345e6)},
    ("gpu-node", "Slowed by heat"): {"GPU 0": step(0, 1), "GPU 1": flat(0)},
    ("gpu-node", "Corrected memory errors"): {"GPU 0": flat(0), "GPU 1": step(0, 12, max)},
    ("gpu-node", "PCIe replays"): {"GPU 0": flat(0), "GPU 1": step(0, 30, max)},
    ("room", "Temperature"): {
        "zbox": step(21, 33, max),
        "hall (1/2)": Line(lambda minute: None if minute % 10 else 24),
        "annex": _until_stopped(35),
    },
    ("room", "Humidity"): {"zbox": step(40, 45), "annex": _until_stopped(90)},
    ("health", "Round time"): {
        "slurm": flat(1),
        "gpu": flat(0.4),
        "jobs": flat(0.2),
        "room": flat(0.6),
        "accounting": flat(0.8),
        "fairshare": flat(0.1),
    },
    ("health", "Failed rounds"): {
        **dict.fromkeys(("slurm", "gpu", "jobs", "accounting", "fairshare", "job_usage"), flat(0)),
        "room": Line(_failed_rooms),
    },
    ("health", "Unsent points"): {"points": Line(_backlog, max)},
    ("health", "Memory"): {"resident": Line(lambda minute: 50_000_000 + 1000 * minute, max)},
    ("health", "CPU time"): {"used": Line(lambda minute: 3 * minute, max)},
}
