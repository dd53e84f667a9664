"""The figures of a row of the ranking."""

from collections.abc import Iterable

from exporter.reports.rows import Cell
from exporter.reports.waste.runs import Run
from exporter.reports.waste.sums import UsageSums

FIGURES = (
    "allocated_gpu_hours",
    "seen_gpu_hours",
    "idle_gpu_hours",
    "seen_percent",
    "idle_percent",
    "energy_kwh",
    "estimated_kwh",
    "instant_idle_gpu_hours",
)
USE = ("stalled_gpu_hours", "mean_utilization_percent", "peak_memory_gib")


class Totals(UsageSums):
    allocated: float = 0
    jobs: int = 0

    def add_runs(self, runs: Iterable[Run], since: float) -> "Totals":
        """`since` is the window's start. Each call is for other jobs."""
        jobs = set()
        allocated = seen = idle = 0.0
        for run in runs:
            jobs.add(run.job)
            # From Slurm's own start and count, so that time without readings counts as allocated but not seen.
            held = run.gpus * (run.end - (run.start if run.start > since else since))
            allocated += held if held > run.seen else run.seen
            seen += run.seen
            idle += run.idle
            if run.stalled is not None and run.seen:
                self.stalled = (self.stalled or 0) + run.stalled
            if run.nodes or not run.job:  # else it is brief
                self.add_details(run)
        self.jobs += len(jobs - {""})
        self.allocated += allocated
        self.seen += seen
        self.idle += idle
        return self

    def figures(self) -> tuple[Cell, ...]:
        seen, idle, energy = self.seen, self.idle, self.energy
        return (
            round(self.allocated / 3600, 6),
            round(seen / 3600, 6),
            round(idle / 3600, 6) if seen else None,
            round(100 * seen / self.allocated, 1) if seen else 0.0,
            round(100 * idle / seen, 1) if seen else None,
            None if energy is None else round(energy / 3.6e6, 7),
            None if energy is None else round(self.estimated / 3.6e6, 7),
            round(self.instant_idle / 3600, 6) if seen else None,
        )

    def use(self) -> tuple[Cell, ...]:
        return (
            None if self.stalled is None else round(self.stalled / 3600, 6),
            round(self.utilization_seconds / self.utilization_seen, 1) if self.utilization_seen else None,
            None if self.memory_peak is None else round(self.memory_peak / 2**30, 3),
        )
