"""A node with MIG instances, each of which Slurm counts as a GPU.

Slurm's index does not say which instance a job has. Its processes do, and so may the type of its GRES.
"""

from collections import Counter

from msgspec.structs import replace

from exporter.collectors.gpu_jobs.index_order import GpuJob, IndexOrder, index_orders
from exporter.sources.devices.records import Activity, DeviceReading, MigInstance, NodeReading, Summary
from exporter.sources.slurm.gres import items
from exporter.sources.slurm.snapshot import MIG_PROFILE

WHOLE = "whole"  # the kind of a card that is not in MIG mode; an instance's kind is its profile


def _as_device(card: DeviceReading, instance: MigInstance) -> DeviceReading:
    activity = instance.activity or Activity()
    utilization = activity.utilization
    # A process whose instance is not known may be on any of them.
    processes = card.processes and [
        process
        for process in card.processes
        if None in (process.gpu_instance, instance.gpu_instance) or process.gpu_instance == instance.gpu_instance
    ]
    whole_round = utilization is not None and activity.continuous
    return DeviceReading(
        instance.uuid,
        model=instance.profile,
        utilization=utilization,
        memory_used=instance.memory_used,
        memory_total=instance.memory_total,
        mig=True,
        processes=processes,
        lost=card.lost,
        summaries={"utilization": Summary(utilization or 0, utilization or 0, samples=2)} if whole_round else None,
        activity=instance.activity,
    )


def with_instances(reading: NodeReading) -> NodeReading:
    """The node as Slurm counts it: a card's instances stand in its place, if they are known."""
    if not any(card.instances for card in reading.cards):
        return reading
    devices = [[_as_device(card, one) for one in card.instances or ()] or [card] for card in reading.cards]
    return replace(reading, cards=[device for some in devices for device in some])


def _kind(name: str | None) -> str | None:
    return profile[0] if (profile := MIG_PROFILE.search(name or "")) else None


def _device_kind(device: DeviceReading) -> str | None:
    return _kind(device.model) if device.mig else WHOLE


def job_kind(job: GpuJob, node: str) -> str | None:
    """None if its GRES have no type, or several."""
    held = [gres.type for gres in items(job.allocation.gres[node]) if gres.name == "gpu" and gres.amount]
    kinds = {_kind(name) or WHOLE if name else None for name in held}
    return kinds.pop() if len(kinds) == 1 else None


def _whole_card_orders(reading: NodeReading, setting: str) -> list[IndexOrder]:
    """Each index that the whole cards may have. Slurm numbers the devices card by card, or type by type."""
    known = index_orders(reading)
    if setting == "auto" and (len(known) < 2 or len({card.model for card in reading.cards if not card.mig}) > 1):
        return []
    starts = {0}
    for count in Counter(one.profile for card in reading.cards for one in card.instances or ()).values():
        starts |= {start + count for start in starts}
    orders: list[IndexOrder] = []
    for name, order in known.items():
        if setting in ("auto", name):
            cards = [order[at] for at in sorted(order)]
            places = [card for card in cards for _ in range(len(card.instances or ()) or 1)]
            orders.append({at: card for at, card in enumerate(places) if not card.mig})
            orders += [dict(enumerate((card for card in cards if not card.mig), start)) for start in starts]
    return orders


def match_by_kind(
    reading: NodeReading, jobs: list[GpuJob], setting: str, found: dict[str, IndexOrder], *, mig_types: bool
) -> None:
    """Adds to `found` the jobs whose GRES type leaves only one choice. Slurm must count the same devices."""
    devices = with_instances(reading).cards
    if not all(map(_device_kind, devices)):
        return
    orders = _whole_card_orders(reading, setting)
    kinds = {job.run: job_kind(job, reading.node) for job in jobs}
    # A type such as a100 may name the instances too. Then only processes would show that the job works on one.
    if not mig_types and any(device.mig and device.processes is None for device in devices):
        kinds = {run: None if kind == WHOLE else kind for run, kind in kinds.items()}

    def unmatched() -> list[DeviceReading]:
        matched = {device.uuid for own in found.values() for device in own.values()}
        return [device for device in devices if device.uuid not in matched]

    for job in jobs:
        if job.run not in found and kinds[job.run] == WHOLE:
            fitting = [order for order in orders if all(at in order for at in job.indices)]
            choices = {job.cards(order) for order in fitting}
            if len(choices) == 1 and choices.pop() <= {device.uuid for device in unmatched()}:
                found[job.run] = {at: fitting[0][at] for at in job.indices}
    for kind in set(kinds.values()) - {None}:
        left = [job for job in jobs if job.run not in found and kinds[job.run] == kind]
        rest = [device for device in unmatched() if _device_kind(device) == kind]
        if len(left) == 1 and len(left[0].indices) == len(rest):
            found[left[0].run] = dict(zip(left[0].indices, rest, strict=True))
