"""What a recorded command used, for the advice. A figure is given only where the recording covers it."""

import numpy as np

from exporter.core.advice import GpuUse, Use, advice
from exporter.recording.analysis import periods, series
from exporter.recording.analysis.devices import Analysis, Device
from exporter.recording.storage.manifest import JobUsage, Manifest, Request

_MIB = 2**20
_CONTINUOUS_SECONDS = 1.5  # a reading of the utilization covers a second at most
_LONGEST_INTERVAL = 30
_MISSED_ENERGY = 1.05


def advice_for(analysis: Analysis) -> list[str]:
    return advice(use) if (use := use_of(analysis)) else []


def advice_heading(run: Manifest) -> str:
    """What the job runs after the command cannot be known, so the reader must judge that."""
    return f"Advice, if this command is all that job {run.slurm_job} runs" if whole_job(run) else "Advice"


def use_of(analysis: Analysis) -> Use | None:
    """None unless `monitor run` saw its command end."""
    run = analysis.run
    if run.state is None or run.duration is None:
        return None
    gpus = [_gpu_use(device) for device in analysis.devices if device.kind == "gpu"]
    use = Use(run.state, run.duration, gpu_use=[gpu for gpu in gpus if gpu] if all(gpus) else [])
    if not (request := run.request):
        return use
    if not _recorded_its_gpus(request, len(gpus)):
        use = use._replace(gpu_use=[])
    if not (usage := whole_job(run)):
        # A GPU that this command left alone may be there for another part of the job.
        return use._replace(gpu_use=[gpu for gpu in use.gpu_use if gpu.utilization >= 1])
    return use._replace(
        time_limit=request.time_limit,
        tasks=request.tasks,
        cpus=request.cpus,
        cpus_used=usage.cpu_seconds / run.duration if run.duration else None,
        cpus_peak=usage.cpus_peak,
        memory=request.memory_mb and request.memory_mb * _MIB,
        memory_peak=usage.memory_peak_mb and usage.memory_peak_mb * _MIB,
        gpus=request.gpus,
    )


def whole_job(run: Manifest) -> JobUsage | None:
    """The job's usage, unless something shows that its request is for more than this command."""
    request, usage, duration = run.request, run.job_usage, run.duration or 0
    if not request or not usage or not request.is_local or usage.launcher:
        return None
    before = run.started - min(usage.started, request.started or usage.started)
    # A job script may take a moment to set up.
    return usage if before <= max(60, duration / 10) and usage.other_cpu_seconds <= max(10, duration / 20) else None


def _recorded_its_gpus(request: Request, recorded: int) -> bool:
    """Without cgroups, other jobs' GPUs are visible. From a batch script, a command may work on other nodes too."""
    return request.on_node and recorded == request.gpus and (request.nodes == 1 or request.in_step)


def _gpu_use(device: Device) -> GpuUse | None:
    timeline, utilization = device.timeline, device.values("utilization_pct")
    known = ~np.isnan(utilization)
    if not known.any() or not _is_representative(device):
        return None
    memory, total = device.summary.statistics.get("memory_used_mb"), series.statistics(device.memory("total"))
    return GpuUse(
        seen_seconds=float(np.maximum(timeline.ends - timeline.times, 0)[known].sum()),
        utilization=float(utilization[known].mean()),
        idle_seconds=periods.find(device)["idle"].seconds,
        memory_peak=int(memory.peak) * _MIB if memory else None,
        memory_total=int(total.peak) * _MIB if total else None,
    )


def _is_representative(device: Device) -> bool:
    """Bursts of work can fall between the samples. The energy counter then exceeds what their power explains."""
    timeline, counter, power = device.timeline, device.values("energy_counter_j"), device.values("power_w")
    unknown = np.full(timeline.times.size, np.nan)
    if timeline.interval <= _CONTINUOUS_SECONDS:
        return True
    if timeline.interval > _LONGEST_INTERVAL or np.isnan(counter).all():
        return False
    counted, _ = series.energy(timeline, counter, power)
    sampled, _ = series.energy(timeline, unknown, power)
    return counted is not None and sampled is not None and counted <= _MISSED_ENERGY * sampled
