"""Processes on cards that no job holds."""

from collections.abc import Collection, Iterable

from exporter.collectors.gpu_jobs.job_source import NodeJobs
from exporter.collectors.gpu_jobs.measurements import STRAY
from exporter.core.points import Point, Value
from exporter.sources.devices.records import DeviceReading, NodeReading


def unallocated_points(
    reading: NodeReading,
    free: Iterable[DeviceReading],
    node_jobs: NodeJobs,
    just_released: Collection[str],
    tracked: dict[str, bool],
) -> list[Point]:
    """Updates `tracked`: the node's free cards that had processes, and whether each was reported.

    Cards and jobs are not listed at the same instant. So a card that a job has just released, or a process of a job
    that Slurm did not list, is reported only when it is seen a second time.
    """
    points = []
    free_uuids = {card.uuid for card in free}
    for card in reading.cards:
        if card.processes is None:
            continue
        reported = tracked.pop(card.uuid, None)
        if card.processes and card.uuid in free_uuids:
            labels = {name: job.label for job in node_jobs.jobs for name in (str(job.id), job.sluid)}
            first = min(card.processes, key=lambda process: process.pid)
            job = node_jobs.owner(first)
            certain = card.uuid not in just_released and (job is None or job in labels or job in node_jobs.others)
            tracked[card.uuid] = certain or reported is not None
            if tracked[card.uuid]:
                label = labels.get(job, job) if job else ""
                fields: dict[str, Value] = {"processes": len(card.processes), "pid": first.pid, "job": label}
                fields |= {"card_index": card.index, "memory_used": card.memory_used, "utilization": card.utilization}
                points.append(STRAY.point(reading.time, reading.node, card.uuid, **fields))
        elif reported:
            points.append(STRAY.point(reading.time, reading.node, card.uuid, processes=0, job=""))
    return points
