"""Which job holds each GPU, and whether it uses it."""

import shutil
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from exporter.core.contracts import Task
from exporter.core.errors import ConfigError
from exporter.core.plugin import BuildContext, Plugin
from exporter.core.points import Point
from exporter.core.wording import count
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.slurm.settings import SlurmSettings


def _build(gpu: GpuSettings, build: BuildContext) -> list[Task]:
    """Builds no task on a host without Slurm. `build.sources` may replace `scontrol show job`."""
    from exporter.collectors.gpu_jobs.collector import JobsCollector
    from exporter.collectors.gpu_jobs.head import HeadJobSource
    from exporter.collectors.gpu_jobs.node import NodeJobSource
    from exporter.sources.slurm.clients import Clients
    from exporter.sources.slurm.node_jobs import scontrol
    from exporter.sources.slurm.node_jobs.details import JobDetailCache

    context, interval = build.context, build.interval
    slurm, show = build.sections.get("slurm"), build.sources.get("jobs")
    snapshots, readings = build.records.get("slurm"), build.records["gpu"]
    settings = gpu.jobs
    timeout = min(gpu.timeout, slurm.timeout) if slurm else gpu.timeout
    slurm = slurm or SlurmSettings()
    if not (snapshots or _on_a_node(gpu, slurm)):
        return []
    if not slurm.per_account:
        settings = replace(settings, totals=tuple(kind for kind in settings.totals if kind != "account"))
    gpu_interval = gpu.interval or interval
    slurm_interval = (slurm.interval or interval) if snapshots else gpu_interval
    interval = max(gpu_interval, slurm_interval)  # between job listings
    view = gpu.view
    clients = Clients(slurm, context.children)
    details = JobDetailCache(
        show or partial(scontrol.show, clients),
        None if show else partial(scontrol.with_owner, clients),
        context.state,
        f"gpu-jobs-{view}-answers",
        max_queries=settings.max_questions,
        interval=interval,
        jitter=0 if snapshots else min(interval, timeout) / 4,
        gpu_gres=slurm.gpu_gres,
    )

    source: HeadJobSource | NodeJobSource
    if snapshots:
        source = HeadJobSource(snapshots, slurm, details, gpu_interval, slurm_interval, gpu.local)
    else:
        source = NodeJobSource(
            settings.cgroup_dir, clients, details, context, per_user=slurm.per_user, required=bool(settings.collect)
        )
    collector = JobsCollector(
        source, readings, settings, context, interval=gpu_interval, list_interval=interval, view=view, local=gpu.local
    )
    return [Task("jobs", collector, gpu_interval, timeout, follows=("slurm", "gpu"), may_pass=bool(snapshots))]


def _on_a_node(gpu: GpuSettings, slurm: SlurmSettings) -> bool:
    if gpu.jobs.collect and not gpu.local:
        raise ConfigError(
            f'gpu.jobs.collect: source = "{gpu.source}" needs a job list: enable the [slurm] collector too'
        )
    return gpu.local and bool(gpu.jobs.collect or shutil.which("scontrol", path=slurm.bin_dir))


def _summarize(points: Sequence[Point]) -> str:
    from exporter.collectors.gpu_jobs.measurements import ALL

    for totals in ALL.rows(points):
        return f"{count(totals['allocated'], 'GPU')} held by jobs, {totals['unknown']:,} of them with unknown usage"
    return "job attribution is off, because this user can see no slurmd on this host"


PLUGIN = Plugin(
    name="jobs",
    title="Jobs on GPUs",
    section="gpu",
    settings=GpuSettings,
    build=_build,
    enabled=lambda gpu: gpu.jobs.collect is not False,
    summarize=_summarize,
)
