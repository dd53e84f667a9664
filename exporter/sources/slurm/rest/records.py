"""The fields that we read from slurmrestd. One set serves every API version, as values are decoded by JSON type."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType

# Slurm's NO_VAL and INFINITE, in 16, 32 and 64 bits, which older versions let through.
_PLACEHOLDERS = frozenset(2**bits - less for bits in (16, 32, 64) for less in (1, 2))


class Wrapped(Struct, gc=False):
    set: bool = True
    infinite: bool = False
    number: int | float = 0


Number = int | float | str | Wrapped | None
Text = str | None
Words = str | list[str] | None


def number(value: Number, bits: int = 32) -> int | None:
    """None if it is unset or infinite. `bits` is the width of Slurm's own field."""
    if isinstance(value, Wrapped):
        value = value.number if value.set and not value.infinite else None
    if isinstance(value, str):
        value = int(value) if value.isdecimal() else None
    if value is None or value < 0 or (value in _PLACEHOLDERS and value >= 2**bits - 2):
        return None
    return int(value)


def required(value: Number) -> int:
    if (found := number(value)) is None:
        raise ValueError("a number is missing")
    return found


def words(value: Words) -> list[str]:
    return [word for word in (value.split(",") if isinstance(value, str) else value or ()) if word]


class Energy(Struct, gc=False):
    current_watts: Number = None


class NodeRecord(Struct, gc=False):
    name: str
    state: Words
    cpus: Number
    alloc_cpus: Number
    real_memory: Number
    alloc_memory: Number = None
    state_flags: Words = None
    partitions: Words = None
    effective_cpus: Number = None
    tres: Text = None
    specialized_memory: Number | UnsetType = UNSET  # v0.0.38 lacks it
    free_mem: Number = None
    free_memory: Number = None
    gres: Text = None
    gres_used: Text = None
    cpu_load: Number = None
    energy: Energy | None = None
    reason: Text = None
    reason_set_by_user: Text = None
    reason_changed_at: Number = None


class PartitionState(Struct):
    state: Words = None


class PartitionRecord(Struct):
    name: str
    state: Words = None
    partition: PartitionState | None = None


class JobRecord(Struct, gc=False):
    job_id: Number
    job_state: Words
    cpus: Number
    partition: Text = None
    array_job_id: Number = None
    array_task_id: Number = None
    array_task_string: Text = None
    array_max_tasks: Number = None
    het_job_id: Number = None
    het_job_offset: Number = None
    eligible_time: Number = None
    start_time: Number = None
    nodes: Text = None
    state_reason: Text = None
    state_description: Text = None
    user_name: Text = None
    user_id: Number = None
    account: Text = None
    node_count: Number = None
    tasks: Number = None
    sockets_per_node: Number = None
    restart_cnt: Number = None
    tres_alloc_str: Text = None
    tres_req_str: Text = None
    tres_per_job: Text = None
    tres_per_node: Text = None
    tres_per_task: Text = None
    tres_per_socket: Text = None
    gres_detail: list[Text] | None = None
    requests_complete: bool = True  # our own key: false where pyslurm hides some ways of asking for GPUs


class LicenseRecord(Struct, rename="pascal"):
    license_name: str
    total: Number
    used: Number
    free: Number
    reserved: Number = None


class ReservationRecord(Struct):
    name: str
    start_time: Number
    end_time: Number = None
    node_count: Number = None
    core_count: Number = None
    flags: Words = None


class RpcRecord(Struct):
    message_type: str
    count: Number
    total_time: Number


class ConfigRecord(Struct, rename="pascal"):
    private_data: Words
    slurm_user: Text = None


class ErrorReply(Struct):
    errors: list[dict[str, Any]] = []
