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


class _ProcessTime(NamedTuple):
    parent: int
    cpu_seconds: float  # including the children that it has reaped


class ProcessTree:
    """Processes and their descendants. Once seen, a process stays in the tree when its parent exits."""

    def __init__(self) -> None:
        self._seen: dict[psutil.Process, _ProcessTime] = {}
        self._exited_seconds = 0.0
        self._total = 0.0
        self._lock = threading.Lock()

    def add(self, pid: int) -> None:
        with self._lock, suppress(psutil.Error):
            self._seen[psutil.Process(pid)] = _ProcessTime(0, 0)

    def processes(self) -> list[psutil.Process]:
        """Those that the last call of `usage` found."""
        with self._lock:
            return list(self._seen)

    def usage(self) -> Usage:
        """Also call this after a root exits and before it is reaped, while its final CPU time is still readable."""
        with self._lock:
            before = self._seen
            self._seen, resident, alive = {}, 0, 0
            for process in _members(list(before)):
                with suppress(psutil.Error), process.oneshot():
                    self._seen[process] = _ProcessTime(process.ppid(), sum(process.cpu_times()[:4]))
                    resident += process.memory_info().rss
                    alive += process.status() != psutil.STATUS_ZOMBIE
                if process not in self._seen and process in before and process.is_running():
                    self._seen[process] = before[process]  # it has changed to another user
            self._exited_seconds += _uncounted_seconds(before, self._seen)
            self._total = max(self._total, self._exited_seconds + sum(seen.cpu_seconds for seen in self._seen.values()))
            return Usage(self._total, resident, alive)


def _members(known: list[psutil.Process]) -> list[psutil.Process]:
    """Parents before their children, so that a child that ends meanwhile is not counted twice."""
    members: dict[psutil.Process, None] = {}
    for process in known:
        if process not in members and process.is_running():
            with suppress(psutil.Error):
                members |= dict.fromkeys([process, *process.children(recursive=True)])
    return list(members)


def _uncounted_seconds(before: dict[psutil.Process, _ProcessTime], now: dict[psutil.Process, _ProcessTime]) -> float:
    """The CPU time of exited processes, less what their running ancestors may have gained by reaping them."""
    by_pid = {process.pid: process for process in before}
    by_ancestor: dict[psutil.Process | None, float] = defaultdict(float)
    for process in before.keys() - now.keys():
        ancestor: psutil.Process | None = process
        for _ in before:
            if ancestor is None or ancestor in now:
                break
            ancestor = by_pid.get(before[ancestor].parent)
        by_ancestor[ancestor if ancestor in now else None] += before[process].cpu_seconds
    return sum(
        max(0, seconds - (now[ancestor].cpu_seconds - before[ancestor].cpu_seconds if ancestor else 0))
        for ancestor, seconds in by_ancestor.items()
    )


class _Counters(NamedTuple):
    elapsed: float
    busy: float
    total: float
    command: float | None


class HostReader:
    def __init__(self, interval: float, tree: ProcessTree | None) -> None:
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
