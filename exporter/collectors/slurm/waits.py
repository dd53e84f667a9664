"""How long jobs wait, counted from when nothing but the cluster kept them from starting."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate

from exporter.collectors.slurm.scopes import TAGS, Scope, Scopes
from exporter.collectors.slurm.workload import Workload
from exporter.core.points import Field, Measurement, Point

# Slurm's default MinJobAge. A longer look back would miss the short jobs.
_RECENT_SECONDS = 300


def _statistics(prefix: str, jobs: str) -> dict[str, Field]:
    return {
        f"{prefix}_jobs": Field(int, jobs),
        f"{prefix}_median": Field(int, f"The median wait of `{prefix}_jobs`.", "s"),
        f"{prefix}_p95": Field(int, f"The 95th percentile of the waits of `{prefix}_jobs`.", "s"),
        f"{prefix}_max": Field(int, f"The longest wait of `{prefix}_jobs`.", "s"),
    }


WAIT = Measurement(
    "slurm_wait",
    "Wait times since the jobs became eligible, which excludes holds, dependencies and begin times. "
    "The times are absent if there is no such job.",
    tags=TAGS,
    fields=_statistics("waiting", "Jobs in the backlog.")
    | _statistics("started", "Jobs that started in the last 5 minutes, or the last interval if that is longer."),
)


def _fields(prefix: str, waits: Counter[int]) -> dict[str, int]:
    """Percentiles by nearest rank: each is a wait that some job had."""
    ordered = sorted(+waits)
    ranks = list(accumulate(waits[wait] for wait in ordered))
    fields = {f"{prefix}_jobs": waits.total()}
    for name, percent in (("median", 50), ("p95", 95), ("max", 100)) if ordered else ():
        fields[f"{prefix}_{name}"] = max(ordered[bisect_left(ranks, -(-ranks[-1] * percent // 100))], 0)
    return fields


def wait_points(time: float, workload: Workload, scopes: Scopes, interval: float) -> Iterator[Point]:
    now, recent = int(time), time - max(_RECENT_SECONDS, interval)
    waits: defaultdict[tuple[Scope, str], Counter[int]] = defaultdict(Counter)
    for group, jobs, each in workload.batches:
        if group.blocker:
            continue
        if group.phase == "pending":
            kind, found = "waiting", [now - job.eligible for job in jobs if job.eligible]
        else:  # a job that was cancelled while it waited has a start time too, but no nodes
            kind = "started"
            found = [
                job.start - job.eligible
                for job in jobs
                if job.start and job.start > recent and job.eligible and job.node_list
            ]
        for scope in scopes.containing(group.partitions) if found else ():
            if kind == "started" or not scopes.closed_reason(scope, group.partitions):
                waits[scope, kind].update(found if each == 1 else {found[0]: each})
    for scope in scopes:
        fields = _fields("waiting", waits[scope, "waiting"]) | _fields("started", waits[scope, "started"])
        yield WAIT.point(time, *scope, **fields)
