"""Assigns a node's cards to its jobs, or gives the reason why a card cannot be attributed."""

from collections import Counter
from typing import NamedTuple

from exporter.collectors.gpu_jobs.index_order import GpuJob, IndexOrder, candidate_orders, index_orders
from exporter.collectors.gpu_jobs.job_source import NodeJobs
from exporter.collectors.gpu_jobs.mig import WHOLE, job_kind, match_by_kind, with_instances
from exporter.sources.devices.records import DeviceReading, NodeReading
from exporter.sources.slurm.node_jobs.allocations import Allocation, node_allocation


class Reason(NamedTuple):
    state: str
    text: str


UNREAD = Reason("unknown", "the node was not read")
NO_CARD = Reason("unknown", "its card was not read")
TOO_EARLY = Reason("unknown", "the reading is from before the job began")
SUSPENDED = Reason("unknown", "the job is suspended, so it cannot use the GPU")
UNKNOWN_JOB = Reason("unknown", "Slurm has not said which job holds it")
MIG = Reason("unknown", "the node has MIG instances, whose utilization cannot be read")
PARTITION = Reason("unknown", "it is a partition of a card, whose own utilization cannot be read")
BESIDE_MIG = Reason("ambiguous", "the node has MIG instances, and the job's processes do not show which GPU it has")
NO_INDEX = Reason("ambiguous", "Slurm gives no index: name the device files in gres.conf")
COUNT_MISMATCH = Reason("ambiguous", "Slurm and the driver count different GPUs on the node")
NO_MINORS = Reason("ambiguous", 'the source gives no minor numbers: set slurm_index = "nvml" if Slurm follows NVML')
TWO_ORDERS = Reason("ambiguous", "the card's index and its minor number differ: set slurm_index")
MODELS = Reason("ambiguous", "Slurm may number the node's several GPU models by type: set slurm_index if it does not")
OTHER_CARDS = Reason("ambiguous", "the job's processes are on other cards")
SHARDS = Reason("shared", "it is shared out as shards or through MPS")
SEVERAL_JOBS = Reason("shared", "several jobs were given it")
FOREIGN_PROCESS = Reason("shared", "another job has a process on it")


class Assignment(NamedTuple):
    """An allocated GPU. It has either a job and a card, or the reason why it cannot be attributed."""

    idx: int | None
    job: Allocation | None
    card: DeviceReading | None = None
    reason: Reason | None = None


def assign(
    reading: NodeReading, node_jobs: NodeJobs, setting: str, votes: dict[str, str]
) -> tuple[list[Assignment], list[DeviceReading]]:
    """Return the allocated GPUs and the cards that are certainly free. Updates the node's index order `votes`."""
    parts = [(job, node_allocation(job.gres[reading.node])) for job in node_jobs.jobs if reading.node in job.gres]
    partial = node_jobs.shared.union(*(part.partial or () for _, part in parts))
    devices = with_instances(reading)
    by_card = _jobs_by_card(devices, node_jobs)
    assignments = [Assignment(at, None, reason=SHARDS) for at in sorted(partial)]
    jobs: list[GpuJob] = []
    for allocation, part in parts:
        indices = range(part.amount) if part.whole is None and part.amount == node_jobs.total else part.whole
        if indices is None:
            assignments += [Assignment(None, allocation, reason=NO_INDEX)] * part.amount
        elif indices:
            used = frozenset(uuid for uuid, ids in by_card.items() if str(allocation.id) in ids)
            jobs.append(GpuJob(allocation, f"{allocation.id} {allocation.start}", sorted(indices), used))
    allocated = Counter(at for job in jobs for at in job.indices)
    several = [at for at, count in allocated.items() if count > 1 and at not in partial]
    unlisted = sorted((node_jobs.held or frozenset()) - partial - {*allocated})
    assignments += [Assignment(at, None, reason=SEVERAL_JOBS) for at in several]
    assignments += [Assignment(at, None, reason=UNKNOWN_JOB) for at in unlisted]
    taken = {assignment.idx for assignment in assignments} | {*allocated}

    unmappable = _unmappable_reason(reading, node_jobs.total, max((at for at in taken if at is not None), default=0))
    mixed = setting == "auto" and len({card.model for card in reading.cards if card.model}) > 1
    mig = any(card.mig for card in reading.cards)
    known = {} if unmappable or mixed or mig else index_orders(reading)
    candidates = candidate_orders(known, jobs, setting, votes)
    found = _match_cards(devices.cards, jobs, candidates, by_card)
    if not unmappable and not reading.nameless:
        if mig:
            match_by_kind(reading, jobs, setting, found, mig_types=node_jobs.mig_types)
        _match_last_job(devices.cards, jobs, found)
    unresolved = unmappable or (MODELS if mixed else TWO_ORDERS if len(known) == 2 else NO_MINORS)
    for job in jobs:
        allocation, own = job.allocation, found.get(job.run)
        misplaced = own and job.used and job.used.isdisjoint(card.uuid for card in own.values())
        unmatched = _mig_reason(devices, job, unmappable) if mig else unresolved
        for at in job.indices:
            if allocated[at] > 1 or at in partial:
                continue
            if own is None or misplaced:
                assignments.append(Assignment(at, allocation, reason=OTHER_CARDS if misplaced else unmatched))
            elif allocation.id in node_jobs.suspended:
                assignments.append(Assignment(at, allocation, reason=SUSPENDED))
            elif reading.time < allocation.start:
                assignments.append(Assignment(at, allocation, reason=TOO_EARLY))
            elif (card := own.get(at)) is None:
                assignments.append(Assignment(at, allocation, reason=NO_CARD))
            elif card.mig and card.utilization is None:
                assignments.append(Assignment(at, allocation, reason=MIG))
            elif card.partitioned:
                assignments.append(Assignment(at, allocation, reason=PARTITION))
            elif by_card[card.uuid] - {str(allocation.id)}:
                assignments.append(Assignment(at, allocation, reason=FOREIGN_PROCESS))
            else:
                assignments.append(Assignment(at, allocation, card))

    all_known = node_jobs.held is not None and None not in taken and all(part.partial is not None for _, part in parts)
    if not all_known or _is_uncounted(reading, node_jobs) or (taken and not candidates):
        return assignments, []
    occupied = {card.uuid for order in [*candidates, *found.values()] for at, card in order.items() if at in taken}
    return assignments, [card for card in reading.cards if card.uuid not in occupied]


def _is_uncounted(reading: NodeReading, node_jobs: NodeJobs) -> bool:
    """Slurm has its NPUs under a name that we were not told, so jobs may hold them unseen."""
    return reading.vendor == "ascend" and not node_jobs.total and not any(job.gres for job in node_jobs.jobs)


def _jobs_by_card(reading: NodeReading, node_jobs: NodeJobs) -> dict[str, set[str]]:
    """The jobs with a process on each card. A process outside all jobs, as under Docker, counts as the card's job."""
    ids = {job.sluid: str(job.id) for job in node_jobs.jobs if job.sluid}
    # Only scontrol's replies include SLUIDs. Without them, a process's SLUID identifies no job.
    return {
        card.uuid: {
            ids.get(name, name)
            for process in card.processes or ()
            if (name := node_jobs.owner(process)) and (ids or name.isdigit())
        }
        for card in reading.cards
    }


def _unmappable_reason(reading: NodeReading, total: int | None, highest: int) -> Reason | None:
    """Why Slurm's indices may follow none of the known orders on this node."""
    count = sum(len(card.instances or [card]) for card in reading.cards) + len(reading.nameless)
    if reading.fault:
        return UNREAD
    if any(card.mig and not card.instances for card in reading.cards):
        return MIG
    return COUNT_MISMATCH if highest >= count or total not in (None, count) else None


def _mig_reason(devices: NodeReading, job: GpuJob, unmappable: Reason | None) -> Reason:
    """For a job that is not matched. Without the instances' utilization, a match would not help a job that has one."""
    readable = any(card.mig and card.utilization is not None for card in devices.cards)
    return (unmappable or BESIDE_MIG) if readable or job_kind(job, devices.node) == WHOLE else MIG


def _match_cards(
    cards: list[DeviceReading], jobs: list[GpuJob], orders: list[IndexOrder], by_card: dict[str, set[str]]
) -> dict[str, IndexOrder]:
    """The cards of each job whose cards are certain. Their order within one job does not matter."""
    found: dict[str, IndexOrder] = {}
    for job in jobs:
        if len({job.cards(order) for order in orders}) == 1:
            found[job.run] = {at: orders[0][at] for at in job.indices if at in orders[0]}
    for job in jobs:
        matched = {card.uuid for own in found.values() for card in own.values()}
        alone = [card for card in cards if card.uuid in job.used - matched and len(by_card[card.uuid]) == 1]
        if job.run not in found and len(alone) == len(job.used) == len(job.indices):
            found[job.run] = dict(zip(job.indices, alone, strict=True))
    return found


def _match_last_job(cards: list[DeviceReading], jobs: list[GpuJob], found: dict[str, IndexOrder]) -> None:
    """Adds to `found` a job that holds all the cards that the others leave."""
    left = [job for job in jobs if job.run not in found]
    matched = {card.uuid for own in found.values() for card in own.values()}
    rest = [card for card in cards if card.uuid not in matched]
    if len(left) == 1 and len(left[0].indices) == len(rest):
        found[left[0].run] = dict(zip(left[0].indices, rest, strict=True))
