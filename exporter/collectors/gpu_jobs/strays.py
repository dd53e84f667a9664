"""Processes on cards that no job holds."""

from collections.abc import Collection, Iterable

from exporter.collectors.gpu_jobs.census import Tenants
from exporter.collectors.gpu_jobs.measurements import STRAY
from exporter.core.points import Point, Value
from exporter.sources.devices.records import DeviceReading, NodeReading


def stray_points(
    reading: NodeReading,
    free: Iterable[DeviceReading],
    tenants: Tenants,
    just_left: Collection[str],
    watched: dict[str, bool],
) -> list[Point]:
    """`watched` has the node's cards that had such processes, and whether they were reported. It is brought up to date.

    Cards and jobs are not listed at the same instant. So a card that a job has just left, or the process of a job
    that Slurm did not list, must be seen twice.
    """
    points = []
    unheld = {card.uuid for card in free}
    for card in reading.cards:
        if card.processes is None:
            continue
        reported = watched.pop(card.uuid, None)
        if card.processes and card.uuid in unheld:
            labels = {name: job.label for job in tenants.jobs for name in (str(job.id), job.sluid)}
            first = min(card.processes, key=lambda process: process.pid)
            job = tenants.owner(first)
            certain = card.uuid not in just_left and (job is None or job in labels or job in tenants.others)
            watched[card.uuid] = certain or reported is not None
            if watched[card.uuid]:
                label = labels.get(job, job) if job else ""
                fields: dict[str, Value] = {"processes": len(card.processes), "pid": first.pid, "job": label}
                fields |= {"memory_used": card.memory_used, "utilization": card.utilization}
                points.append(STRAY.point(reading.time, reading.node, card.uuid, **fields))
        elif reported:
            points.append(STRAY.point(reading.time, reading.node, card.uuid, processes=0, job=""))
    return points
