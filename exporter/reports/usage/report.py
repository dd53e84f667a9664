"""Joins hours held, finished jobs and GPU readings into a row for each account, user or partition."""

from collections.abc import Mapping
from typing import NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.wording import count, local_minute, span
from exporter.reports.rows import Cell
from exporter.reports.usage.coverage import Coverage, read_coverage
from exporter.reports.usage.held import Held, HeldReader
from exporter.reports.usage.jobs import OUTCOMES, JobFigures, read_jobs
from exporter.reports.waste.ranking import figures_by
from exporter.sources.slurm.accounting.settings import AccountingSettings
from exporter.store.store import Store, Window

Row = dict[str, Cell]

_GPU_FIGURES = ("seen_gpu_hours", "idle_gpu_hours", "energy_kwh")
_GAPS_SHOWN = 4


class Report(NamedTuple):
    by: str
    window: Window
    rows: list[Row]
    total: Row
    coverage: Coverage
    held: HeldReader
    metered_jobs: int  # whose energy Slurm knows


def _percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 1) if whole else None


def _cost(prices: AccountingSettings, *amounts: float | None) -> float | None:
    rates = prices.price_per_cpu_hour, prices.price_per_gpu_hour, prices.price_per_kwh
    parts = [
        rate * amount for rate, amount in zip(rates, amounts, strict=True) if rate is not None and amount is not None
    ]
    return round(sum(parts), 2) if parts else None


def _row(held: Held, jobs: JobFigures, gpus: Mapping[str, Cell], source: str | None, prices: AccountingSettings) -> Row:
    cpu_hours, gpu_hours = held.cpu_seconds / 3600, held.gpu_seconds and held.gpu_seconds / 3600
    median, slow = jobs.wait_percentiles(50, 90)
    gpu_kwh = None if (kwh := gpus.get("energy_kwh")) is None else float(kwh)
    kwh = (jobs.joules / 3.6e6 or None) if source == "slurm" else gpu_kwh
    row: Row = {
        "cpu_hours": round(cpu_hours, 6),
        "gpu_hours": gpu_hours and round(gpu_hours, 6),
        "jobs": jobs.outcomes.total(),
        **{f"jobs_{outcome}": jobs.outcomes[outcome] for outcome in OUTCOMES},
        "wait_median_seconds": median,
        "wait_p90_seconds": slow,
        "cpu_efficiency_percent": _percent(jobs.cpu_used, jobs.cpu_held),
        "memory_efficiency_percent": _percent(jobs.memory_used, jobs.memory_held),
        "seen_gpu_hours": gpus.get("seen_gpu_hours"),
        "idle_gpu_hours": gpus.get("idle_gpu_hours"),
        "energy_kwh": kwh and round(kwh, 6),
        "energy_source": source,
    }
    if {prices.price_per_cpu_hour, prices.price_per_gpu_hour, prices.price_per_kwh} != {None}:
        row["cost"] = _cost(prices, cpu_hours, gpu_hours, kwh)
    if prices.co2_grams_per_kwh is not None:
        row["co2_kg"] = kwh and round(kwh * prices.co2_grams_per_kwh / 1000, 3)
    return row


def make_report(store: Store, window: Window, by: str, prices: AccountingSettings, deadline: Deadline) -> Report:
    coverage = read_coverage(store, window, deadline)
    reader = HeldReader(store, window, coverage, by, deadline)
    held, jobs = reader.totals(), read_jobs(store, window, by, deadline)
    gpus = figures_by(store, window, by, deadline) if held or jobs else {}
    all_held, all_jobs, all_gpus = Held(), JobFigures(), {}
    for one in held.values():
        all_held.add(one.cpu_seconds, one.gpu_seconds)
    for figures in jobs.values():
        all_jobs.merge(figures)
    for name in _GPU_FIGURES:
        known = [float(value) for one in gpus.values() if (value := one[name]) is not None]
        all_gpus[name] = round(sum(known), 6) if known else None
    # One source for all rows: Slurm's figure for a node includes its GPUs.
    source = "slurm" if all_jobs.metered else None if all_gpus["energy_kwh"] is None else "gpus"
    no_gpus = None if held and all_held.gpu_seconds is None else 0.0
    cluster: Row = {"cluster_availability_percent": coverage.available_percent}

    def row(name: str) -> Row:
        own = held.get(name, Held(0.0, no_gpus))
        return {by: name, **_row(own, jobs.get(name, JobFigures()), gpus.get(name, {}), source, prices), **cluster}

    names = sorted({*held, *jobs, *gpus}, key=lambda name: (-held.get(name, Held()).cpu_seconds, name))
    total = {by: "Total", **_row(all_held, all_jobs, all_gpus, source, prices), **cluster}
    return Report(by, window, [row(name) for name in names], total, coverage, reader, all_jobs.metered)


def missing_data(report: Report) -> list[str]:
    """Sentences about what the figures leave out."""
    gaps, notes = report.coverage.gaps, []
    if gaps:
        missing, asked = sum(end - start for start, end in gaps), report.window.end - report.window.start
        parts = [f"from {local_minute(start)} to {local_minute(end)}" for start, end in gaps[:_GAPS_SHOWN]]
        more = f", and in {count(len(gaps) - _GAPS_SHOWN, 'more period')}" * (len(gaps) > _GAPS_SHOWN)
        notes.append(f"There is no data for {span(missing)} of these {span(asked)}: {', '.join(parts)}{more}.")
    if hidden := report.coverage.hidden_hours:
        notes.append(f"The figures are too low: in {count(hidden, 'hour')}, Slurm hid jobs from the exporter.")
    return notes
