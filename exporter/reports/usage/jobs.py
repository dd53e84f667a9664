"""Figures about the runs that ended in a window, each counted whole."""

import math
from array import array
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise

from exporter.collectors.accounting.measurements import JOB
from exporter.core.deadline import Deadline
from exporter.core.times import DAY
from exporter.reports.rows import HIDDEN
from exporter.store.store import Selection, Store, Window

OUTCOMES = ("completed", "failed", "timeout", "out_of_memory", "cancelled", "node_fail", "preempted", "other")
_FIELDS = ("run_time", "eligible_wait", "cpus", "cpu_time", "memory", "memory_peak", "energy")
_SLICE_SECONDS = 8 * DAY  # so that years of runs are never in memory at once


@dataclass
class JobFigures:
    outcomes: Counter[str] = field(default_factory=Counter)
    waits: "array[int]" = field(default_factory=lambda: array("q"))
    # Held and used, of the runs whose use is known. Memory is weighed by run time.
    cpu_held: float = 0
    cpu_used: float = 0
    memory_held: float = 0
    memory_used: float = 0
    joules: float = 0
    metered: int = 0  # runs whose energy is known

    def merge(self, other: "JobFigures") -> None:
        for name, value in vars(other).items():
            vars(self)[name] += value

    def wait_percentiles(self, *percents: int) -> list[int | None]:
        """By nearest rank."""
        waits = sorted(self.waits)
        return [waits[math.ceil(len(waits) * percent / 100) - 1] if waits else None for percent in percents]


def read_jobs(store: Store, window: Window, by: str, deadline: Deadline) -> dict[str, JobFigures]:
    fields, tags = ([*_FIELDS, by], ["state"]) if by == "user" else (list(_FIELDS), ["state", by])
    # A run's time is the second of its end, and some nanoseconds.
    start, end = math.ceil(window.start), math.ceil(window.end)
    slices = [Window(*pair).without_end for pair in pairwise([*range(start, end, _SLICE_SECONDS), end])]
    figures: defaultdict[str, JobFigures] = defaultdict(JobFigures)
    with ThreadPoolExecutor(2) as pool:
        for at in range(0, len(slices), 2):
            for found in pool.map(lambda one: store.select(JOB, fields, one, deadline, by=tags), slices[at : at + 2]):
                _add(found, by, figures)
    return figures


def _add(found: Selection, by: str, figures: defaultdict[str, JobFigures]) -> None:
    for series in found.series:
        outcome = state if (state := series.tags["state"]) in OUTCOMES else "other"
        for _, run_time, wait, cpus, cpu_time, memory, memory_peak, joules, *user in series.values:
            sums = figures[(user[0] if user else series.tags[by]) or HIDDEN]
            sums.outcomes[outcome] += 1
            if wait is not None:
                sums.waits.append(wait)
            if cpu_time and run_time:
                sums.cpu_held += cpus * run_time
                sums.cpu_used += cpu_time
            if memory_peak and memory:
                sums.memory_held += memory * run_time
                sums.memory_used += memory_peak * run_time
            if joules:
                sums.joules += joules
                sums.metered += 1
