"""What the Slurm job that we run in holds, from the variables that Slurm sets for it."""

import re
from collections.abc import Mapping

from exporter.recording.storage.manifest import Request

_UNLIMITED_SECONDS = 365 * 86400  # how far away Slurm puts the end of a job with no limit
_INTERACTIVE_STEP = "4294967290"


def _number(env: Mapping[str, str], *names: str) -> int | None:
    """From the first of the variables that is a positive number. `--mem=0` gives 0, which says nothing."""
    return next((int(env[name]) for name in names if re.fullmatch(r"[1-9][0-9]{0,10}", env.get(name, ""))), None)


def _total(per_node: str) -> int | None:
    """The sum of a list such as `72(x2),36`."""
    parts = [re.fullmatch(r"([0-9]{1,6})(?:\(x([0-9]{1,6})\))?", part) for part in per_node.split(",")]
    return sum(int(part[1]) * int(part[2] or 1) for part in parts if part) if all(parts) else None


def _gpus(env: Mapping[str, str]) -> int | None:
    listed = env.get("SLURM_STEP_GPUS") or env.get("SLURM_JOB_GPUS")
    return _number(env, "SLURM_GPUS_ON_NODE") or (len(listed.split(",")) if listed else None)


def _memory(env: Mapping[str, str]) -> int | None:
    counts = {"NODE": 1, "CPU": _number(env, "SLURM_CPUS_ON_NODE"), "GPU": _gpus(env)}
    given = [(name, count) for unit, count in counts.items() if (name := f"SLURM_MEM_PER_{unit}") in env]
    if len(given) != 1:  # one of two was inherited from the job that submitted this one
        return None
    each, count = _number(env, given[0][0]), given[0][1]
    return each * count if each and count else None


def _is_partial(env: Mapping[str, str], cpus: int | None) -> bool:
    step_gpus, job_gpus = env.get("SLURM_STEP_GPUS"), env.get("SLURM_JOB_GPUS")
    return (
        (_number(env, "SLURM_STEP_NUM_TASKS") or 1) > 1
        or "SLURM_HET_SIZE" in env
        or "SLURM_PTY_PORT" in env
        or env.get("SLURM_STEP_ID") == _INTERACTIVE_STEP
        or _number(env, "SLURM_CPUS_ON_NODE") not in (None, cpus)
        or bool(step_gpus and job_gpus and step_gpus != job_gpus)
    )


def from_environment(env: Mapping[str, str]) -> Request | None:
    """None outside a job."""
    if not env.get("SLURM_JOB_ID"):
        return None
    cpus = _total(env.get("SLURM_JOB_CPUS_PER_NODE", "")) or None
    start, end = _number(env, "SLURM_JOB_START_TIME"), _number(env, "SLURM_JOB_END_TIME")
    return Request(
        nodes=_number(env, "SLURM_JOB_NUM_NODES", "SLURM_NNODES"),
        tasks=_number(env, "SLURM_NTASKS"),  # without --ntasks, SLURM_TASKS_PER_NODE only counts the CPUs
        cpus=cpus,
        memory_mb=_memory(env),
        gpus=_gpus(env),
        started=start,
        time_limit=end - start if start and end and 0 < end - start < _UNLIMITED_SECONDS else None,
        on_node="SLURMD_NODENAME" in env,
        in_step="SLURM_STEP_NUM_TASKS" in env,
        partial=_is_partial(env, cpus),
    )
