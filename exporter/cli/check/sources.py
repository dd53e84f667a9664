"""Tries the config, each source and InfluxDB, and writes no point."""

import json
from collections.abc import Iterator
from pathlib import Path

from exporter.agent.config import Config
from exporter.agent.dry_run import Result, Row, Survey, survey
from exporter.agent.tasks import Wire
from exporter.cli.check.finding import Finding, listed
from exporter.cli.check.influxdb import check_classic_series, check_influxdb
from exporter.cli.check.spool import check_spool
from exporter.collectors.gpu import health as gpu
from exporter.collectors.gpu_jobs import measurements as gpu_jobs
from exporter.collectors.room import collector as room
from exporter.collectors.slurm import capacity, nodes, queue
from exporter.core.context import Context
from exporter.core.errors import ConfigError, Failure, excerpt
from exporter.core.points import encode
from exporter.sources.sensors.registry import list_sensors
from exporter.sources.sensors.settings import RoomSettings

_NODES_SHOWN = 10
_SENSORS_SHOWN = 60


def _count(number: object, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _cluster(rows: list[Row]) -> Row:
    return next(row for row in rows if row["scope"] == "cluster")


def _slurm(result: Result) -> str:
    resources, jobs = _cluster(result.rows(capacity.CAPACITY)), _cluster(result.rows(queue.QUEUE))
    return (
        f"{_count(_cluster(result.rows(capacity.NODES))['total'], 'node')} with "
        f"{_count(resources['cpus_total'], 'CPU')} and {_count(resources['gpus_total'], 'GPU')} in "
        f"{_count(len(result.rows(capacity.PARTITION)), 'partition')}; "
        f"{_count(jobs['running_jobs'], 'job')} running, {jobs['pending_jobs']:,} pending"
    )


def _gpu(result: Result) -> str:
    read = [row for row in result.rows(gpu.NODE) if row["cards"] is not None]
    where = excerpt(read[0]["node"]) if len(read) == 1 else _count(len(read), "node")
    return f"{_count(sum(row['cards'] for row in read), 'card')} on {where}"


def _gpu_jobs(result: Result) -> str:
    for totals in result.rows(gpu_jobs.ALL):
        return f"{_count(totals['allocated'], 'GPU')} held by jobs, {totals['unknown']:,} of them in unknown use"
    return "none is named, as this host runs no slurmd that this user can see"


def _room(result: Result) -> str:
    figures = [f"{row['value']:g} °C" for row in result.rows(room.TEMPERATURE)]
    figures += [f"{row['value']:g} % humidity" for row in result.rows(room.HUMIDITY) if row["value"] is not None]
    return ", ".join(figures)


_SUMMARIES = {"slurm": _slurm, "gpu": _gpu, "jobs": _gpu_jobs, "room": _room}


def _quoted(name: str) -> str:
    """As TOML, so that the line can be pasted into the config."""
    return json.dumps(excerpt(name, 120), ensure_ascii=False)


def _sensors(settings: RoomSettings, context: Context) -> str:
    """What else the device offers. Why one does not answer is already said."""
    try:
        found = [sensor for sensor in list_sensors(settings, context) if sensor.name]
    except Failure:
        return ""
    lines = [
        f"{settings.sensor_key} = {_quoted(sensor.name)}  # {sensor.problem or f'{sensor.celsius:g} °C'}"
        for sensor in sorted(found, key=lambda sensor: sensor.celsius is None)
    ]
    return f"\nIt offers:\n{listed(lines, _SENSORS_SHOWN)}" if lines else ""


def _sources(found: Survey, config: Config, context: Context) -> Iterator[Finding]:
    rooms = {settings.name: settings for settings in config.room}
    for result in found.results:
        task = result.task
        answered = result.duration < task.timeout
        offers = _sensors(rooms[task.room], context) if task.room in rooms and answered else ""
        if result.error:
            yield Finding(task.label, "failed", f"{result.error}{offers}", isinstance(result.error, ConfigError))
            continue
        yield Finding(task.label, "ok", f"{_SUMMARIES[task.name](result)} ({result.duration:.1f} s){offers}")
        if result.duration > task.interval:
            hint = "so the daemon would skip rounds: lengthen the interval"
            yield Finding(task.label, "warning", f"a round outlasts the interval of {task.interval:g} s, {hint}")
        if sick := [f"{row['node']}: {row['problem']}" for row in result.rows(gpu.NODE) if row["problem"]]:
            yield Finding(task.label, "warning", listed([excerpt(line) for line in sick], _NODES_SHOWN))
    for subject, cause in found.warnings.items():
        yield Finding(subject, "warning", cause)


def _without_values(found: Survey) -> set[tuple[str, str]]:
    """The tags of what this config collects, but whose state may leave a classic series without a value just now."""
    return {
        *(("node", row["node"]) for row in found.rows(gpu.NODE) if row["state"] != "ok"),
        *(("node", row["node"]) for row in found.rows(nodes.NODE) if row["state"] in ("down", "asleep")),
        *(("uuid", row["uuid"]) for row in found.rows(gpu.HEALTH)),
        *(("partition", row["partition"]) for row in found.rows(capacity.CAPACITY)),
    }


def _delivery(found: Survey, config: Config, context: Context, *, compare: bool) -> Iterator[Finding]:
    if not config.influxdb:
        yield Finding("influxdb", "warning", "the config has no [influxdb], so points are printed and not stored")
        return
    server = check_influxdb(config.influxdb)
    yield from server
    rounds = [(encode(result.points, config.cluster), result.task.interval) for result in found.results]
    yield from check_spool(config.spool, config.state_dir, rounds)
    # The series of a source that has failed would look as if this config stopped them.
    if compare and server[0].verdict == "ok" and not any(result.error for result in found.results):
        points = (point for result in found.results for point in result.points if point.fields.get("value") is not None)
        series = (
            (
                point.measurement.name,
                {key: tag or "" for key, tag in (point.named_tags | {"cluster": config.cluster}).items()},
            )
            for point in points
        )
        yield from check_classic_series(config.influxdb, series, context.host, _without_values(found))


def check(config: Config, path: Path | None, wire: Wire, *, demo: bool) -> Iterator[Finding]:
    """Each finding as soon as it is known."""
    yield Finding("config", "ok", "the bundled demo cluster" if demo else str(path or "none, so the defaults hold"))
    context = Context.open(config.state_dir, once=True, dry=True)
    found = survey(config, context, wire)
    yield from _sources(found, config, context)
    yield from _delivery(found, config, context, compare=not demo)
