"""The report's figures as people read them, in the terminal and on the page."""

from collections.abc import Callable
from typing import NamedTuple

from exporter.core.wording import count
from exporter.reports.usage.report import Report, Row

_FAILURES = ("failed", "timeout", "out_of_memory", "node_fail")


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or not value else f"{value:.1f}" if value >= 1 else f"{value:.3f}"


def wait(seconds: float) -> str:
    size, unit = next((step for step in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= 1.5 * step[0]), (1, "s"))
    return f"{seconds / size:.{int(size > 60)}f} {unit}"


class Column(NamedTuple):
    heading: str
    keys: tuple[str, ...]  # it shows their sum
    text: Callable[[float], str] = amount

    def value(self, row: Row) -> float | None:
        known = [float(cell) for key in self.keys if (cell := row.get(key)) is not None]
        return sum(known) if known else None

    def cell(self, row: Row) -> str:
        return "-" if (value := self.value(row)) is None else self.text(value)


_whole, _percent = "{:,.0f}".format, "{:.0f}%".format


def columns(total: Row, currency: str | None) -> dict[str, Column]:
    """Those that have something to show, by their first key."""
    every = [
        Column("CPU-hours", ("cpu_hours",)),
        Column("GPU-hours", ("gpu_hours",)),
        Column("Idle GPU-hours", ("idle_gpu_hours",)),
        Column("Jobs", ("jobs",), _whole),
        Column("Completed", ("jobs_completed",), _whole),
        Column("Failed", tuple(f"jobs_{outcome}" for outcome in _FAILURES), _whole),
        Column("Median wait", ("wait_median_seconds",), wait),
        Column("90% wait", ("wait_p90_seconds",), wait),
        Column("CPU efficiency", ("cpu_efficiency_percent",), _percent),
        Column("Memory efficiency", ("memory_efficiency_percent",), _percent),
        Column("Energy kWh", ("energy_kwh",)),
        Column(f"Cost {currency or ''}".strip(), ("cost",), "{:,.2f}".format),
        Column("CO2 kg", ("co2_kg",)),
    ]
    shown = {column.keys[0]: column for column in every if column.value(total) is not None}
    return {key: column for key, column in shown.items() if key != "gpu_hours" or column.value(total)}


def explanations(report: Report) -> list[str]:
    total, coverage = report.total, report.coverage
    notes = ["Failed includes jobs that ran out of time or memory, or lost a node."]
    if coverage.available_percent is not None:
        notes.append(
            f"The cluster's CPUs were in service {coverage.available_percent:g}% of the time, "
            f"and held by jobs {coverage.allocated_percent:g}% of it."
        )
    if seen := total["seen_gpu_hours"]:
        notes.append(f"Idle time is known for the {amount(float(seen))} GPU-hours that have readings.")
    if total["energy_source"] == "slurm":
        notes.append(
            f"Slurm measured the energy of {report.metered_jobs:,} of {count(int(total['jobs'] or 0), 'job')}. "
            "It measures whole nodes, so jobs that shared one each count all of it."
        )
    elif total["energy_source"]:
        notes.append("The energy is that of the jobs' GPUs alone, as Slurm measures none.")
    return notes
