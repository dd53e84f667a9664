"""What to ask Slurm for next time, from what a run used. Each rule is silent where its evidence is thin."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.core.wording import count, duration, number, size

_SHORTEST_RUN = 300  # a shorter one is mostly start-up
_SHORTEST_SO_FAR = 1800  # one that still runs may not have begun its main work
_SHORTEST_GPU_READINGS = 600
_MARGIN = 1.25
_GB = 2**30
TYPICAL_STATES = ("completed", "running", "timeout", "cancelled")  # the others ended early


class GpuUse(NamedTuple):
    seen_seconds: float
    utilization: float  # the mean, in percent
    idle_seconds: float  # only what several samples a round support
    stalled_seconds: float = 0
    memory_peak: int | None = None  # bytes
    memory_total: int | None = None


class Use(NamedTuple):
    """None is not known. Without a request, as outside Slurm, the advice names no flag."""

    state: str  # sacct's, in lower case
    run_time: float
    time_limit: float | None = None
    nodes: int = 1
    tasks: int | None = None
    cpus: int | None = None  # held, on all nodes
    cpus_used: float | None = None  # the mean
    cpus_peak: float | None = None  # the most that were busy for a while
    memory: int | None = None  # bytes held on each node
    memory_peak: int | None = None  # no node needed more
    oom_kills: int = 0
    gpus: int | None = None  # held
    gpu_use: Sequence[GpuUse] = ()
    idle_nodes: Sequence[str] = ()


def is_typical(use: Use) -> bool:
    """Whether the run shows what the program needs."""
    shortest = _SHORTEST_SO_FAR if use.state == "running" else _SHORTEST_RUN
    return use.state in TYPICAL_STATES and use.run_time >= shortest


def advice(use: Use) -> list[str]:
    """Sentences, the most urgent first."""
    found = [*_killed(use), *_stalled(use)]
    # What a hung job or an idle node used says nothing of what the work needs.
    if is_typical(use) and not any(gpu.stalled_seconds > gpu.seen_seconds / 2 for gpu in use.gpu_use):
        found += [*_nodes(use)] or [*_gpus(use), *_cpus(use)]
        found += [*_memory(use), *_time(use)]
    return found


def _mem_flag(needed: float) -> str:
    return f"--mem={math.ceil(needed / _GB)}G" if needed > _GB / 2 else "--mem=512M"


def _time_flag(seconds: float) -> str:
    step = 900 if seconds < 4 * 3600 else 3600
    days, minutes = divmod(math.ceil(seconds / step) * step // 60, 1440)
    return f"--time={f'{days}-' * bool(days)}{minutes // 60:02}:{minutes % 60:02}:00"


def _killed(use: Use) -> Iterator[str]:
    if use.state == "out_of_memory" or use.oom_kills:
        what = "It" if use.state == "out_of_memory" else "A process"
        fix = (
            f" with {size(use.memory)}{' a node' * (use.nodes > 1)}: try {_mem_flag(2 * use.memory)}"
            if use.memory
            else ""
        )
        yield f"{what} ran out of memory{fix}."
    if use.state == "timeout" and use.time_limit and not _wasted_its_time(use):
        fix = _time_flag(1.5 * use.time_limit)
        yield f"It reached its limit of {duration(use.time_limit)}: try {fix}, or save checkpoints."


def _wasted_its_time(use: Use) -> bool:
    if gpus := _read_gpus(use):
        return any(gpu.stalled_seconds for gpu in gpus) or all(map(_is_unused, gpus))
    return use.cpus_used is not None and use.cpus_used < 0.05


def _stalled(use: Use) -> Iterator[str]:
    if longest := max((gpu.stalled_seconds for gpu in use.gpu_use), default=0):
        yield (
            f"It may have hung: for {duration(longest)}, its GPUs looked busy while their memory traffic and power "
            "stayed near rest. Check its output, and for NCCL set NCCL_DEBUG=WARN."
        )


def _nodes(use: Use) -> Iterator[str]:
    if 0 < (idle := len(use.idle_nodes)) < use.nodes:
        yield (
            f"{idle} of its {use.nodes} nodes did almost nothing: start the program with srun, or try "
            f"--nodes={use.nodes - idle}."
        )


def _read_gpus(use: Use) -> Sequence[GpuUse]:
    """All of them, or none."""
    enough = max(_SHORTEST_GPU_READINGS, 0.8 * use.run_time)
    whole = len(use.gpu_use) >= (use.gpus or 0) and all(gpu.seen_seconds >= enough for gpu in use.gpu_use)
    return use.gpu_use if whole else ()


def _is_unused(gpu: GpuUse) -> bool:
    return gpu.idle_seconds >= 0.95 * gpu.seen_seconds and gpu.utilization < 1


def _gpus(use: Use) -> Iterator[str]:
    if not (gpus := _read_gpus(use)):
        return
    used = [gpu for gpu in gpus if not _is_unused(gpu)]
    if not used:
        fix = ", or leave out --gpus and --gres" * bool(use.gpus)
        yield f"{'Its GPUs were' if gpus[1:] else 'Its GPU was'} not used: check that the program has GPU support{fix}."
        return
    if len(used) < len(gpus):
        fix = f", or try --gpus-per-node={math.ceil(len(used) / use.nodes)}" * bool(use.gpus)
        yield f"It used {len(used)} of {count(len(gpus), 'GPU')}: make the program use them all{fix}."
    if (busiest := max(gpu.utilization for gpu in used)) < 25:
        yield f"{'Its busiest GPU' if gpus[1:] else 'Its GPU'} worked {busiest:.0f}% of the time{_feed(use, used)}."


def _feed(use: Use, gpus: Sequence[GpuUse]) -> str:
    if use.cpus and (use.cpus_used or 0) >= 0.8 * use.cpus:
        return f", while its CPUs were full: try --cpus-per-task={2 * math.ceil(use.cpus / (use.tasks or use.nodes))}"
    fullest = max(gpus, key=lambda gpu: gpu.memory_peak or 0)
    if fullest.memory_peak and fullest.memory_total and fullest.memory_peak < fullest.memory_total / 4:
        return f" and needed {size(fullest.memory_peak, fullest.memory_total)}: try larger batches, or a smaller GPU"
    return ": look for slow data loading, or other work between the kernels"


def _cpus(use: Use) -> Iterator[str]:
    if not use.cpus or use.cpus_used is None or use.cpus_used >= 0.4 * use.cpus:
        return
    # A program that needs all its CPUs at times would be slowed by fewer.
    needed = math.ceil(max(use.cpus_used * _MARGIN, round(use.cpus_peak or 0), 1))
    tasks = use.tasks or use.nodes
    each = math.ceil(needed / tasks)
    if 2 * each * tasks <= use.cpus:
        flag = f"--cpus-per-task={each}" if tasks > 1 else f"--ntasks=1 --cpus-per-task={each}"
    elif 2 * needed <= use.cpus and tasks > needed:
        flag = f"--ntasks={needed}"
    else:
        return
    used = number(use.cpus_used) if use.cpus_used >= 0.01 else "almost none"
    yield f"On average it used {used} of {count(use.cpus, 'CPU')}{_so_far(use)}: try {flag}."


def _so_far(use: Use) -> str:
    return " so far" * (use.state == "running")


def _memory(use: Use) -> Iterator[str]:
    held, peak = use.memory, use.memory_peak
    if held and peak and not use.oom_kills and peak < held / 2 and held - peak * _MARGIN >= 2 * _GB:
        was = f"at most {size(peak, held)} a node" if use.nodes > 1 else size(peak, held)
        yield f"Peak memory was {was}{_so_far(use)}: try {_mem_flag(peak * _MARGIN)}."


def _time(use: Use) -> Iterator[str]:
    limit = use.time_limit
    if use.state == "completed" and limit and use.run_time < limit / 3 and limit - use.run_time >= 3600:
        yield (
            f"It needed {duration(use.run_time)} of {duration(limit)}: try {_time_flag(1.5 * use.run_time)}, "
            "since a shorter job can start sooner."
        )
