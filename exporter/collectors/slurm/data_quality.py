"""Data quality: what a snapshot lacks, and whether PrivateData hides jobs."""

from collections.abc import Sequence

from exporter.collectors.slurm.scopes import Scopes
from exporter.core.errors import excerpt
from exporter.core.points import Field, Measurement, Point
from exporter.core.wording import count
from exporter.sources.slurm.snapshot import Snapshot
from exporter.sources.slurm.source import EXTRAS

SNAPSHOT = Measurement(
    "slurm_snapshot",
    "The data quality of this round's Slurm measurements.",
    tags={},
    fields={
        "jobs_hidden": Field(
            int,
            "1 if PrivateData hides jobs from the exporter, so that job counts are too low. "
            "Absent if neither the config nor sdiag can tell.",
        ),
        "private_data": Field(int, "1 if Slurm has PrivateData set, else 0. Absent if the source cannot tell."),
        "unreadable": Field(int, "Records that could not be read in full."),
        "extras_failed": Field(int, "Failed queries for the config, sdiag, licenses or reservations."),
        "node_records": Field(int, "Nodes read."),
        "job_records": Field(int, "Job records read. An array's waiting tasks share one."),
    },
)


def jobs_hidden(snapshot: Snapshot) -> bool | None:
    """None if it cannot be determined."""
    controller = snapshot.controller
    if snapshot.asker == "root":
        return False
    if controller and ("jobs" not in controller.private_data or snapshot.asker == controller.slurm_user):
        return False
    # An operator sees everything too, but only slurmdbd knows who is one. So infer it from the visible jobs.
    stats = snapshot.scheduler.stats if snapshot.scheduler else {}
    users = {job.user for job in snapshot.jobs} - {snapshot.asker}
    sees_others = len(users) > (0 if snapshot.asker else 1)
    # sdiag's count lags by up to 30 s, but a job that has ended since then is still in the list.
    sees_too_few = stats.get("jobs_running", 0) > sum(job.count for job in snapshot.jobs)
    if not controller:
        return False if sees_others else sees_too_few if stats else None
    ended = sum(stats.get(f"jobs_{end}", 0) for end in ("completed", "canceled", "failed"))
    empty = stats and stats.get("jobs_submitted", 0) <= ended and not stats.get("jobs_pending")
    return sees_too_few or not (sees_others or empty)


def _listed(things: Sequence[str]) -> str:
    return ", ".join(things[:3]) + (", ..." if len(things) > 3 else "")


def quality_warnings(snapshot: Snapshot, scopes: Scopes) -> dict[str, str | None]:
    """The warning for each log subject, or None if it has no problem."""
    found: dict[str, str | None] = dict.fromkeys(("slurm visibility", "slurm records", "slurm groups"))
    found |= {f"slurm {query}": snapshot.failures.get(query) for query in EXTRAS}
    if jobs_hidden(snapshot):
        found["slurm visibility"] = (
            f"PrivateData hides other users' jobs from {snapshot.asker or 'this user'}, so job counts are too low: "
            "run the exporter as root, SlurmUser or a Slurm operator"
        )
    if snapshot.unreadable:
        found["slurm records"] = (
            f"{count(len(snapshot.unreadable), 'record')} could not be read in full ({_listed(snapshot.unreadable)}): "
            "to report it, attach the folder that `cluster-exporter capture` writes"
        )
    if scopes.unknown:
        missing = _listed([f"{member!r} in group {group!r}" for group, member in scopes.unknown])
        found["slurm groups"] = (
            f"Slurm has no partition {missing}: correct the name in [slurm.groups]; "
            f"the partitions are {excerpt(', '.join(scopes.partitions))}"
        )
    return found


def snapshot_point(snapshot: Snapshot, hidden: bool | None) -> Point:
    return SNAPSHOT.point(
        snapshot.time,
        jobs_hidden=hidden,
        private_data=bool(snapshot.controller.private_data) if snapshot.controller else None,
        unreadable=len(snapshot.unreadable),
        extras_failed=len(snapshot.failures),
        node_records=len(snapshot.nodes),
        job_records=len(snapshot.jobs),
    )
