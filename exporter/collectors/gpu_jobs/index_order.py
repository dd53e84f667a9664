"""Maps Slurm's index of a GPU to its card. The index follows either the cards' own index or their minor numbers."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from exporter.sources.devices.records import DeviceReading, NodeReading
from exporter.sources.slurm.node_jobs.allocations import Allocation

IndexOrder = Mapping[int, DeviceReading]

_MAX_VOTES = 20
_MAJORITY = 4  # to one, because a job that uses a card it was not allocated votes wrongly


class GpuJob(NamedTuple):
    """A job's GPU indices on one node, and the cards on which its processes run."""

    allocation: Allocation
    run: str  # changes when the job is requeued
    indices: list[int]
    used: frozenset[str]  # UUIDs

    def cards(self, order: IndexOrder) -> frozenset[str]:
        return frozenset(order[at].uuid for at in self.indices if at in order)


def index_orders(reading: NodeReading) -> dict[str, IndexOrder]:
    """Each way to number the cards, except one whose numbers the source does not report."""
    count = len(reading.cards) + len(reading.nameless)
    nvml = {card.index: card for card in reading.cards if card.index is not None}
    minor = {card.minor: card for card in reading.cards if card.minor is not None}
    if minor and max(minor) >= count:  # as AMD's, or in a container: Slurm sorts the device files that there are
        minor = dict(enumerate(minor[number] for number in sorted(minor))) if len(minor) == count else {}
    return {name: order for name, order in (("nvml", nvml), ("minor", minor)) if order}


def candidate_orders(
    known: dict[str, IndexOrder], jobs: list[GpuJob], setting: str, votes: dict[str, str]
) -> list[IndexOrder]:
    """The orders that Slurm may follow, or none if it may follow an unknown one. Adds this round to `votes`."""
    if len(known) < 2:
        return [known[setting]] if setting in known else []
    now = {}
    for job in jobs:
        matching = [name for name, order in known.items() if job.used and job.used <= job.cards(order)]
        if len(matching) == 1:
            now[job.run] = matching[0]
    votes |= now
    for run in list(votes)[:-_MAX_VOTES]:
        del votes[run]
    chosen = setting
    if setting == "auto" and votes:
        ((leader, count),) = Counter(votes.values()).most_common(1)
        chosen = leader if count >= _MAJORITY * (len(votes) - count) else setting
    return [known[chosen]] if chosen in known and set(now.values()) <= {chosen} else list(known.values())
