"""What `status` shows, as plain data: this is also its JSON."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import closing
from statistics import fmean
from typing import Any

import msgspec
from msgspec.structs import replace

from exporter.agent.config import Config
from exporter.agent.dry_run import DryRun, dry_run
from exporter.agent.health import Health, health_file
from exporter.agent.tasks import BuildTasks
from exporter.collectors.gpu import cards
from exporter.collectors.gpu import health as gpu
from exporter.collectors.gpu_jobs import measurements as gpu_jobs
from exporter.collectors.room import collector as room
from exporter.collectors.slurm import capacity, nodes, queue
from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.points import Measurement, Row
from exporter.core.state import State
from exporter.outputs.influxdb.status import combined, read_statuses
from exporter.outputs.influxdb.tiers import LONG_TERM

_Rows = Callable[[Measurement], list[Row]]

_STORE_SECONDS = 10
_LATE_INTERVALS = 3
_LEAST_LATE_SECONDS = 180  # cron runs once a minute at most, whatever the interval says


def is_late(moment: float, interval: float) -> bool:
    return time.time() - moment > max(_LATE_INTERVALS * interval, _LEAST_LATE_SECONDS)


def _collector(name: str, health: Health) -> Row:
    late = is_late(health.last_round, health.interval)
    kept = ("last_round", "last_success", "last_error", "last_error_time", "points", "duration", "skipped")
    state = "silent" if late else "ok" if health.ok else "failing"
    return {"collector": name, "state": state} | {key: getattr(health, key) for key in kept}


def own_state(config: Config, state: State) -> dict[str, Any]:
    """From `state_dir` alone."""
    found: dict[str, Any] = {"state_dir": str(state.folder), "error": None, "collectors": [], "delivery": None}
    try:
        health_file(State(state.folder), required=True).load()  # an ordinary `load` takes a bad file as absent
    except Failure as failure:
        return found | {"error": str(failure)}
    rows = [_collector(name, health) for name, health in sorted((health_file(state).load() or {}).items())]
    enabled = {f"{plugin.name} {one.name}" if plugin.repeated else plugin.name for plugin, one in config.enabled()}
    # A collector that has left the config goes once it is silent. With none left, the exporter has stopped.
    found["collectors"] = [row for row in rows if row["state"] != "silent" or row["collector"] in enabled] or rows
    if config.influxdb:
        try:
            statuses = read_statuses(state.folder)
            found["delivery"] = msgspec.to_builtins(combined(statuses))
            found["delivery"]["long_term"] = msgspec.to_builtins(statuses.get(LONG_TERM))
        except Failure as failure:
            found["error"] = str(failure)
    return found


def _picked(row: Row, *keys: str) -> Row:
    return {key: row[key] for key in keys}


def _partitions(found: DryRun) -> list[Row]:
    states = {row["partition"]: row["state"] for row in found.rows(capacity.PARTITION)}
    rows = [
        _picked(held, "scope", "partition")
        | {
            "state": states.get(held["partition"]) if held["scope"] == "partition" else None,
            "nodes": counts["total"],
            "nodes_out": counts["failed"] + counts["planned"],
        }
        | _picked(held, "cpus_used", "cpus_usable", "gpus_total", "gpus_used", "gpus_usable")
        | _picked(jobs, "running_jobs", "pending_jobs", "backlog_jobs")
        for held, counts, jobs in zip(*map(found.rows, (capacity.CAPACITY, capacity.NODES, queue.QUEUE)), strict=True)
    ]
    return sorted(rows, key=lambda row: ("partition", "group", "cluster").index(row["scope"]))


def _nodes_out(found: DryRun) -> list[Row]:
    keys = ("node", "state", "failed", "reason", "reason_user", "reason_time")
    out = [
        _picked(row, *keys) | {"failed": bool(row["failed"])} for row in found.rows(nodes.NODE) if not row["in_service"]
    ]
    return sorted(out, key=lambda row: not row["failed"])


def _by_node(rows_of: _Rows, measurement: Measurement) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for row in rows_of(measurement):
        if row["value"] is not None:
            values[row["node"]].append(row["value"])
    return values


def _gpu_nodes(rows_of: _Rows, live: Collection[str]) -> list[Row]:
    load, heat, power = (_by_node(rows_of, one) for one in (cards.UTILIZATION, cards.TEMPERATURE, cards.POWER_DRAW))
    rows = [
        _picked(row, "node", "state", "problem", "cards")
        | {
            "utilization": round(fmean(load[node]), 1) if (node := row["node"]) in load else None,
            "temperature": max(heat[node]) if node in heat else None,
            "power": round(sum(power[node]), 1) if node in power else None,
            "stored": node not in live,
        }
        for row in rows_of(gpu.NODE)
    ]
    return sorted(rows, key=lambda row: (not row["problem"], row["node"]))


def _idle_jobs(rows_of: _Rows) -> list[Row]:
    jobs: dict[str, Row] = {}
    for row in rows_of(gpu_jobs.JOB):
        if row["idle"]:
            job = jobs.setdefault(
                row["job"], _picked(row, "job", "user", "account", "job_gpus", "idle_for") | {"idle_gpus": 0}
            )
            job["idle_gpus"] += 1
            job["idle_for"] = min(job["idle_for"], row["idle_for"])
    return sorted(jobs.values(), key=lambda job: (-job["idle_gpus"], job["job"]))


def _stalled_jobs(rows_of: _Rows) -> list[Row]:
    """With the evidence, from the GPU that comes nearest to working."""
    gpus = defaultdict(list)
    for row in rows_of(gpu_jobs.JOB):
        if row["stalled"]:
            gpus[row["job"]].append(row)
    jobs = [
        _picked(rows[0], "job", "user", "account", "job_gpus", "stalled_for")
        | {
            "stalled_gpus": len(rows),
            "utilization": round(min(row["utilization"] for row in rows), 1),
            "memory_utilization": max(row["memory_utilization"] for row in rows),
        }
        | _picked(max(rows, key=lambda row: row["power_draw"] / row["power_limit"]), "power_draw", "power_limit")
        for rows in gpus.values()
    ]
    return sorted(jobs, key=lambda job: (-job["stalled_gpus"], job["job"]))


def _rooms(found: DryRun) -> list[Row]:
    heat, damp = ({row["room"]: row for row in found.rows(one)} for one in (room.TEMPERATURE, room.HUMIDITY))
    return [
        _picked(row, "room", "source", "error")
        | {
            "temperature": heat.get(row["room"], {}).get("value"),
            "humidity": damp.get(row["room"], {}).get("value"),
            "time": heat.get(row["room"], {}).get("time"),
        }
        for row in found.rows(room.SENSOR)
    ]


def _stored(config: Config, found: DryRun, live: Collection[str]) -> dict[str, list[Row]]:
    """Of the GPU nodes that this host does not read."""
    others = {row["node"]: row for row in found.rows(nodes.NODE) if row["gpus_total"] and row["node"] not in live}
    if not (others and config.influxdb):
        return {}
    from exporter.cli.status.stored import stored_rows
    from exporter.store.influxdb import InfluxStore

    try:
        with closing(InfluxStore(config.influxdb, config.cluster)) as store:
            return stored_rows(store, others, Deadline(_STORE_SECONDS))
    except Failure as failure:
        found.warnings["stored GPUs"] = str(failure)
        return {}


def live_state(config: Config, context: Context, build: BuildTasks) -> dict[str, Any]:
    """One dry round. `errors` names the sources that failed, whose tables are then empty."""
    slurm = config.section("slurm")
    found = dry_run(replace(config, slurm=slurm and replace(slurm, per_node=True)), context, build)
    live = {row["node"] for row in found.rows(gpu.NODE)}
    stored = _stored(config, found, live)

    def rows_of(measurement: Measurement) -> list[Row]:
        return found.rows(measurement) + stored.get(measurement.name, [])

    return {
        "errors": {result.task.label: str(result.error) for result in found.results if result.error},
        "warnings": found.warnings,
        "partitions": _partitions(found),
        "nodes_out": _nodes_out(found),
        "gpu_nodes": _gpu_nodes(rows_of, live),
        "idle_jobs": _idle_jobs(rows_of),
        "rooms": _rooms(found),
        "stalled_jobs": _stalled_jobs(rows_of),
    }
