"""pyslurm's older classes, which give dictionaries. They are removed one by one in 25.5 and 25.11."""

import re
from typing import Any

from exporter.sources.slurm.clients import user_name

Record = dict[str, Any]

_PRIVATE_JOBS = 0x0001
_SAME_IN_JOBS = (
    *("job_id", "job_state", "partition", "array_job_id", "array_task_id", "array_max_tasks", "het_job_id"),
    *("het_job_offset", "eligible_time", "start_time", "nodes", "user_id", "account", "sockets_per_node"),
    *("restart_cnt", "tres_alloc_str", "tres_req_str", "tres_per_job", "tres_per_node", "tres_per_task"),
    "tres_per_socket",
)


def _state(text: str) -> str:
    """It starts with sinfo's word, which for an idle node may be a flag alone."""
    text = text.replace("REBOOT^", "DOWN^")  # Slurm sets a node DOWN as it issues its reboot
    text = re.sub(r"\+POWER\b", "+POWERED_DOWN", text).replace("REBOOT", "REBOOT_REQUESTED")
    return (
        f"IDLE+{text}" if text.startswith(("MAINT", "RESERVED", "PLANNED", "REBOOT", "PERFCTRS", "BLOCKED")) else text
    )


def nodes(pyslurm: Any) -> list[Record]:
    return [
        {
            "name": node["name"],
            "state": _state(node["state"]),
            "partitions": node["partitions"],
            "cpus": node["cpus"],
            "tres": node["tres_fmt_str"],
            "alloc_cpus": node["alloc_cpus"],
            "real_memory": node["real_memory"],
            "specialized_memory": node["mem_spec_limit"],
            "alloc_memory": node["alloc_mem"],
            "free_mem": node["free_mem"],
            "gres": ",".join(node["gres"] or ()),
            "gres_used": ",".join(node["gres_used"] or ()),
            "cpu_load": node["cpu_load"],
            "energy": {"current_watts": node["energy"]["current_watts"]},
            "reason": node["reason"],
            "reason_set_by_user": user_name(node["reason_uid"]),
            "reason_changed_at": node["reason_time"],
        }
        for node in pyslurm.node().get().values()
    ]


def partitions(pyslurm: Any) -> list[Record]:
    return [{"name": name, "state": partition["state"]} for name, partition in pyslurm.partition().get().items()]


def jobs(pyslurm: Any) -> list[Record]:
    return [
        {key: job[key] for key in _SAME_IN_JOBS}
        | {
            "array_task_string": job["array_task_str"],
            "state_reason": (job["state_reason"] or "").replace("_", " ").replace("burst buffer", "burst_buffer"),
            "cpus": job["num_cpus"],
            "node_count": job["num_nodes"],
            "tasks": job["num_tasks"],
        }
        for job in pyslurm.job().get().values()
    ]


def config(pyslurm: Any) -> Record:
    found = pyslurm.config().get()
    bits = found["private_data"]
    private = ["jobs"] if bits & _PRIVATE_JOBS else ["other"] if bits else []
    return {"PrivateData": private, "SlurmUser": found["slurm_user_name"]}


def diag(pyslurm: Any) -> Record:
    found: Record = pyslurm.statistics().get()
    stats = {name: value for name, value in found.items() if isinstance(value, int)}
    stats["schedule_cycle_total"] = found["schedule_cycle_counter"]
    stats["schedule_queue_length"] = found["schedule_queue_len"]
    for scheduler in ("schedule", "bf"):
        cycles = found[f"{scheduler}_cycle_counter"] or 1
        stats[f"{scheduler}_cycle_mean"] = found[f"{scheduler}_cycle_sum"] // cycles
    rpcs = [
        {"message_type": name, "count": rpc["count"], "total_time": rpc["total_time"]}
        for name, rpc in found["rpc_type_stats"].items()
    ]
    return stats | {"rpcs_by_message_type": rpcs}


def licenses(pyslurm: Any) -> list[Record]:
    return [
        {"LicenseName": name, "Total": found["total"], "Used": found["in_use"], "Free": found["available"]}
        for name, found in pyslurm.licenses().get().items()
    ]


def reservations(pyslurm: Any) -> list[Record]:
    return [
        {key: found[key] for key in ("start_time", "end_time", "flags")}
        | {"name": name, "node_count": found["node_cnt"], "core_count": found["core_cnt"]}
        for name, found in pyslurm.reservation().get().items()
    ]
