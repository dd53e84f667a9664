"""Seats a node's jobs on its cards, or says why that cannot be done."""

from collections import Counter
from typing import NamedTuple

from exporter.collectors.gpu_jobs.census import Tenants
from exporter.collectors.gpu_jobs.orders import Claim, Order, orders, possible
from exporter.sources.devices.records import DeviceReading, NodeReading
from exporter.sources.slurm.node_jobs.allocations import Allocation, share


class Doubt(NamedTuple):
    state: str
    reason: str


UNREAD = Doubt("unknown", "the node was not read")
NO_CARD = Doubt("unknown", "its card was not read")
TOO_EARLY = Doubt("unknown", "the reading is from before the job began")
SUSPENDED = Doubt("unknown", "the job is suspended, so it cannot use the GPU")
NAMELESS = Doubt("unknown", "Slurm has not said which job holds it")
MIG = Doubt("unknown", "the node has MIG instances, whose utilization cannot be read")
NO_INDEX = Doubt("ambiguous", "Slurm gives no index: name the device files in gres.conf")
MISCOUNT = Doubt("ambiguous", "Slurm and the driver count different GPUs on the node")
NO_MINORS = Doubt("ambiguous", 'the source gives no minor numbers: set slurm_index = "nvml" if Slurm follows NVML')
TWO_ORDERS = Doubt("ambiguous", "NVML's index and the minor number differ: set slurm_index")
MIXED = Doubt("ambiguous", "Slurm may number the node's several GPU models by type: set slurm_index if it does not")
ASTRAY = Doubt("ambiguous", "the job's processes are on other cards")
SHARDS = Doubt("shared", "it is shared out as shards or through MPS")
SEVERAL = Doubt("shared", "several jobs were given it")
INTRUDER = Doubt("shared", "another job has a process on it")


class Seat(NamedTuple):
    """An allocated GPU. It has either a job and a card, or a doubt."""

    idx: int | None
    job: Allocation | None
    card: DeviceReading | None = None
    doubt: Doubt | None = None


def place(
    reading: NodeReading, tenants: Tenants, setting: str, votes: dict[str, str]
) -> tuple[list[Seat], list[DeviceReading]]:
    """The allocated GPUs, and the cards that are certainly free.

    `votes` is this node's evidence on Slurm's order so far, and is added to.
    """
    shares = [(job, share(job.gres[reading.node])) for job in tenants.jobs if reading.node in job.gres]
    partial = tenants.shared.union(*(part.partial or () for _, part in shares))
    users = _users(reading, tenants)
    seats = [Seat(at, None, doubt=SHARDS) for at in sorted(partial)]
    claims: list[Claim] = []
    for job, part in shares:
        indices = range(part.amount) if part.whole is None and part.amount == tenants.total else part.whole
        if indices is None:
            seats += [Seat(None, job, doubt=NO_INDEX)] * part.amount
        elif indices:
            used = frozenset(uuid for uuid, jobs in users.items() if str(job.id) in jobs)
            claims.append(Claim(job, f"{job.id} {job.start}", sorted(indices), used))
    claimed = Counter(at for claim in claims for at in claim.indices)
    seats += [Seat(at, None, doubt=SEVERAL) for at, count in claimed.items() if count > 1 and at not in partial]
    seats += [Seat(at, None, doubt=NAMELESS) for at in sorted((tenants.held or frozenset()) - partial - {*claimed})]
    taken = {seat.idx for seat in seats} | {*claimed}

    obstacle = _obstacle(reading, tenants.total, max((at for at in taken if at is not None), default=0))
    mixed = setting == "auto" and len({card.model for card in reading.cards if card.model}) > 1
    known = {} if obstacle or mixed else orders(reading)
    candidates = possible(known, claims, setting, votes)
    found = _cards(reading, claims, candidates, users, complete=not obstacle)
    unsettled = obstacle or (MIXED if mixed else TWO_ORDERS if len(known) == 2 else NO_MINORS)
    for claim in claims:
        job, own = claim.job, found.get(claim.run)
        astray = own and claim.used and claim.used.isdisjoint(card.uuid for card in own.values())
        for at in claim.indices:
            if claimed[at] > 1 or at in partial:
                continue
            if own is None or astray:
                seats.append(Seat(at, job, doubt=ASTRAY if astray else unsettled))
            elif job.id in tenants.suspended:
                seats.append(Seat(at, job, doubt=SUSPENDED))
            elif reading.time < job.start:
                seats.append(Seat(at, job, doubt=TOO_EARLY))
            elif (card := own.get(at)) is None:
                seats.append(Seat(at, job, doubt=NO_CARD))
            elif users[card.uuid] - {str(job.id)}:
                seats.append(Seat(at, job, doubt=INTRUDER))
            else:
                seats.append(Seat(at, job, card))

    all_known = tenants.held is not None and None not in taken and all(part.partial is not None for _, part in shares)
    if not all_known or (taken and not candidates):
        return seats, []
    occupied = {card.uuid for order in [*candidates, *found.values()] for at, card in order.items() if at in taken}
    return seats, [card for card in reading.cards if card.uuid not in occupied]


def _users(reading: NodeReading, tenants: Tenants) -> dict[str, set[str]]:
    """By card, the jobs that have a process on it. One outside all jobs, as under Docker, is taken for the holder's."""
    ids = {job.sluid: str(job.id) for job in tenants.jobs if job.sluid}
    # Only scontrol's answers hold SLUIDs. Without them, a process that has one tells nothing.
    return {
        card.uuid: {
            ids.get(name, name)
            for process in card.processes or ()
            if (name := tenants.owner(process)) and (ids or name.isdigit())
        }
        for card in reading.cards
    }


def _obstacle(reading: NodeReading, total: int | None, highest: int) -> Doubt | None:
    """What shifts Slurm's indices away from any order that we know."""
    count = len(reading.cards) + len(reading.nameless)
    if reading.fault:
        return UNREAD
    if any(card.mig for card in reading.cards):
        return MIG
    return MISCOUNT if highest >= count or total not in (None, count) else None


def _cards(
    reading: NodeReading, claims: list[Claim], candidates: list[Order], users: dict[str, set[str]], *, complete: bool
) -> dict[str, Order]:
    """The cards of each job for which they are certain. Which is which among a job's own does not matter."""
    found: dict[str, Order] = {}
    for claim in claims:
        if len({claim.cards(order) for order in candidates}) == 1:
            found[claim.run] = {at: candidates[0][at] for at in claim.indices if at in candidates[0]}
    for claim in claims:
        seated = {card.uuid for own in found.values() for card in own.values()}
        alone = [c for c in reading.cards if c.uuid in claim.used - seated and len(users[c.uuid]) == 1 and not c.mig]
        if claim.run not in found and len(alone) == len(claim.used) == len(claim.indices):
            found[claim.run] = dict(zip(claim.indices, alone, strict=True))
    left = [claim for claim in claims if claim.run not in found]
    seated = {card.uuid for own in found.values() for card in own.values()}
    rest = [card for card in reading.cards if card.uuid not in seated]
    if complete and not reading.nameless and len(left) == 1 and len(left[0].indices) == len(rest):
        found[left[0].run] = dict(zip(left[0].indices, rest, strict=True))
    return found
