"""The CPU and memory counters of one job's cgroup, in cgroup v1 and v2."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from exporter.sources.cgroups.files import read, walk
from exporter.sources.cgroups.jobs import UNIFIED

PRESSURES = ("cpu", "memory", "io")

_NO_LIMIT = 2**62  # v1 shows the largest multiple of the page size
_SOME_TOTAL = re.compile(rb"some .*total=(\d+)")

Folders = Mapping[str, str]  # a job's cgroups, by v1 controller or under UNIFIED
Kills = Mapping[str, int]  # by the cgroup that counted them, where they are not 0


class Counters(NamedTuple):
    """None is unknown."""

    cpu_seconds: float | None
    memory: int | None
    memory_limit: int | None
    oom_kills: Kills | None
    waited: Mapping[str, float]  # by resource: the seconds for which some task has waited


def _number(text: bytes) -> int | None:
    return int(text) if text.strip().isdigit() else None


def _value(text: bytes, key: bytes) -> int | None:
    """From lines of `key value`."""
    return _number((b"\n" + text).partition(b"\n" + key + b" ")[2].partition(b"\n")[0])


def memory(folders: Folders) -> int | None:
    """Anonymous and shared memory. The page cache grows up to the limit, and so says nothing of a job's need."""
    # In v1, only the totals include the steps. Old kernels have no line for shared memory.
    tree, private, shared = (
        (UNIFIED, b"anon", b"shmem") if UNIFIED in folders else ("memory", b"total_rss", b"total_shmem")
    )
    stat = read(f"{folders[tree]}/memory.stat") if tree in folders else b""
    return None if (used := _value(stat, private)) is None else used + (_value(stat, shared) or 0)


def confined_cpus(folders: Folders) -> int | None:
    """The size of the job's cpuset, which Slurm sets only with ConstrainCores."""
    folder = folders.get(UNIFIED) or folders.get("cpuset")
    spans = re.findall(rb"(\d+)(?:-(\d+))?", read(f"{folder}/cpuset.cpus")) if folder else []
    return sum(int(last or first) - int(first) + 1 for first, last in spans) or None


def host_oom_kills() -> int | None:
    return _value(read("/proc/vmstat"), b"oom_kill")


def read_counters(folders: Folders, known_kills: Kills | None = None) -> Counters:
    """`known_kills` are those of an earlier reading, if the host has had no kill since."""
    return _v2(folders) if UNIFIED in folders else _v1(folders, known_kills)


def _v2(folders: Folders) -> Counters:
    job = folders[UNIFIED]
    microseconds = _value(read(f"{job}/cpu.stat"), b"usage_usec")
    kills = _value(read(f"{job}/memory.events"), b"oom_kill")
    totals = {resource: _SOME_TOTAL.match(read(f"{job}/{resource}.pressure")) for resource in PRESSURES}
    return Counters(
        None if microseconds is None else microseconds / 1e6,
        memory(folders),
        _number(read(f"{job}/memory.max")),
        None if kills is None else {".": kills} if kills else {},
        {resource: int(total[1]) / 1e6 for resource, total in totals.items() if total},
    )


def _v1(folders: Folders, known_kills: Kills | None) -> Counters:
    cpu, job = folders.get("cpuacct"), folders.get("memory")
    nanoseconds = _number(read(f"{cpu}/cpuacct.usage")) if cpu else None
    limit = _number(read(f"{job}/memory.limit_in_bytes")) if job else None
    return Counters(
        None if nanoseconds is None else nanoseconds / 1e9,
        memory(folders),
        limit if limit is not None and limit < _NO_LIMIT else None,
        _v1_oom_kills(job, known_kills) if job else None,
        {},
    )


def _v1_oom_kills(job: str, known: Kills | None) -> Kills | None:
    """v1 counts a kill only in the victim's own cgroup, which is a step's or a task's."""
    folders = walk(job) if known is None else [job]  # the walk is half the cost of a reading
    kills = {folder: _value(read(f"{folder}/memory.oom_control"), b"oom_kill") for folder in folders}
    if kills[job] is None:
        return None
    return dict(known or {}) | {os.path.relpath(folder, job): count for folder, count in kills.items() if count}
