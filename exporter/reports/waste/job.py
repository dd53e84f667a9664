"""One job's use of each of its GPUs, by the rules of `waste`."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from exporter.core.deadline import Deadline
from exporter.reports.waste.periods import UsagePeriod
from exporter.reports.waste.query import read_job_usage
from exporter.reports.waste.stalls import Gpu, Stalls
from exporter.reports.waste.sums import UsageSums
from exporter.store.store import Store, Window


class GpuFigures(NamedTuple):
    """None is not known."""

    seen_seconds: float
    idle_seconds: float | None
    instant_idle_seconds: float | None
    stalled_seconds: float | None
    mean_utilization: float | None  # %
    memory_peak: int | None  # bytes
    memory_total: int | None
    energy: float | None  # J
    energy_estimated: float | None
    uuid: str | None


def job_gpus(
    store: Store, job: str, nodes: Collection[str], window: Window, deadline: Deadline
) -> dict[tuple[str, int], GpuFigures]:
    """By node and Slurm's index, in that order. `job` is a label such as `7` or `7_3`.

    The job's runs in the window are added up. A stall is found only if `nodes` has all the job's nodes.
    """
    stalls = Stalls(window)
    periods: dict[Gpu, list[UsagePeriod]] = {}
    for usage in read_job_usage(store, job, nodes, window, deadline):
        periods |= {gpu: some for gpu, some in usage.periods if some}
        for gpu, waits in usage.waits:
            stalls.add(gpu, waits)
    sizes: defaultdict[int, int] = defaultdict(int)  # by the run's start
    for period in (period for some in periods.values() for period in some):
        sizes[period.job_start] = max(sizes[period.job_start], period.job_gpus)
    stalled: Counter[Gpu] = Counter()
    for start, gpus in sizes.items():
        stalled.update(stalls.seconds(job, start, gpus))
    figures = {(node, int(idx)): _figures(some, stalled[node, idx]) for (node, idx), some in periods.items()}
    return dict(sorted(figures.items()))


def _figures(periods: list[UsagePeriod], stalled: float) -> GpuFigures:
    sums = UsageSums()
    for period in periods:
        sums.add_period(period)
    if stalled:
        sums.include_stall(stalled)
    return GpuFigures(
        sums.seen,
        sums.idle if sums.seen else None,
        sums.instant_idle if sums.seen else None,
        sums.stalled if sums.seen else None,
        sums.utilization_seconds / sums.utilization_seen if sums.utilization_seen else None,
        sums.memory_peak,
        next((period.memory_total for period in reversed(periods) if period.memory_total), None),
        sums.energy,
        None if sums.energy is None else sums.estimated,
        next((period.uuid for period in reversed(periods) if period.uuid), None),
    )
