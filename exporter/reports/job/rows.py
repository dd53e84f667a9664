"""A row for each run, for JSON. None is not known."""

from typing import Any

from exporter.core.advice import advice
from exporter.core.wording import iso_time
from exporter.reports.job.figures import RunFigures
from exporter.reports.job.reasons import why_it_waits
from exporter.reports.job.sections import events


def _rounded(value: float | None, per: float | None = 1, digits: int = 2) -> float | None:
    return round(value / per, digits) if value is not None and per else None


def _pending(one: RunFigures) -> dict[str, Any] | None:
    if not (waiting := one.job.waiting):
        return None
    found = one.obstacles
    return {
        "reason": waiting.reason,
        "explanation": found and why_it_waits(one.run, waiting, found),
        "limit": found and found.limit and found.limit._asdict() | {"needed": found.needed},
        "places": found and [place._asdict() for place in found.places],
        "priority": waiting.priority,
        "priority_parts": found and dict(found.priority),
        "expected_start": waiting.expected_start and iso_time(waiting.expected_start),
    }


def row(one: RunFigures) -> dict[str, Any]:
    run, used, peak = one.run, one.cpus_used, one.memory_peak
    return {
        "job": run.label,
        "job_id": run.id,
        "name": run.name,
        **{name: getattr(run, name) or None for name in ("user", "account", "partition", "qos", "state")},
        "exit_code": run.exit_code if run.end else None,
        **{name: (time := getattr(run, name)) and iso_time(time) for name in ("submit", "start", "end")},
        "wait_seconds": run.start and run.start - run.submit,
        "run_seconds": run.elapsed,
        "time_limit_seconds": run.time_limit,
        "node_list": run.node_list,
        "nodes": run.nodes,
        "cpus": run.cpus,
        "cpus_used": _rounded(used, digits=3),
        "cpu_efficiency_percent": _rounded(used, run.cpus / 100),
        "memory_bytes": run.memory,
        "memory_peak_bytes": peak,
        "memory_efficiency_percent": _rounded(peak, (run.memory or 0) / 100),
        "gpus": run.gpus or len(one.gpus),
        "gpu_utilization_percent": _rounded(one.gpu_utilization),
        "energy_kwh": _rounded(run.energy, 3.6e6, 6),
        "gpu_energy_kwh": _rounded(one.gpu_energy, 3.6e6, 6),
        "oom_kills": one.oom_kills,
        "node_use": [
            {
                "node": name,
                "cpus": node.cpus,
                "cpus_used": _rounded(node.cpus_used, digits=3),
                "memory_peak_bytes": node.memory_peak,
                "oom_kills": node.oom_kills,
            }
            for name, node in one.nodes.items()
        ],
        "gpu_use": [
            {
                "node": node,
                "idx": idx,
                "uuid": gpu.uuid,
                "utilization_percent": _rounded(gpu.mean_utilization),
                "memory_peak_bytes": gpu.memory_peak,
                "memory_bytes": gpu.memory_total,
                **{name: _rounded(getattr(gpu, name)) for name in ("seen_seconds", "idle_seconds", "stalled_seconds")},
                "energy_kwh": _rounded(gpu.energy, 3.6e6, 6),
            }
            for (node, idx), gpu in one.gpus.items()
        ],
        "events": events(one),
        "pending": _pending(one),
        "advice": advice(one.use()) if run.start else [],
    }
