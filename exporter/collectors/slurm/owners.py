"""Jobs by user and by account."""

from collections.abc import Iterator

from exporter.collectors.slurm.closing_zeros import ClosingZeros
from exporter.collectors.slurm.queue import ACTIVE_FIELDS
from exporter.collectors.slurm.workload import JobTotals, Workload
from exporter.core.points import EMPTY_TAG, Measurement, Point

OTHER = "(other)"
_RULES = f"Beyond `max_names`, the smallest are summed as `{OTHER}`. A series that ends gets one closing zero."

USER = Measurement("slurm_user", f"Each user's jobs. {_RULES}", tags={"user": "The user."}, fields=ACTIVE_FIELDS)
ACCOUNT = Measurement(
    "slurm_account",
    f"Each account's jobs. {_RULES}",
    tags={"account": "The account, or `(none)`."},
    fields=ACTIVE_FIELDS,
)


def owner_points(
    measurement: Measurement, time: float, workload: Workload, limit: int, zeros: ClosingZeros
) -> Iterator[Point]:
    (tag,) = measurement.tags
    # An account named "(none)" is merged with the jobs that have no account, because they share one series.
    sums = workload.total(lambda group: ("" if (name := getattr(group, tag)) == EMPTY_TAG else name, group.phase))
    owners = {
        name: (sums.get((name, "running"), JobTotals()), sums.get((name, "pending"), JobTotals()))
        for name, phase in sums
        if phase in ("running", "pending")
    }

    def size(name: str) -> tuple[int, int, int, str]:
        running, pending = owners[name]
        return -(running.gpus or 0), -running.cpus, -pending.cpus, name

    for name in sorted(owners.keys() - {OTHER}, key=size)[limit:]:
        running, pending = owners.pop(name)
        all_running, all_pending = owners.get(OTHER, (JobTotals(), JobTotals()))
        owners[OTHER] = all_running.plus(running), all_pending.plus(pending)
    return zeros.points(
        measurement,
        time,
        {(name,): running.fields("running") | pending.fields("pending") for name, (running, pending) in owners.items()},
    )
