"""The `cpu` backend: the host, and a command's process tree."""

import threading
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import psutil

from exporter.recording.storage.columns import cell, mebibytes, timestamps


class Usage(NamedTuple):
    cpu_seconds: float
    resident: int
    processes: int


class _Seen(NamedTuple):
    parent: int
    cpu_seconds: float  # with those of the children that it has waited for


class Tree:
    """Some processes with their descendants. One that has been seen stays in it when its parent ends."""

    def __init__(self) -> None:
        self._seen: dict[psutil.Process, _Seen] = {}
        self._departed = 0.0
        self._total = 0.0
        self._lock = threading.Lock()

    def add(self, pid: int) -> None:
        with self._lock, suppress(psutil.Error):
            self._seen[psutil.Process(pid)] = _Seen(0, 0)

    def usage(self) -> Usage:
        """Call it also between a root's end and the wait for it, when its last seconds can still be read."""
        with self._lock:
            before = self._seen
            self._seen, resident, living = {}, 0, 0
            for process in _members(list(before)):
                with suppress(psutil.Error), process.oneshot():
                    self._seen[process] = _Seen(process.ppid(), sum(process.cpu_times()[:4]))
                    resident += process.memory_info().rss
                    living += process.status() != psutil.STATUS_ZOMBIE
                if process not in self._seen and process in before and process.is_running():
                    self._seen[process] = before[process]  # it has become another user's
            self._departed += _unclaimed(before, self._seen)
            self._total = max(self._total, self._departed + sum(seen.cpu_seconds for seen in self._seen.values()))
            return Usage(self._total, resident, living)


def _members(known: list[psutil.Process]) -> list[psutil.Process]:
    """Parents before their children, so that a child that ends meanwhile is not counted twice."""
    members: dict[psutil.Process, None] = {}
    for process in known:
        if process not in members and process.is_running():
            with suppress(psutil.Error):
                members |= dict.fromkeys([process, *process.children(recursive=True)])
    return list(members)


def _unclaimed(before: dict[psutil.Process, _Seen], now: dict[psutil.Process, _Seen]) -> float:
    """The time of the processes that have gone, less what their living ancestors may have taken over by waiting."""
    by_pid = {process.pid: process for process in before}
    heirs: dict[psutil.Process | None, float] = defaultdict(float)
    for process in before.keys() - now.keys():
        heir: psutil.Process | None = process
        for _ in before:
            if heir is None or heir in now:
                break
            heir = by_pid.get(before[heir].parent)
        heirs[heir if heir in now else None] += before[process].cpu_seconds
    return sum(
        max(0, seconds - (now[heir].cpu_seconds - before[heir].cpu_seconds if heir else 0))
        for heir, seconds in heirs.items()
    )


class _Counters(NamedTuple):
    elapsed: float
    busy: float
    total: float
    command: float | None


class Host:
    def __init__(self, interval: float, tree: Tree | None) -> None:
        self._tree = tree
        self._shortest = min(0.2, interval / 2)  # the kernel counts in steps of 10 ms, so a short span has no rate
        self._last: _Counters | None = None

    def row(self, epoch: float, elapsed: float) -> str:
        """CPU rates are means since the row before."""
        times, memory = psutil.cpu_times(), psutil.virtual_memory()
        usage = self._tree.usage() if self._tree else None
        total = sum(times) - times.guest - times.guest_nice  # guests are within user and nice
        now = _Counters(elapsed, total - times.idle - times.iowait, total, usage.cpu_seconds if usage else None)
        percent = cores = None
        last = self._last = self._last or now
        if elapsed - last.elapsed >= self._shortest and total > last.total:
            self._last = now
            percent = min(100, max(0, 100 * (now.busy - last.busy) / (total - last.total)))
            if now.command is not None and last.command is not None:
                cores = (now.command - last.command) / (elapsed - last.elapsed)
        running = usage if usage and usage.processes else None
        cells = (
            timestamps(epoch),
            cell(elapsed, 3),
            cell(percent, 1),
            cell(mebibytes(memory.total - memory.available)),
            cell(mebibytes(memory.total)),
            cell(cores, 3),
            cell(now.command, 2),
            cell(mebibytes(running.resident) if running else None),
            cell(usage.processes if usage else None),
        )
        return ",".join(cells)
