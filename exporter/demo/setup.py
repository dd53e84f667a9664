"""The demo's config and feeds, and the guard that keeps it out of a real database."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from exporter.agent.config import Config, load
from exporter.agent.runner import close_all, run_once, runners
from exporter.collectors.gpu.collector import GpuCollector
from exporter.collectors.gpu_jobs.feed import jobs_feeds
from exporter.collectors.room.collector import RoomCollector
from exporter.collectors.slurm.collector import slurm_feed
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, excerpt
from exporter.core.latest import Latest
from exporter.demo import hardware, slurm
from exporter.sources.devices.job_settings import JobSettings
from exporter.sources.devices.records import NodeReading
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.slurm.cli.dialect import TEXT
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Snapshot
from exporter.sources.slurm.source import Canned, Source

CLUSTER = "demo"
_TIMEOUT = 30
_WARM_MINUTES = 25


def config(named: Path | None, state_dir: Path) -> Config:
    """Of a named config it takes only where to send, and how often."""
    given = load(named) if named else Config(interval=10)
    return replace(given, cluster=CLUSTER, state_dir=state_dir, slurm=None, gpu=None, room=())


def refuse_real_database(settings: InfluxSettings) -> None:
    """A server that does not answer is refused too: the spool would deliver to it later, unseen."""
    from exporter.store.influxql import MayNotRead, NotFound, Reader

    try:
        with Reader(settings) as reader:
            statement = f"""SELECT * FROM /.*/ WHERE "cluster"::tag != '{CLUSTER}' LIMIT 1"""
            found = reader.query(statement, Deadline(settings.timeout))
    except (MayNotRead, NotFound):
        return
    if real := [series.name for series in found if "time" in series.columns and series.values]:
        raise ConfigError(
            f"--demo: {settings.target} holds real points (in {excerpt(', '.join(real), 80)}): "
            "give the demo a database of its own"
        )


def tasks(only: Collection[str], config: Config, context: Context) -> list[Task]:
    interval = config.interval
    snapshots: Latest[Snapshot] = Latest()
    readings: Latest[list[NodeReading]] = Latest()
    settings = SlurmSettings(groups={"cpu": ("batch", "debug")})
    gpu = GpuSettings(source="ssh", jobs=JobSettings(idle_after=60))

    def ask(commands: Sequence[str], _deadline: Deadline) -> list[str]:
        latest = snapshots.get()
        return slurm.job_details(latest.time, commands) if latest else []

    made = [
        slurm_feed(settings, interval, context, snapshots, Source(Canned(slurm.replies), TEXT)),
        Task("gpu", GpuCollector(hardware.Gpus(), context.state, readings, interval + _TIMEOUT), interval, _TIMEOUT),
        *jobs_feeds(gpu, settings, interval, context, snapshots, readings, ask),
        *(
            Task("room", RoomCollector(room, "netatmo", hardware.Station(room)), interval, _TIMEOUT, room=room)
            for room in hardware.ROOMS
        ),
    ]
    wanted = {*only, "jobs"} if {"slurm", "gpu"} <= set(only) else only
    return [task for task in made if not only or task.name in wanted]


def warm_up(config: Config, context: Context) -> None:
    """The last minutes' rounds, so that `status` has what a running exporter leaves, idle GPUs included."""
    group = runners(tasks((), replace(config, interval=60), context), context, [])
    now = int(time.time())
    for minutes in range(_WARM_MINUTES, -1, -1):
        run_once(group, now - 1 - 60 * minutes)
    close_all(group, Deadline(0))
