"""Ranks jobs, users or accounts by the GPU-hours that they held and left idle."""

from collections import Counter
from collections.abc import Iterable
from sys import intern
from typing import NamedTuple

from msgspec import Struct

from exporter.core.deadline import Deadline
from exporter.reports.waste.coverage import Coverage, coverage
from exporter.reports.waste.periods import Piece
from exporter.reports.waste.query import read_usage
from exporter.store.store import Store, Window

HIDDEN = "(hidden)"
NONE = "(none)"

Cell = str | int | float | bool | None

_NAMES = {
    "job": ("job", "user", "account", "partition", "gpus"),
    "user": ("user", "jobs"),
    "account": ("account", "jobs"),
}
_FIGURES = (
    "allocated_gpu_hours",
    "seen_gpu_hours",
    "idle_gpu_hours",
    "seen_percent",
    "idle_percent",
    "energy_kwh",
    "estimated_kwh",
    "instant_idle_gpu_hours",
)


class Ranking(NamedTuple):
    by: str
    window: Window
    columns: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    ambiguous: Counter[str]  # the GPUs that are so now, by reason
    other_clusters: list[str]  # that have GPU jobs in the window; "" for those without the tag
    coverage: Coverage | None


class _Run(Struct, gc=False):
    """A job from one start to its end or its requeueing. Times are in seconds, energy in joules."""

    job: str
    start: int
    account: str
    partition: str
    user: str = HIDDEN
    gpus: int = 0
    end: float = 0
    seen: float = 0
    idle: float = 0
    instant_idle: float = 0
    energy: float | None = None
    estimated: float = 0

    def add(self, piece: Piece) -> None:
        if piece.user and self.user == HIDDEN:
            self.user = intern(piece.user)
        self.gpus = max(self.gpus, piece.job_gpus)
        self.end = max(self.end, piece.until)
        self.seen += piece.seen_seconds
        self.idle += piece.idle_seconds
        self.instant_idle += piece.instant_idle_seconds
        if piece.energy is not None:
            self.energy = (self.energy or 0) + piece.energy
            self.estimated += piece.energy_estimated or 0


def rank(store: Store, window: Window, by: str, interval: float, deadline: Deadline) -> Ranking:
    runs: dict[tuple[str, int], _Run] = {}
    ambiguous: Counter[str] = Counter()
    others: set[str] = set()
    for usage in read_usage(store, window, deadline):
        ambiguous += usage.ambiguous
        others |= usage.other_clusters
        for piece in usage.pieces:
            if (run := runs.get(key := (piece.job, piece.job_start))) is None:
                run = runs[key] = _Run(*key, intern(piece.account or NONE), intern(piece.partition or NONE))
            run.add(piece)
    groups: dict[tuple[str, ...], list[_Run]] = {}
    for run in runs.values():
        groups.setdefault((run.job, run.user) if by == "job" else (getattr(run, by),), []).append(run)
    rows = [(*_names(by, some), *_figures(some, window)) for some in groups.values()]
    allocated = len(_NAMES[by])
    rows.sort(key=lambda row: (-float(row[allocated + 2] or 0), -float(row[allocated] or 0), row[0]))
    covered = coverage(store, window, interval, deadline)
    return Ranking(by, window, _NAMES[by] + _FIGURES, rows, ambiguous, sorted(others), covered)


def _names(by: str, runs: list[_Run]) -> tuple[Cell, ...]:
    if by != "job":
        return getattr(runs[0], by), len({run.job for run in runs})
    last = max(runs, key=lambda run: run.start)
    return last.job, last.user, last.account, last.partition, last.gpus


def _figures(runs: Iterable[_Run], window: Window) -> tuple[Cell, ...]:
    allocated = seen = idle = instant_idle = estimated = 0.0
    energy = None
    for run in runs:
        # From Slurm's own start and count, so that what nobody watched is allocated too, and not seen.
        allocated += max(run.gpus * (run.end - max(run.start, window.start)), run.seen)
        seen += run.seen
        idle += run.idle
        instant_idle += run.instant_idle
        if run.energy is not None:
            energy = (energy or 0) + run.energy
            estimated += run.estimated
    return (
        round(allocated / 3600, 6),
        round(seen / 3600, 6),
        round(idle / 3600, 6) if seen else None,
        round(100 * seen / allocated, 1) if seen else 0.0,
        round(100 * idle / seen, 1) if seen else None,
        None if energy is None else round(energy / 3.6e6, 7),
        None if energy is None else round(estimated / 3.6e6, 7),
        round(instant_idle / 3600, 6) if seen else None,
    )
