"""Finished jobs and hourly usage."""

from collections.abc import Sequence

from exporter.core.contracts import Task
from exporter.core.plugin import BuildContext, Plugin
from exporter.core.points import Point
from exporter.core.wording import count, local_time
from exporter.sources.slurm.accounting.settings import AccountingSettings
from exporter.sources.slurm.settings import SlurmSettings


def _build(settings: AccountingSettings, build: BuildContext) -> list[Task]:
    from exporter.collectors.accounting.collector import AccountingCollector
    from exporter.sources.slurm.accounting.source import SlurmHistory
    from exporter.sources.slurm.clients import Clients

    slurm = build.sections.get("slurm") or SlurmSettings()
    history = build.sources.get("accounting") or SlurmHistory(Clients(slurm, build.context.children))
    collector = AccountingCollector(history, settings, slurm.per_user, build.context)
    return [Task("accounting", collector, settings.interval, settings.timeout, only_events=True)]


def _summarize(points: Sequence[Point]) -> str:
    from exporter.collectors.accounting.measurements import JOB

    jobs = JOB.rows(points)
    last = f", the last at {local_time(jobs[-1]['time'])}" if jobs else ""
    return f"slurmdbd answers; {count(len(jobs), 'job')} ended in the last interval{last}"


PLUGIN = Plugin(
    name="accounting",
    title="Accounting",
    section="accounting",
    settings=AccountingSettings,
    description="Finished jobs, hourly usage, fair share and limits. It needs slurmdbd and Slurm's clients, and "
    "follows `bin_dir`, `slurm_conf` and `per_user` under `[slurm]`.",
    build=_build,
    summarize=_summarize,
)
