"""What makes the figures of accounting wrong without failing a query."""

from collections.abc import Iterable

from exporter.core.times import DAY
from exporter.core.wording import count
from exporter.sources.slurm.accounting.records import Run
from exporter.sources.slurm.accounting.source import Access
from exporter.sources.slurm.clients import asking_user

_RUNAWAYS_SHOWN = 5


def operator_hint() -> str:
    user = asking_user() or "USER"
    return (  # `add` leaves the level of a known user as it is
        f"run `sacctmgr add user {user} Account=root AdminLevel=Operator` (for a known user, "
        f"`sacctmgr modify user {user} set AdminLevel=Operator`), then `cluster-exporter import`"
    )


def accounting_warnings(access: Access, runs: Iterable[Run]) -> dict[str, str | None]:
    """The warning for each log subject, or None if it has no problem."""
    found: dict[str, str | None] = dict.fromkeys(("accounting visibility", "accounting GPUs", "runaway jobs"))
    if access.jobs_hidden:
        found["accounting visibility"] = (
            f"slurmdbd's PrivateData hides other users' jobs, so they are not stored: {operator_hint()}"
        )
    if not access.counts_gpus:
        found["accounting GPUs"] = "Slurm keeps no GPU-hours: add gres/gpu to AccountingStorageTRES in slurm.conf"
    lost = sorted(run.id for run in runs if not run.end and run.time_limit and run.elapsed > run.time_limit + DAY)
    if lost:
        found["runaway jobs"] = (
            f"slurmdbd has {count(len(lost), 'job')} running far past the time limit "
            f"({', '.join(map(str, lost[:_RUNAWAYS_SHOWN]))}), which adds usage for ever, as in sreport: "
            "repair that with `sacctmgr show runawayjobs`"
        )
    return found
