"""The most memory that a set of processes can have needed at once, without the page cache."""

import re
import resource
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

_UNSEEN_GROWTH = 1.1  # a process may grow a little between its last sample and its exit


def _status(pid: int) -> dict[str, int]:
    """The sizes in /proc/PID/status, in bytes. A process that has exited has none."""
    with suppress(OSError):
        text = Path(f"/proc/{pid}/status").read_text(errors="replace")
        return {name: int(size) * 1024 for name, size in re.findall(r"^(\w+):\s+(\d+) kB$", text, re.MULTILINE)}
    return {}


class PeakMemory:
    """Adds up the kernel's high-water marks, so that a peak between two samples counts."""

    def __init__(self) -> None:
        self._mapped_files: dict[psutil.Process, int] = {}
        self._tmpfs_before: int = psutil.virtual_memory().shared
        self._largest = 0
        self._peak = 0

    def sample(self, processes: Iterable[psutil.Process]) -> None:
        # Files in /dev/shm count against a job's limit, though no process maps them.
        total = max(0, psutil.virtual_memory().shared - self._tmpfs_before)
        before, self._mapped_files = self._mapped_files, {}
        for process in processes:
            status = _status(process.pid)
            mark = status.get("VmHWM", 0)
            self._mapped_files[process] = status.get("RssFile", 0)
            # The mark includes mapped files. Only those mapped at both samples were surely there at the peak.
            cache = min(before.get(process, 0), self._mapped_files[process])
            total += mark - cache + status.get("VmSwap", 0) + status.get("HugetlbPages", 0)
            self._largest = max(self._largest, mark)
        self._peak = max(self._peak, total)

    def result(self) -> int | None:
        """In bytes, once the command is reaped. None if one of its processes grew far beyond all that were seen."""
        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        if not self._largest or largest > _UNSEEN_GROWTH * self._largest:
            return None
        return self._peak + max(0, largest - self._largest)
