"""Turns a recording's folder into devices with their samples and figures."""

import logging
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from exporter.core.errors import Failure
from exporter.recording.analysis import series
from exporter.recording.analysis.series import Timeline
from exporter.recording.storage import manifest, table
from exporter.recording.storage.columns import CPU_FILE, CPU_HEADER, GPU_FILE, GPU_HEADER
from exporter.recording.storage.manifest import Manifest
from exporter.recording.storage.table import Columns, Table, Values
from exporter.recording.summary import DeviceSummary, Statistics, Summary

log = logging.getLogger(__name__)

Kind = Literal["gpu", "host", "command"]


class Metric(NamedTuple):
    column: str
    label: str
    unit: str
    decimals: int  # as shown
    scale: float = 1  # from the column's unit to the one shown

    def texts(self, found: Statistics) -> list[str]:
        return [f"{value * self.scale:,.{self.decimals}f}" for value in astuple(found)]


METRICS: dict[Kind, tuple[Metric, ...]] = {
    "gpu": (
        Metric("utilization_pct", "Utilization", "%", 0),
        Metric("memory_used_mb", "Memory", "GiB", 1, 1 / 1024),
        Metric("power_w", "Power", "W", 0),
        Metric("temperature_c", "Temperature", "°C", 0),
    ),
    "host": (Metric("host_cpu_pct", "CPU", "%", 0), Metric("host_memory_used_mb", "Memory", "GiB", 1, 1 / 1024)),
    "command": (
        Metric("command_cpu_cores", "CPU", "cores", 2),
        Metric("command_rss_mb", "Resident memory", "GiB", 2, 1 / 1024),
    ),
}


@dataclass
class Device:
    kind: Kind
    index: int
    model: str | None
    timeline: Timeline
    columns: Columns

    def __post_init__(self) -> None:
        joules, self.energy_complete = series.energy(
            self.timeline, self.values("energy_counter_j"), self.values("power_w")
        )
        found = {metric.column: series.statistics(self.values(metric.column)) for metric in METRICS[self.kind]}
        self.summary = DeviceSummary(
            model=self.model,
            samples=self.timeline.times.size,
            energy_wh=None if joules is None else joules / 3600,
            statistics={column: figures for column, figures in found.items() if figures},
        )

    @property
    def name(self) -> str:
        return f"GPU {self.index}" if self.kind == "gpu" else self.kind.capitalize()

    def memory(self, part: Literal["used", "total"]) -> Values:
        """In MiB; not known for the command, which has no total of its own."""
        return self.values(f"memory_{part}_mb" if self.kind == "gpu" else f"{self.kind}_memory_{part}_mb")

    def values(self, column: str) -> Values:
        return self.columns[column] if column in self.columns else np.full(self.timeline.times.size, np.nan)


@dataclass
class Analysis:
    run_id: str
    run: Manifest
    duration: float
    devices: list[Device]
    notes: list[str]

    @property
    def summary(self) -> Summary:
        gpus = [device for device in self.devices if device.kind == "gpu"]
        others = {device.kind: device.summary for device in self.devices}
        energies = [gpu.summary.energy_wh for gpu in gpus if gpu.summary.energy_wh is not None]
        return Summary(
            duration_s=self.duration,
            energy_wh=sum(energies) if energies else None,
            energy_complete=bool(gpus) and all(gpu.energy_complete for gpu in gpus),
            gpus={gpu.index: gpu.summary for gpu in gpus},
            host=others.get("host"),
            command=others.get("command"),
        )


def analyse(folder: Path, run: Manifest | None) -> Analysis:
    """`run` is None for a folder with CSV files alone, such as resource_monitor.sh leaves."""
    files = {GPU_FILE: GPU_HEADER, CPU_FILE: CPU_HEADER}
    tables = {name: table.read(folder / name, header) for name, header in files.items() if (folder / name).exists()}
    if not tables and not run:
        raise Failure(f"{folder.name} has no {GPU_FILE}, {CPU_FILE} or {manifest.NAME}: name another run")
    problems = [each.problem for each in tables.values() if each.problem]
    for problem in problems:
        log.warning("%s", problem)
    all_columns = [columns for each in tables.values() for columns in each.devices.values()]
    notes = [*(run.notes if run else []), *problems]
    if run and run.duration is None:
        notes.append("The recording had not ended, or was killed: this is what was on disk.")
    exact = all("elapsed_s" in columns for columns in all_columns)
    run = run or _guess_manifest(all_columns)
    for columns in all_columns:
        _sort_by_time(columns, run.started)
    duration = max([run.duration or 0, *(float(columns["elapsed_s"][-1]) for columns in all_columns)])

    def device(kind: Kind, index: int, model: str | None, columns: Columns) -> Device:
        times = columns.get("elapsed_s", np.empty(0))
        # Reads that always take longer than the interval give a slower cadence, not a gap after each.
        cadence = max(run.interval, float(np.median(np.diff(times)))) if times.size > 10 else run.interval
        longest_step = 1.75 * cadence if exact else 1.5 * cadence + 1  # whole seconds, from a loop that drifts
        return Device(kind, index, model, Timeline(times, cadence, longest_step, duration), columns)

    models = {gpu.index: gpu.model for gpu in run.gpus}
    cards = tables.get(GPU_FILE, Table()).devices
    devices = [device("gpu", index, models.get(index), cards.get(index, {})) for index in sorted({*models, *cards})]
    for columns in tables.get(CPU_FILE, Table()).devices.values():
        host, command = device("host", 0, None, columns), device("command", 0, None, columns)
        devices += [host, command] if command.summary.statistics else [host]
    return Analysis(folder.name, run, duration, devices, notes)


def _guess_manifest(all_columns: list[Columns]) -> Manifest:
    starts = [np.min(columns["timestamp_epoch"] - columns.get("elapsed_s", 0)) for columns in all_columns]
    started = max(0.0, float(min(starts, default=time.time())))
    clocks = [np.unique(columns.get("elapsed_s", columns["timestamp_epoch"])) for columns in all_columns]
    steps = [float(np.median(np.diff(clock))) for clock in clocks if clock.size > 1]
    return Manifest(
        started=started, utc_offset=time.localtime(started).tm_gmtoff, interval=min(steps, default=1), host=""
    )


def _sort_by_time(columns: Columns, started: float) -> None:
    """Sort by time, and drop rows with a repeated time."""
    epochs = columns.pop("timestamp_epoch")
    if "elapsed_s" not in columns:
        columns["elapsed_s"] = np.maximum(epochs - started, 0)
    if (np.diff(columns["elapsed_s"]) <= 0).any():
        order = np.unique(columns["elapsed_s"], return_index=True)[1]
        for name, values in columns.items():
            columns[name] = values[order]
