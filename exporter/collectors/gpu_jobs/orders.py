"""From Slurm's index of a GPU to its card. The index follows either NVML's order or the devices' minor numbers."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from exporter.sources.devices.records import DeviceReading, NodeReading
from exporter.sources.slurm.node_jobs.allocations import Allocation

Order = Mapping[int, DeviceReading]

_MAX_VOTES = 20
_MAJORITY = 4  # a job that strays onto another card votes wrongly


class Claim(NamedTuple):
    """What one job was given on a node, and where it is seen."""

    job: Allocation
    run: str
    indices: list[int]
    used: frozenset[str]  # the cards that have its processes

    def cards(self, order: Order) -> frozenset[str]:
        return frozenset(order[at].uuid for at in self.indices if at in order)


def orders(reading: NodeReading) -> dict[str, Order]:
    """Each way to count the cards. One whose numbers the source does not give is left out."""
    count = len(reading.cards) + len(reading.nameless)
    nvml = {card.index: card for card in reading.cards if card.index is not None}
    minor = {card.minor: card for card in reading.cards if card.minor is not None}
    if minor and max(minor) >= count:  # as in a container: Slurm sorts the device files that there are
        minor = dict(enumerate(minor[number] for number in sorted(minor))) if len(minor) == count else {}
    return {name: order for name, order in (("nvml", nvml), ("minor", minor)) if order}


def possible(known: dict[str, Order], claims: list[Claim], setting: str, votes: dict[str, str]) -> list[Order]:
    """The orders that Slurm may follow, or none if it may follow an unknown one. Adds this round's `votes`."""
    if len(known) < 2:
        return [known[setting]] if setting in known else []
    now = {}
    for claim in claims:
        fitting = [name for name, order in known.items() if claim.used and claim.used <= claim.cards(order)]
        if len(fitting) == 1:
            now[claim.run] = fitting[0]
    votes |= now
    for run in list(votes)[:-_MAX_VOTES]:
        del votes[run]
    chosen = setting
    if setting == "auto" and votes:
        ((leader, count),) = Counter(votes.values()).most_common(1)
        chosen = leader if count >= _MAJORITY * (len(votes) - count) else setting
    return [known[chosen]] if chosen in known and set(now.values()) <= {chosen} else list(known.values())
