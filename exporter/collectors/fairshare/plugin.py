"""Fair share and limits. It is a collector of its own, since the controller answers while slurmdbd is down."""

from collections.abc import Sequence

from exporter.core.contracts import Task
from exporter.core.plugin import BuildContext, Plugin
from exporter.core.points import Point
from exporter.core.wording import count
from exporter.sources.slurm.accounting.settings import AccountingSettings
from exporter.sources.slurm.settings import SlurmSettings


def _build(settings: AccountingSettings, build: BuildContext) -> list[Task]:
    from exporter.collectors.fairshare.collector import FairShareCollector
    from exporter.sources.slurm.accounting.source import SlurmFairShare
    from exporter.sources.slurm.clients import Clients

    slurm = build.sections.get("slurm") or SlurmSettings()
    source = build.sources.get("fairshare") or SlurmFairShare(Clients(slurm, build.context.children))
    collector = FairShareCollector(source, slurm.per_user, build.context)
    return [Task("fairshare", collector, settings.interval, settings.timeout)]


def _summarize(points: Sequence[Point]) -> str:
    from exporter.collectors.fairshare.collector import ACCOUNT, LIMIT, USER

    accounts, users = len(ACCOUNT.rows(points)), len({row["user"] for row in USER.rows(points)})
    limits = sum(row["maximum"] is not None for row in LIMIT.rows(points))
    return f"the shares of {count(accounts, 'account')} and {count(users, 'user')}; {count(limits, 'limit')}"


PLUGIN = Plugin(
    name="fairshare",
    title="Fair share and limits",
    section="accounting",
    settings=AccountingSettings,
    build=_build,
    enabled=lambda settings: settings.fair_share,
    summarize=_summarize,
)
