"""Tries the config, each source and InfluxDB, and writes no point."""

from collections.abc import Iterator
from pathlib import Path

from exporter.agent.config import Config
from exporter.agent.dry_run import DryRun, dry_run
from exporter.agent.tasks import BuildTasks
from exporter.cli.check.finding import Finding
from exporter.cli.check.growth import check_growth
from exporter.cli.check.influxdb import check_classic_series, check_influxdb
from exporter.cli.check.notify import check_notify
from exporter.cli.check.retention import check_retention
from exporter.cli.check.rollups import check_rollups
from exporter.cli.check.spool import check_spool
from exporter.collectors import plugins
from exporter.collectors.gpu import health as gpu
from exporter.collectors.slurm import capacity, nodes
from exporter.core.context import Context
from exporter.core.errors import ConfigError, excerpt
from exporter.core.points import encode
from exporter.core.wording import listed

_WARNINGS_SHOWN = 10


def _sources(found: DryRun) -> Iterator[Finding]:
    by_name = {plugin.name: plugin for plugin in plugins()}
    for task, points, error, duration in found.results:
        details = task.details() if task.details and duration < task.timeout else ""
        if error:
            yield Finding(task.label, "failed", f"{error}{details}", isinstance(error, ConfigError))
            continue
        yield Finding(task.label, "ok", f"{by_name[task.name].summarize(points)} ({duration:.1f} s){details}")
        if duration > task.interval:
            hint = "so the daemon would skip rounds: lengthen the interval"
            yield Finding(task.label, "warning", f"a round outlasts the interval of {task.interval:g} s, {hint}")
        if warnings := by_name[task.name].warnings(points):
            yield Finding(task.label, "warning", listed([excerpt(line) for line in warnings], _WARNINGS_SHOWN))
    for subject, cause in found.warnings.items():
        yield Finding(subject, "warning", cause)


def _without_values(found: DryRun) -> set[tuple[str, str]]:
    """The tags of what this config collects, but whose state may leave a classic series without a value just now."""
    return {
        *(("node", row["node"]) for row in found.rows(gpu.NODE) if row["state"] != "ok"),
        *(("node", row["node"]) for row in found.rows(nodes.NODE) if row["state"] in ("down", "asleep")),
        *(("uuid", row["uuid"]) for row in found.rows(gpu.HEALTH)),
        *(("partition", row["partition"]) for row in found.rows(capacity.CAPACITY)),
    }


def _delivery(found: DryRun, config: Config, context: Context, *, compare: bool) -> Iterator[Finding]:
    if config.prometheus:
        from exporter.cli.check.prometheus import check_prometheus

        yield from check_prometheus(config.prometheus)
    if not config.influxdb:
        if not config.prometheus:
            yield Finding("influxdb", "warning", "the config has no [influxdb], so points are printed and not stored")
        for task in (result.task for result in found.results if result.task.only_events and config.prometheus):
            yield Finding(task.label, "warning", "it is left out without [influxdb], since its points are events")
        return
    server, raw = check_influxdb(config.influxdb, rollups=config.makes_rollups), None
    yield from server
    if server[0].verdict == "ok":
        keeps_records = any(result.task.name in ("accounting", "jobs") for result in found.results)
        findings, raw = check_retention(config.influxdb, keeps_records=keeps_records)
        yield from findings
        if long_term := config.influxdb.long_term_target:
            yield from check_rollups(long_term, config.cluster, makes_them=config.makes_rollups)
    collected = not any(result.error for result in found.results)
    if collected:
        yield check_growth(found, config.interval, raw, long_term=bool(config.influxdb.long_term))
    rounds = [(encode(result.points, config.cluster), result.task.interval) for result in found.results]
    yield from check_spool(config.spool, config.state_dir, rounds)
    # The series of a source that has failed would look as if this config stopped them.
    if compare and server[0].verdict == "ok" and collected:
        points = (point for result in found.results for point in result.points if point.fields.get("value") is not None)
        series = (
            (
                point.measurement.name,
                {key: tag or "" for key, tag in (point.named_tags | {"cluster": config.cluster}).items()},
            )
            for point in points
        )
        yield from check_classic_series(config.influxdb, series, context.host, _without_values(found))


def check(config: Config, path: Path | None, build: BuildTasks, *, demo: bool) -> Iterator[Finding]:
    """Each finding as soon as it is known."""
    yield Finding(
        "config", "ok", "the bundled demo cluster" if demo else str(path or "none found, so the defaults apply")
    )
    context = Context.open(config.state_dir, once=True, dry=True)
    found = dry_run(config, context, build)
    yield from _sources(found)
    yield from _delivery(found, config, context, compare=not demo)
    if config.notify:
        yield from check_notify(config.notify, context.children)
