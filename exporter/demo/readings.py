"""The points of each round, for one of the demo's jobs or nodes."""

from collections.abc import Iterator, Mapping

from exporter.collectors.gpu.cards import CARD
from exporter.collectors.gpu.health import CRITICAL_XIDS, XID
from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.collectors.job_usage.measurements import USAGE
from exporter.core.points import Measurement, Point
from exporter.demo import cluster, hardware, job_usage, jobs
from exporter.demo.accounting import run_of
from exporter.sources.devices.records import THERMAL_THROTTLE
from exporter.store.store import Condition, Window, passes

_MOST_ROUNDS = 1000


def _usage(job: jobs.Job, since: int, time: int) -> Iterator[Point]:
    before, now = (job_usage.reading(run_of(job), at) for at in (since, time))
    cpu_seconds = now.counters.cpu_seconds or 0
    yield USAGE.point(
        *(time, job.node, "0"),
        job_id=job.id,
        cpus=job.cpus,
        cpu_seconds=cpu_seconds,
        cpus_used=(cpu_seconds - (before.counters.cpu_seconds or 0)) / (time - since),
        memory=now.counters.memory,
        memory_peak=now.sampled_peak,
        oom_kills=0,
    )


def _cards(job: jobs.Job, since: int, time: int) -> Iterator[Point]:
    cards = hardware.cards(job.node, [job], since, time)
    for gpu in job.gpus if job.node != cluster.MIG_NODE else ():
        card = cards[gpu]
        use = {name: getattr(card, name) for name in ("utilization", "memory_used", "memory_utilization", "power_draw")}
        yield JOB.point(time, job.node, str(gpu), "head", job=str(job.id), power_limit=card.power_limit, **use)
        hot = bool((card.clock_reasons or 0) & THERMAL_THROTTLE)
        yield CARD.point(time, job.node, card.uuid, str(gpu), card.model, throttled_thermal=hot, throttled_hardware=0)
        for xid in card.xids or ():
            yield XID.point(xid.time, job.node, card.uuid, str(xid.code), events=1, critical=xid.code in CRITICAL_XIDS)


def points(measurement: Measurement, window: Window, where: Mapping[str, Condition]) -> Iterator[Point]:
    step = 60 * (int(window.end - window.start) // (60 * _MOST_ROUNDS) + 1)
    for job in jobs.between(*window):
        if passes(job.node, where["node"]):
            for time in range(job.start + step, int(min(job.end, window.end)) + 1, step):
                made = (
                    (_usage if measurement is USAGE else _cards)(job, time - step, time) if time >= window.start else ()
                )
                yield from (point for point in made if point.measurement is measurement)
