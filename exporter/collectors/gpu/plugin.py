"""The GPUs of this host, or of the whole cluster."""

from collections.abc import Sequence

from exporter.core.contracts import Task
from exporter.core.errors import excerpt
from exporter.core.latest import Latest
from exporter.core.plugin import BuildContext, Plugin
from exporter.core.points import Point
from exporter.core.wording import count
from exporter.sources.devices.settings import GpuSettings


def _build(settings: GpuSettings, build: BuildContext) -> list[Task]:
    from exporter.collectors.gpu.cluster import ClusterPoints
    from exporter.collectors.gpu.collector import GpuCollector
    from exporter.collectors.gpu.sources import LocalSource, open_source

    context, snapshots = build.context, build.records.get("slurm")
    source = build.sources.get("gpu") or open_source(settings, build.sections.get("slurm"), context, snapshots)
    interval, readings = settings.interval or build.interval, build.records.setdefault("gpu", Latest())
    # A daemon that knows its nodes can do without Slurm's counts for one round; under cron every round is the first.
    needs_slurm = context.once or (settings.source == "ssh" and not settings.nodes)
    cluster = ClusterPoints(context.state, context.host, settings.view, interval)
    task = Task(
        "gpu",
        GpuCollector(source, context.state, readings, interval + settings.timeout, cluster),
        interval,
        settings.timeout,
        starts_after=("slurm",) if needs_slurm else (),
        jitter=interval if settings.local and not snapshots else 0,
        release=source.release if isinstance(source, LocalSource) else None,
    )
    return [task]


def _detect() -> bool:
    from exporter.sources.devices.detect import host_has_nvidia, vendors_present

    return bool(vendors_present()) or host_has_nvidia()


def _summarize(points: Sequence[Point]) -> str:
    from exporter.collectors.gpu.health import NODE

    read = [row for row in NODE.rows(points) if row["cards"] is not None]
    where = excerpt(read[0]["node"]) if len(read) == 1 else count(len(read), "node")
    return f"{count(sum(row['cards'] for row in read), 'card')} on {where}"


def _warnings(points: Sequence[Point]) -> list[str]:
    from exporter.collectors.gpu.health import NODE

    return [f"{row['node']}: {row['problem']}" for row in NODE.rows(points) if row["problem"]]


PLUGIN = Plugin(
    name="gpu",
    title="GPUs",
    section="gpu",
    settings=GpuSettings,
    description="The GPUs of this host, or of the whole cluster.",
    build=_build,
    detect=_detect,
    summarize=_summarize,
    warnings=_warnings,
)
