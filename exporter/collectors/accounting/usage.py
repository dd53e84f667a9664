"""What runs held in each hour, by sreport's rules: suspension is taken off the CPUs, but not off the GPUs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from exporter.collectors.accounting.measurements import CURRENT, CURRENT_USAGE, HOURS, USAGE, USER_USAGE
from exporter.core.points import Point
from exporter.core.times import HOUR, hour_start
from exporter.sources.slurm.accounting.records import NodeEvent, Run
from exporter.sources.slurm.accounting.source import Access

_Owner = tuple[str | None, str, str]  # the user, the account and the partition


class Period(NamedTuple):
    """It starts on a whole hour."""

    start: int
    end: int
    runs: Sequence[Run]  # all that ran in it
    suspensions: Mapping[tuple[int, int, int], int]
    events: Sequence[NodeEvent]


def _held(period: Period, user_names: bool) -> dict[int, dict[_Owner, list[int]]]:
    """CPU seconds and GPU seconds, by hour and owner."""
    held: dict[int, dict[_Owner, list[int]]] = {
        hour: defaultdict(lambda: [0, 0]) for hour in range(period.start, period.end, HOUR)
    }
    for run in period.runs:
        start, end = max(run.start or period.end, period.start), min(run.end or period.end, period.end)
        owner = run.user if user_names else None, run.account, run.partition
        for hour in range(hour_start(start), end, HOUR) if start < end else ():
            seconds, sums = min(end, hour + HOUR) - max(start, hour), held[hour][owner]
            paused = period.suspensions.get((*run.key, hour), 0) if run.suspended else 0
            sums[0] += run.cpus * max(seconds - paused, 0)
            sums[1] += run.gpus * seconds
    return held


def _capacity(events: Iterable[NodeEvent], hour: int) -> dict[str, int]:
    seconds = {"cluster": 0, "future": 0, "down": 0}
    for event in events:
        seconds[event.kind] += event.cpus * max(min(event.end or hour + HOUR, hour + HOUR) - max(event.start, hour), 0)
    capacity = seconds["cluster"] - seconds["future"]
    return (
        {"capacity_cpu_seconds": capacity, "down_cpu_seconds": min(seconds["down"], capacity)} if capacity > 0 else {}
    )


def usage_points(period: Period, access: Access, *, user_names: bool) -> Iterator[Point]:
    def fields(cpu_seconds: int, gpu_seconds: int) -> dict[str, int | None]:
        return {"cpu_seconds": cpu_seconds, "gpu_seconds": gpu_seconds or (0 if access.counts_gpus else None)}

    hidden = bool(access.jobs_hidden)
    events = [event for event in period.events if event.start < period.end and (event.end or period.end) > period.start]
    for hour, owners in _held(period, user_names).items():
        if hour + HOUR > period.end:
            yield from (Point(CURRENT_USAGE, period.end, owner, fields(*sums)) for owner, sums in owners.items())
            yield CURRENT.point(period.end, jobs_hidden=hidden)
            continue
        totals: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])
        for owner, (cpu_seconds, gpu_seconds) in owners.items():
            if user_names:
                yield Point(USER_USAGE, hour, owner, fields(cpu_seconds, gpu_seconds))
            sums = totals[owner[1:]]
            sums[0] += cpu_seconds
            sums[1] += gpu_seconds
        yield from (Point(USAGE, hour, owner, fields(*sums)) for owner, sums in totals.items())
        total = sum(sums[0] for sums in totals.values())
        yield HOURS.point(hour, jobs_hidden=hidden, cpu_seconds=total, **_capacity(events, hour))
