"""Tells a GPU that waits from one that works.

Utilization counts the time in which any kernel ran, so a rank that spins in a collective operation reads 100%.
"""

from collections.abc import Collection

from msgspec import Struct

from exporter.sources.devices.records import Activity, DeviceReading

# docs/waste.md says where these come from.
_SPINNING_UTILIZATION = 95
_STOPPED_UTILIZATION = 1
_RESTING_MEMORY_UTILIZATION = 5
_RESTING_POWER_SHARE = 0.3
_RESTING_ACTIVITY = {
    "sm_activity": 30,  # a kernel that spins keeps some of them busy
    "tensor_activity": 1,
    "dram_activity": 2,
    **dict.fromkeys(("pcie_tx", "pcie_rx", "nvlink_tx", "nvlink_rx"), 300e6),
}


class Wait(Struct, frozen=True, array_like=True, gc=False):
    """A stretch in which a GPU did no work. It either spun at every reading, or ran no kernel at all."""

    since: float
    until: float
    spinning: bool


def has_evidence(card: DeviceReading) -> bool:
    """Whether the reading can tell spinning from work."""
    return card.memory_utilization is not None and bool(card.power_draw and card.power_limit)


def has_resting_power(card: DeviceReading, watts: float) -> bool:
    return watts < _RESTING_POWER_SHARE * (card.power_limit or 0)


def _shows_work(activity: Activity | None) -> bool:
    return activity is not None and any(
        (getattr(activity, name) or 0) >= limit for name, limit in _RESTING_ACTIVITY.items()
    )


def spins(card: DeviceReading, utilization: float) -> bool:
    """`utilization` is the mean. The rest is judged by its peak, since one burst of work shows that the job lives."""
    return (
        utilization >= _SPINNING_UTILIZATION
        and has_evidence(card)
        and (card.peak("memory_utilization") or 0) < _RESTING_MEMORY_UTILIZATION
        and has_resting_power(card, card.peak("power_draw") or 0)
        and not card.throttled  # a card that is slowed down works at low power
        and not _shows_work(card.activity)
    )


def is_stopped(card: DeviceReading) -> bool:
    return (card.peak("utilization") or 0) < _STOPPED_UTILIZATION and not _shows_work(card.activity)


def common_wait(waits: Collection[Wait]) -> Wait | None:
    """The time in which all of a job's GPUs waited. If none of them spins, the job is idle instead."""
    since, until = max(wait.since for wait in waits), min(wait.until for wait in waits)
    return Wait(since, until, spinning=True) if since < until and any(wait.spinning for wait in waits) else None


def is_component(job: str) -> bool:
    """A component of a heterogeneous job may wait for another, which Slurm lists as a job of its own."""
    return "+" in job
