"""Finds the stalls of jobs on several nodes, where an exporter on a node reads only its own GPUs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from exporter.collectors.gpu_jobs.stall import Wait, common_wait, is_component
from exporter.reports.waste.periods import UsagePeriod, best_view
from exporter.store.store import Window

Gpu = tuple[str, str]  # node and idx


class StoredWait(NamedTuple):
    """A row of `gpu_job_wait`, or of `gpu_job`, which has the same fields for a wait so far."""

    view: str
    until: float
    job: str
    job_start: int
    waiting_since: float
    spinning: int
    stalled_after: float


WAIT_FIELDS = StoredWait._fields[2:]


def parse_waits(view: str, rows: Iterable[Sequence[Any]]) -> list[StoredWait]:
    """From rows of the time in ms and WAIT_FIELDS."""
    return [StoredWait(view, row[0] / 1000, *row[1:]) for row in rows if None not in row]


def counted_waits(
    waits: Iterable[StoredWait], periods: Sequence[UsagePeriod] | None, window: Window
) -> list[StoredWait]:
    """One GPU's waits that reach into the window, from the view that counts at their time. None is one view."""
    kept = []
    for wait in waits:
        since, until = max(wait.waiting_since, window.start), min(wait.until, window.end)
        if since < until and (periods is None or best_view(periods, (since + until) / 2) == wait.view):
            kept.append(wait)
    return kept


def _merged(stored: Iterable[StoredWait]) -> list[Wait]:
    """In order and without overlaps. A wait is stored again as it grows."""
    waits: list[Wait] = []
    for one in sorted(stored, key=lambda one: one.waiting_since):
        wait = Wait(one.waiting_since, one.until, bool(one.spinning))
        if not waits or waits[-1].until <= wait.since:
            waits.append(wait)
        elif waits[-1].spinning == wait.spinning:
            waits[-1] = Wait(waits[-1].since, max(waits[-1].until, wait.until), wait.spinning)
    return waits


def _combinations(by_gpu: Mapping[Gpu, list[Wait]]) -> Iterator[dict[Gpu, Wait]]:
    """Each choice of one wait for every GPU that may overlap, in the order of time."""
    rest = {gpu: waits[::-1] for gpu, waits in by_gpu.items()}
    while all(rest.values()):
        current = {gpu: waits[-1] for gpu, waits in rest.items()}
        yield current
        first_end = min(wait.until for wait in current.values())
        for gpu, wait in current.items():
            if wait.until == first_end:
                rest[gpu].pop()


class Stalls:
    """Collects the GPUs' waits. A job is stalled only while all of its GPUs wait at once, as in the collector."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._runs: dict[tuple[str, int], defaultdict[Gpu, list[StoredWait]]] = {}

    def __bool__(self) -> bool:
        return bool(self._runs)

    def add(self, gpu: Gpu, waits: Iterable[StoredWait]) -> None:
        for wait in waits:
            self._runs.setdefault((wait.job, wait.job_start), defaultdict(list))[gpu].append(wait)

    def seconds(self, job: str, start: int, gpus: int) -> dict[Gpu, float]:
        """The stalled time in the window of each GPU that has any, for one run of a job that holds `gpus`."""
        stored = self._runs.get((job, start))
        if not stored or len(stored) != gpus or is_component(job):
            return {}
        stalled_after = max(wait.stalled_after for waits in stored.values() for wait in waits)
        found: defaultdict[Gpu, float] = defaultdict(float)
        for waits in _combinations({gpu: _merged(some) for gpu, some in stored.items()}):
            if (common := common_wait(waits.values())) and common.until - common.since >= stalled_after:
                seconds = max(min(common.until, self._window.end) - max(common.since, self._window.start), 0)
                for gpu, wait in waits.items():
                    found[gpu] += seconds * wait.spinning
        return {gpu: seconds for gpu, seconds in found.items() if seconds}
