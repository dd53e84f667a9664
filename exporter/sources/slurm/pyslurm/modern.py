"""pyslurm's newer classes, for the queries whose older class is gone."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from exporter.sources.slurm.gres import SHARED

Record = dict[str, Any]

_GPU_GRES = frozenset({"gpu", *SHARED})
_STATISTICS = {
    "req_time_start": "data_since",
    "schedule_cycle_total": "schedule_cycle_counter",
    "bf_last_backfilled_jobs": "last_backfilled_jobs",
    "bf_when_last_cycle": "backfill_cycle_last_when",
    "bf_queue_len": "backfill_queue_length",
    "bf_last_depth": "backfill_last_depth",
    **{f"bf_cycle_{word}": f"backfill_cycle_{word}" for word in ("last", "max", "mean", "counter")},
    **{
        name: name
        for name in (
            *("server_thread_count", "agent_queue_size", "agent_count", "dbd_agent_queue_size", "jobs_submitted"),
            *("jobs_started", "jobs_completed", "jobs_canceled", "jobs_failed", "jobs_pending", "jobs_running"),
            *("schedule_cycle_last", "schedule_cycle_max", "schedule_cycle_mean", "schedule_queue_length"),
        )
    },
}


@cache
def _controller(pyslurm: Any) -> Any:
    return pyslurm.slurmctld.Config.load()


def _accounted(pyslurm: Any, gres: str) -> bool:
    return f"gres/{gres}" in _controller(pyslurm).accounting_storage_tres


def _text(record: Any, name: str) -> Any:
    """These classes raise on text that is not UTF-8, which any user can give as an account."""
    try:
        return getattr(record, name)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def _gres(amounts: Mapping[str, Any]) -> str:
    """Rebuild Slurm's GRES string from numbers, from dictionaries with indices, or from objects with a count."""
    return ",".join(
        f"{name}:{amount['count']}(IDX:{amount['indexes']})"
        if isinstance(amount, dict)
        else f"{name}:{getattr(amount, 'count', amount)}"
        for name, amount in amounts.items()
    )


def _gres_in_use(tres: Mapping[str, Any]) -> str:
    """A TRES list gives the sum without a type, and may repeat its parts with one."""
    amounts = {name: int(amount) for name, amount in tres.items() if name.partition(":")[0] in _GPU_GRES}
    for name in amounts.keys() & _GPU_GRES:
        amounts[name] = max(amounts[name] - sum(amounts[typed] for typed in amounts if typed.startswith(f"{name}:")), 0)
    return _gres(amounts)


def _gres_used(pyslurm: Any, node: Any) -> str | None:
    """These classes hide GresUsed, so it is known only where the site accounts for each way of holding a GPU."""
    names = {name.partition(":")[0] for name in node.configured_gres} & _GPU_GRES
    return (_gres_in_use(node.allocated_gres) or "gpu:0") if all(_accounted(pyslurm, name) for name in names) else None


def nodes(pyslurm: Any) -> list[Record]:
    return [
        {
            "name": node.name,
            "state": node.state,
            "partitions": node.partitions,
            "cpus": node.total_cpus,
            "effective_cpus": node.effective_cpus,
            "alloc_cpus": node.allocated_cpus,
            "real_memory": node.real_memory or 0,
            "specialized_memory": node.memory_reserved_for_system,
            "alloc_memory": node.allocated_memory,
            "free_mem": node.free_memory,
            "gres": _gres(node.configured_gres),
            "gres_used": _gres_used(pyslurm, node),
            "cpu_load": round(node.cpu_load * 100),
            "energy": {"current_watts": node.current_watts},
            "reason": _text(node, "reason"),
            "reason_set_by_user": node.reason_user if _text(node, "reason") else None,
            "reason_changed_at": node.reason_time,
        }
        for node in pyslurm.Nodes.load().values()
    ]


def partitions(pyslurm: Any) -> list[Record]:
    return [{"name": partition.name, "state": partition.state} for partition in pyslurm.Partitions.load().values()]


def _gres_detail(job: Any) -> list[str] | None:
    with suppress(ValueError):  # it cannot read a GRES that has no device files
        return [_gres(layout["gres"]) for layout in job.get_resource_layout_per_node().values()]
    return None


def _requests(pyslurm: Any, job: Any) -> Record:
    """These classes cannot read a request by `--gpus` or `--gpus-per-socket`, which then shows only in the TRES.

    25.11.0 has no TRES, and a dictionary for the request of each task. All raise on an amount such as `10G`.
    """
    found: Record = {"requests_complete": False}
    with suppress(ValueError, AttributeError):
        found |= {"tres_alloc_str": _gres(job.gres), "requests_complete": _accounted(pyslurm, "gpu")}
    with suppress(ValueError):
        found["tres_per_node"] = _gres(job.gres_per_node)
    with suppress(ValueError):
        per_task = job.tres_per_task or {}
        found["tres_per_task"] = _gres(per_task if isinstance(per_task, dict) else per_task.gres)
    return found


def jobs(pyslurm: Any) -> list[Record]:
    return [
        {
            "job_id": job.id,
            "job_state": job.state,
            "partition": job.partition,
            "array_job_id": job.array_id,
            "array_task_id": job.array_task_id,
            "array_task_string": job.array_tasks_waiting,
            "array_max_tasks": job.array_tasks_parallel,
            "het_job_id": job.heterogeneous_id,
            "het_job_offset": job.heterogeneous_offset,
            "eligible_time": job.eligible_time,
            "start_time": job.start_time,
            "nodes": job.allocated_nodes,
            "state_reason": _text(job, "state_reason"),
            "user_id": job.user_id,
            "account": _text(job, "account"),
            "cpus": job.cpus,
            "node_count": job.num_nodes,
            "tasks": job.ntasks,
            "restart_cnt": job.requeue_count,
            "gres_detail": _gres_detail(job) if job.allocated_nodes else None,
            **_requests(pyslurm, job),
        }
        for job in pyslurm.Jobs.load().values()
    ]


def config(pyslurm: Any) -> Record:
    return {"PrivateData": _controller(pyslurm).private_data, "SlurmUser": _controller(pyslurm).slurm_user_name}


def diag(pyslurm: Any) -> Record:
    found = pyslurm.slurmctld.diag()
    rpcs = [
        {"message_type": rpc.name, "count": rpc.count, "total_time": rpc.time} for rpc in found.rpcs_by_type.values()
    ]
    return {ours: getattr(found, theirs) for ours, theirs in _STATISTICS.items()} | {"rpcs_by_message_type": rpcs}


def reservations(pyslurm: Any) -> list[Record]:
    return [
        {
            "name": _text(found, "name"),
            "start_time": found.start_time,
            "end_time": found.end_time,
            "node_count": found.node_count,
            "core_count": found.cpus,
            "flags": ["MAINT"] if found.flags & pyslurm.ReservationFlags.MAINTENANCE else [],
        }
        for found in pyslurm.Reservations.load().values()
    ]
