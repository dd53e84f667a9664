"""The parsers of slurmrestd's JSON, v0.0.38 to v0.0.45."""

import re
from collections.abc import Callable
from functools import partial
from sys import intern
from typing import Any, TypeVar

import msgspec

from exporter.core.errors import Failure, excerpt
from exporter.sources.slurm.clients import user_name
from exporter.sources.slurm.formats import node_state, reason_code, task_count
from exporter.sources.slurm.gres import Request, as_gpu, node_gpus, whole_gpus
from exporter.sources.slurm.rest import records
from exporter.sources.slurm.rest.records import number, required, words
from exporter.sources.slurm.snapshot import (
    PENDING,
    Controller,
    Job,
    License,
    Node,
    Partition,
    Reservation,
    Rpc,
    Scheduler,
)
from exporter.sources.slurm.source import Chunks, Parsers

R = TypeVar("R")
T = TypeVar("T")

# The flags that squeue shows in place of the base state, in its order.
_SHOWN_FLAGS = (
    *("COMPLETING", "STAGE_OUT", "CONFIGURING", "EXPEDITING", "RESIZING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD"),
    *("SPECIAL_EXIT", "STOPPED", "REVOKED", "RESV_DEL_HOLD", "SIGNALING"),
)
_PARSE_ERRORS = (ValueError, OverflowError, RecursionError)  # msgspec's own errors are ValueErrors


def _decode(data: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except ValueError:  # slurmrestd passes on text that is not UTF-8, for which msgspec's error varies by release
        return msgspec.json.decode(bytes(data).decode(errors="replace"), type=kind)


def _part(chunks: Chunks, key: str, kind: type[T]) -> T:
    body = b"".join(chunks)
    try:
        return _decode(_decode(body, dict[str, msgspec.Raw])[key], kind)
    except (*_PARSE_ERRORS, KeyError):
        raise Failure(f"the reply has no {key} ({excerpt(body, 80)}): check that it comes from slurmrestd") from None


def _each(key: str, kind: type[R], read: Callable[[R], T], chunks: Chunks, unreadable: list[str]) -> list[T]:
    found = []
    for position, raw in enumerate(_part(chunks, key, list[msgspec.Raw]), 1):
        try:
            found.append(read(_decode(raw, kind)))
        except _PARSE_ERRORS as error:
            unreadable.append(f"record {position} of the {key}: {excerpt(str(error), 80)}")
    return found


def _cpus_in(tres: str | None) -> int:
    """For v0.0.38, which lacks some CPU counts."""
    found = re.match(r"cpu=(\d+)", tres or "")
    return int(found[1]) if found else 0


def _node(gpu_gres: tuple[str, ...], record: records.NodeRecord) -> Node:
    base, flags = node_state("+".join(words(record.state) + words(record.state_flags)))
    cpus, memory, load = required(record.cpus), required(record.real_memory), number(record.cpu_load)
    reason = next((line for line in (record.reason or "").split("\n") if line), None)
    since = number(record.reason_changed_at) if reason else None
    reserved = record.specialized_memory
    return Node(
        name=record.name,
        base=base,
        flags=flags,
        partitions=tuple(words(record.partitions)),
        cpus=cpus,
        cpus_effective=number(record.effective_cpus) or _cpus_in(record.tres) or cpus,
        cpus_used=required(record.alloc_cpus),
        memory=memory,
        memory_effective=None if reserved is msgspec.UNSET else memory - (number(reserved) or 0),
        memory_used=number(record.alloc_memory) or 0,
        memory_os_free=number(record.free_memory if record.free_mem is None else record.free_mem),
        gpus=node_gpus(as_gpu(record.gres or "", gpu_gres), as_gpu(record.gres_used or "", gpu_gres) or None),
        load=None if load is None else load / 100,
        watts=(number(record.energy.current_watts) or None) if record.energy else None,
        reason=reason,
        reason_user=(record.reason_set_by_user or None) if since else None,
        reason_time=since or None,
    )


def _partition(record: records.PartitionRecord) -> Partition:
    state = words(record.partition.state if record.partition else record.state)
    return Partition(record.name, state[0].lower() if state else None)


def _label(record: records.JobRecord) -> tuple[str, int]:
    """As squeue shows it, and the tasks that it stands for."""
    array, task, het = number(record.array_job_id), number(record.array_task_id), number(record.het_job_id)
    if tasks := (record.array_task_string or "").partition("%")[0]:
        limit = number(record.array_max_tasks)
        # libslurm cuts a long list short, perhaps within a number.
        whole = tasks.rpartition(",")[0] if tasks.endswith("...") else tasks
        return f"{array}_[{tasks}%{limit}]" if limit else f"{array}_[{tasks}]", task_count(whole)
    if array and task is not None:
        return f"{array}_{task}", 1
    return f"{het}+{number(record.het_job_offset) or 0}" if het else str(number(record.job_id)), 1


def _job(gpu_gres: tuple[str, ...], record: records.JobRecord) -> Job:
    if not (states := words(record.job_state)):
        raise ValueError("no state")
    reason = reason_code(record.state_description or record.state_reason or "")
    request = Request(
        as_gpu(record.tres_alloc_str or record.tres_req_str or "", gpu_gres),
        as_gpu(record.tres_per_job or "", gpu_gres),
        as_gpu(record.tres_per_node or "", gpu_gres),
        as_gpu(record.tres_per_task or "", gpu_gres),
        as_gpu(record.tres_per_socket or "", gpu_gres),
        number(record.node_count) or 1,
        number(record.tasks) or 1,
        number(record.sockets_per_node, 16) or 1,
    )
    label, count = _label(record)
    state = intern(next((flag for flag in _SHOWN_FLAGS if flag in states), states[0]).lower())
    detail = None if record.gres_detail is None else tuple(as_gpu(gres or "", gpu_gres) for gres in record.gres_detail)
    # A job that was requeued keeps the detail of its last run.
    allocated = None if state in PENDING else detail
    gpus = sum(map(whole_gpus, allocated or ())) or request.gpus(started=state not in PENDING)
    return Job(
        id=required(record.job_id),
        label=label,
        count=count,
        eligible=number(record.eligible_time) or None,
        start=number(record.start_time) or None,
        node_list=record.nodes or "",
        state=state,
        reason=intern(reason_code(record.state_reason or "Other") if reason == "Other" else reason),
        partitions=tuple(words(record.partition)),
        user=intern(record.user_name or user_name(number(record.user_id))),
        account=intern(record.account or ""),
        cpus=number(record.cpus) or _cpus_in(request.tres),
        gpus=gpus if gpus or allocated or record.requests_complete else None,
        shards=request.amount("shard"),
        restarts=number(record.restart_cnt) or 0,
        gres_detail=detail,
    )


def _license(record: records.LicenseRecord) -> License:
    total, used, free = map(required, (record.total, record.used, record.free))
    return License(record.license_name, total, used, free, number(record.reserved))


def _reservation(record: records.ReservationRecord) -> Reservation:
    start, end, nodes = required(record.start_time), number(record.end_time), number(record.node_count) or 0
    return Reservation(record.name, start, end, nodes, number(record.core_count), "MAINT" in words(record.flags))


def _config(chunks: Chunks, unreadable: list[str]) -> Controller:
    record = _part(chunks, "slurm_conf", records.ConfigRecord)
    return Controller(frozenset(map(str.lower, words(record.private_data))) - {"none"}, record.slurm_user or "")


def _diag(chunks: Chunks, unreadable: list[str]) -> Scheduler:
    statistics = _part(chunks, "statistics", dict[str, Any])
    stats = {}
    rpcs = []
    for name, value in statistics.items():
        amount = value.get("number") if isinstance(value, dict) and value.get("set") else value
        if isinstance(amount, int | float | str) and (whole := number(amount, 64)) is not None:
            stats[name] = whole
    try:
        for rpc in msgspec.convert(statistics.get("rpcs_by_message_type") or [], list[records.RpcRecord]):
            rpcs.append(Rpc(rpc.message_type, number(rpc.count, 64) or 0, number(rpc.total_time, 64) or 0))
    except _PARSE_ERRORS as error:
        unreadable.append(f"the RPC counts: {excerpt(str(error), 80)}")
    return Scheduler(stats, tuple(rpcs))


def rest_parsers(gpu_gres: tuple[str, ...] = ()) -> Parsers:
    return Parsers(
        nodes=partial(_each, "nodes", records.NodeRecord, partial(_node, gpu_gres)),
        partitions=partial(_each, "partitions", records.PartitionRecord, _partition),
        jobs=partial(_each, "jobs", records.JobRecord, partial(_job, gpu_gres)),
        config=_config,
        diag=_diag,
        licenses=partial(_each, "licenses", records.LicenseRecord, _license),
        reservations=partial(_each, "reservations", records.ReservationRecord, _reservation),
    )
