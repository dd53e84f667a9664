"""From a config to the feeds that it asks for. Each part is imported only if it is used."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TYPE_CHECKING

from exporter.agent.config import Config
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.errors import ConfigError
from exporter.core.latest import Latest
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.slurm.settings import SlurmSettings

if TYPE_CHECKING:
    from exporter.sources.devices.records import NodeReading
    from exporter.sources.slurm.snapshot import Snapshot

SECTIONS = ("slurm", "gpu", "room")

Wire = Callable[[Config, Context], list[Task]]


def select(config: Config, only: Collection[str] = ()) -> Config:
    """The config with just the sections to collect. `[slurm]` stays, with collect = false, to name the clients."""
    slurm, gpu = config.slurm, config.gpu
    if not (slurm and slurm.collect) and not gpu and not config.room:
        from exporter.sources.devices.nvidia.detect import host_has_gpus

        if "gpu" in only or (not only and host_has_gpus()):
            gpu = GpuSettings()
        if not slurm and ("slurm" in only or not gpu):
            slurm = SlurmSettings()
    wanted = only or SECTIONS
    chosen = replace(
        config,
        slurm=slurm and replace(slurm, collect=slurm.collect and "slurm" in wanted),
        gpu=gpu if "gpu" in wanted else None,
        room=config.room if "room" in wanted else (),
    )
    if not (chosen.slurm and chosen.slurm.collect) and not chosen.gpu and not chosen.room:
        if only:
            raise ConfigError(f"--only {','.join(only)}: the config collects none of that: add its section")
        raise ConfigError("nothing to collect: this host has no GPU, and [slurm] has collect = false")
    return chosen


def tasks(config: Config, context: Context) -> list[Task]:
    """The feeds of a config that `select` returned."""
    made: list[Task] = []
    snapshots: Latest[Snapshot] | None = None
    if config.slurm and config.slurm.collect:
        from exporter.collectors.slurm.collector import slurm_feed

        snapshots = Latest()
        made.append(slurm_feed(config.slurm, config.slurm.interval or config.interval, context, snapshots))
    if config.gpu:
        from exporter.collectors.gpu.feed import gpu_feed
        from exporter.collectors.gpu_jobs.feed import jobs_feeds

        readings: Latest[list[NodeReading]] = Latest()
        interval = config.gpu.interval or config.interval
        made.append(gpu_feed(config.gpu, config.slurm, interval, context, snapshots, readings))
        made += jobs_feeds(config.gpu, config.slurm, config.interval, context, snapshots, readings)
    if config.room:
        from exporter.collectors.room.collector import room_feed

        made += [room_feed(room, room.interval or config.interval, context) for room in config.room]
    return made
