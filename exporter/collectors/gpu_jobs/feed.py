"""From the config to attribution's feed, wherever it can work."""

import shutil
from dataclasses import replace
from functools import partial

from exporter.collectors.gpu_jobs.census import Finder
from exporter.collectors.gpu_jobs.collector import JobsCollector
from exporter.collectors.gpu_jobs.head import HeadFinder
from exporter.collectors.gpu_jobs.node import NodeFinder
from exporter.collectors.gpu_jobs.questions import Ask, Questions
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.errors import ConfigError
from exporter.core.latest import Latest
from exporter.sources.devices.records import NodeReading
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.node_jobs import scontrol as allocations_cli
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Snapshot


def jobs_feeds(
    gpu: GpuSettings,
    slurm: SlurmSettings | None,
    interval: float,
    context: Context,
    snapshots: Latest[Snapshot] | None,
    readings: Latest[list[NodeReading]],
    ask: Ask | None = None,
) -> list[Task]:
    """One feed, or none where there is no Slurm. `interval` is the top-level one; `ask` stands in for scontrol."""
    settings = gpu.jobs
    timeout = min(gpu.timeout, slurm.timeout) if slurm else gpu.timeout
    slurm = slurm or SlurmSettings()
    if settings.collect is False or not (snapshots or _on_a_node(gpu, slurm)):
        return []
    if not slurm.per_account:
        settings = replace(settings, totals=tuple(kind for kind in settings.totals if kind != "account"))
    gpu_interval = gpu.interval or interval
    slurm_interval = (slurm.interval or interval) if snapshots else gpu_interval
    interval = max(gpu_interval, slurm_interval)  # between the rounds that have a list of jobs
    view = settings.view or ("node" if gpu.local else "head")
    clients = Clients(slurm, context.children)
    questions = Questions(
        ask or partial(allocations_cli.ask, clients),
        None if ask else partial(allocations_cli.with_owner, clients),
        context.state,
        view,
        most=settings.max_questions,
        interval=interval,
        spread=0 if snapshots else min(interval, timeout) / 4,
    )

    finder: Finder
    if snapshots:
        finder = HeadFinder(
            snapshots, slurm, questions, gpu_interval=gpu_interval, slurm_interval=slurm_interval, local=gpu.local
        )
    else:
        finder = NodeFinder(
            settings.cgroup_dir, clients, questions, context, per_user=slurm.per_user, required=bool(settings.collect)
        )
    collector = JobsCollector(
        finder, readings, settings, context, interval=gpu_interval, list_interval=interval, view=view, local=gpu.local
    )
    return [Task("jobs", collector, gpu_interval, timeout, follows=("slurm", "gpu"))]


def _on_a_node(gpu: GpuSettings, slurm: SlurmSettings) -> bool:
    if gpu.jobs.collect and not gpu.local:
        raise ConfigError(
            f'gpu.jobs.collect: with source = "{gpu.source}" the jobs come from [slurm]: collect that too'
        )
    return gpu.local and bool(gpu.jobs.collect or shutil.which("scontrol", path=slurm.bin_dir))
