"""Nodes, partitions and jobs."""

from collections.abc import Sequence

from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.latest import Latest
from exporter.core.plugin import BuildContext, Plugin
from exporter.core.points import Point
from exporter.core.wording import count
from exporter.sources.slurm.settings import SlurmSettings


def _build(settings: SlurmSettings, build: BuildContext) -> list[Task]:
    from exporter.collectors.slurm.collector import SlurmCollector
    from exporter.sources.slurm.registry import open_source

    source = build.sources.get("slurm") or open_source(settings, build.context)
    interval = settings.interval or build.interval
    collector = SlurmCollector(source, settings, interval, build.context, build.records.setdefault("slurm", Latest()))
    return [Task("slurm", collector, interval, settings.timeout)]


def _head_start(settings: SlurmSettings, context: Context) -> object:
    from exporter.sources.slurm.registry import start_clients

    return start_clients(settings, context) if settings.source == "cli" else None


def _detect() -> bool:
    """A host with NVIDIA GPUs is assumed to be a compute node. On any other, 0.1.0 collected Slurm."""
    from exporter.sources.devices.detect import host_has_nvidia

    return not host_has_nvidia()


def _summarize(points: Sequence[Point]) -> str:
    from exporter.collectors.slurm.capacity import CAPACITY, NODES, PARTITION
    from exporter.collectors.slurm.queue import QUEUE

    nodes, capacity, jobs = (
        next(row for row in one.rows(points) if row["scope"] == "cluster") for one in (NODES, CAPACITY, QUEUE)
    )
    return (
        f"{count(nodes['total'], 'node')} with {count(capacity['cpus_total'], 'CPU')} and "
        f"{count(capacity['gpus_total'], 'GPU')} in {count(len(PARTITION.rows(points)), 'partition')}; "
        f"{count(jobs['running_jobs'], 'job')} running, {jobs['pending_jobs']:,} pending"
    )


PLUGIN = Plugin(
    name="slurm",
    title="Slurm",
    section="slurm",
    settings=SlurmSettings,
    description="Nodes, partitions and jobs.",
    build=_build,
    head_start=_head_start,
    detect=_detect,
    summarize=_summarize,
)
