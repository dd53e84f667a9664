"""From the `[gpu]` section to its source and its feed."""

from exporter.collectors.gpu.collector import GpuCollector, Source
from exporter.collectors.gpu.own_node import OwnNode
from exporter.collectors.gpu.roster import Roster
from exporter.collectors.gpu.sources import FilesSource, LocalSource, SshSource
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.errors import ConfigError
from exporter.core.latest import Latest
from exporter.sources.devices.records import NodeReading
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Snapshot


def _source(
    settings: GpuSettings, slurm: SlurmSettings | None, context: Context, snapshots: Latest[Snapshot] | None
) -> Source:
    roster = Roster(snapshots, context.state)
    if settings.local:
        return LocalSource(settings, OwnNode(settings.node_name, slurm, context), roster, context)
    if settings.source == "files":
        return FilesSource(settings, roster, context)
    if not settings.nodes and not slurm:
        raise ConfigError('gpu.nodes: missing: source = "ssh" needs nodes = "gpu[01-16]", or [slurm] to list them')
    return SshSource(settings, roster, context)


def gpu_feed(
    settings: GpuSettings,
    slurm_settings: SlurmSettings | None,
    interval: float,
    context: Context,
    snapshots: Latest[Snapshot] | None,
    readings: Latest[list[NodeReading]],
) -> Task:
    source = _source(settings, slurm_settings, context, snapshots)
    # A daemon that knows its nodes can do without Slurm's counts for one round; under cron every round is the first.
    needs_slurm = context.once or (settings.source == "ssh" and not settings.nodes)
    return Task(
        "gpu",
        GpuCollector(source, context.state, readings, fresh_for=interval + settings.timeout),
        interval,
        settings.timeout,
        starts_after=("slurm",) if snapshots and needs_slurm else (),
        jitter=interval if settings.local and not snapshots else 0,
        release=source.release if isinstance(source, LocalSource) else None,
    )
