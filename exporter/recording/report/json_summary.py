"""A run's summary as JSON: a list with one row. It leaves out the command line, which may hold secrets."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from exporter.core.wording import iso_time
from exporter.recording.analysis import use
from exporter.recording.analysis.devices import METRICS, Analysis, Device
from exporter.recording.report import bundle, formatting

_REQUEST = ("nodes", "tasks", "cpus", "memory_mb", "gpus")


def _statistics(device: Device) -> dict[str, Any]:
    found = device.summary.statistics
    return {
        column: asdict(found[column]) if column in found else None
        for column in (metric.column for metric in METRICS[device.kind])
    }


def _gpu(device: Device) -> dict[str, Any]:
    summary = device.summary
    about = {"index": device.index, "model": device.model, "samples": summary.samples, "energy_wh": summary.energy_wh}
    return about | _statistics(device)


def _percent(used: float | None, held: float | None) -> float | None:
    return round(100 * used / held, 1) if used is not None and held else None


def text(analysis: Analysis, folder: Path | None) -> str:
    """`folder` is the bundle, if it could be written."""
    run, summary, used = analysis.run, analysis.summary, use.use_of(analysis)
    request = {name: getattr(run.request, name) for name in _REQUEST} if run.request else None
    others = {device.kind: _statistics(device) for device in analysis.devices}
    in_doubt = run.state == "cancelled" and run.exit_status == 0  # it may have gone on to its end after the signal
    row = {
        "run_id": analysis.run_id or None,
        "host": run.host,
        "slurm_job": run.slurm_job,
        "started": iso_time(run.started),
        "duration_s": summary.duration_s,
        "state": None if in_doubt else run.state,
        "exit_status": None if run.exit_status is None else formatting.shell_status(run.exit_status),
        "energy_wh": summary.energy_wh,
        "energy_complete": summary.energy_complete,
        "gpus": [_gpu(device) for device in analysis.devices if device.kind == "gpu"],
        "host_usage": others.get("host"),
        "command_usage": others.get("command"),
        "request": request and request | {"time_limit_s": run.request and run.request.time_limit},
        "cpu_efficiency_percent": used and _percent(used.cpus_used, used.cpus),
        "memory_efficiency_percent": used and _percent(used.memory_peak, used.memory),
        "advice": use.advice_for(analysis),
        "notes": analysis.notes,
        "bundle": folder and str(folder),
        "report": folder and str(folder / bundle.REPORT),
    }
    return json.dumps([row])
