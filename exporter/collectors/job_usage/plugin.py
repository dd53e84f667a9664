"""The CPU and memory of each job on this node."""

from collections.abc import Sequence
from functools import partial

from exporter.core.contracts import Task
from exporter.core.errors import excerpt
from exporter.core.plugin import BuildContext, Plugin
from exporter.core.points import Point
from exporter.core.wording import count
from exporter.sources.cgroups.settings import JobUsageSettings
from exporter.sources.slurm.settings import SlurmSettings

_MAX_QUERIES = 500  # in one round


def _build(settings: JobUsageSettings, build: BuildContext) -> list[Task]:
    from exporter.collectors.job_usage.collector import JobUsageCollector
    from exporter.sources.cgroups.peaks import PeakSampler
    from exporter.sources.cgroups.usage import CgroupUsage
    from exporter.sources.slurm.clients import Clients
    from exporter.sources.slurm.local_node import LocalNode
    from exporter.sources.slurm.node_jobs.details import JobDetailCache
    from exporter.sources.slurm.node_jobs.scontrol import show_briefly

    context, interval = build.context, settings.interval or build.interval
    slurm = build.sections.get("slurm") or SlurmSettings()
    source = build.sources.get("job_usage") or CgroupUsage(
        settings.cgroup_dir,
        LocalNode(settings.node_name, slurm, context, "job-usage-node", count_gpus=False),
        JobDetailCache(
            partial(show_briefly, Clients(slurm, context.children)),
            None,
            context.state,
            "job-usage-details",
            max_queries=_MAX_QUERIES,
            interval=interval,
            jitter=min(interval, settings.timeout) / 4,
            retry_refused=False,
        ),
        None if context.once else PeakSampler(settings.sample_interval, interval),
    )
    jitter = 0 if "slurm" in build.records else interval
    return [Task("job_usage", JobUsageCollector(source, context), interval, settings.timeout, jitter=jitter)]


def _summarize(points: Sequence[Point]) -> str:
    nodes = {point.tags[0] for point in points}
    where = excerpt(nodes.pop() or "") if len(nodes) == 1 else count(len(nodes), "node")
    return f"{count(len(points), 'job')} on {where}" if points else "no job is running on this node"


PLUGIN = Plugin(
    name="job_usage",
    title="CPU and memory of jobs",
    section="job_usage",
    settings=JobUsageSettings,
    description="On a compute node: the CPU time and memory of each job, from its cgroup.",
    build=_build,
    summarize=_summarize,
)
