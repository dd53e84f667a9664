"""Why a job waits, in plain words."""

from exporter.core.wording import duration, local_minute, number, size
from exporter.sources.slurm.accounting.records import Limit, Run
from exporter.sources.slurm.formats import reason_code
from exporter.sources.slurm.job.limits import limit_kind
from exporter.sources.slurm.job.records import Obstacles, Waiting

_NEVER = "It will not start unless that is changed."
_REASONS = {
    "None": "The scheduler has not looked at it yet.",
    "SchedDefer": "The scheduler has not looked at it yet.",
    "Priority": "Jobs with a higher priority come first.",
    "Resources": "It is next in line, and waits for enough nodes to become free.",
    "Dependency": "It waits for another job: {dependency}.",
    "DependencyNeverSatisfied": "The job that it depends on did not end as required: {dependency}. Cancel it, or run "
    "`scontrol update job={job} dependency=`.",
    "JobHeldUser": "It is held: run `scontrol release {job}`.",
    "JobHeldAdmin": "An administrator holds it, or Slurm does after a failed launch: ask your administrators.",
    "JobHoldMaxRequeue": "It is held, since it was requeued too often: ask your administrators.",
    "BeginTime": "Its earliest start, from --begin or a requeue, has not come yet.",
    "JobArrayTaskLimit": "As many tasks of its array run as the % in --array allows.",
    "ReqNodeNotAvail": "Nodes that it needs are down, drained or reserved. A shorter --time may fit before a "
    "maintenance.",
    "NodeDown": "A node that it needs is down.",
    "Reservation": "Its reservation has not begun, or is full.",
    "ReservationDeleted": f"Its reservation was deleted. {_NEVER}",
    "ReservationInvalid": f"It may not use its reservation. {_NEVER}",
    "Licenses": "It waits for a license.",
    "PartitionDown": "Its partition is down.",
    "PartitionInactive": "Its partition is inactive.",
    "PartitionTimeLimit": f"Its --time is longer than its partition allows. {_NEVER}",
    "PartitionNodeLimit": "It asks for more or fewer nodes than its partition allows, or than are in service.",
    "PartitionConfig": f"It asks for more than its partition has or allows. {_NEVER}",
    "MaxMemPerLimit": f"It asks for more memory for a CPU or a node than is allowed. {_NEVER}",
    "BadConstraints": f"No set of nodes has all that it asks for. {_NEVER}",
    "Constraints": "No node that fits its --constraint is free.",
    "InvalidAccount": f"Its account is not valid for its user. {_NEVER}",
    "InvalidQOS": f"Its QOS is not valid for its account. {_NEVER}",
    "AccountNotAllowed": f"Its account may not use this partition. {_NEVER}",
    "QOSNotAllowed": f"Its QOS may not use this partition. {_NEVER}",
    "QOSUsageThreshold": "Its fair share is below what its QOS demands.",
    "AccountingPolicy": "A limit of its account or QOS stands in its way.",
    "Cleaning": "Its previous run is still being cleaned up.",
    "Prolog": "Its nodes are being prepared.",
    "BurstBufferResources": "It waits for room in the burst buffer.",
    "BurstBufferStageIn": "Its data is being copied to the burst buffer.",
    "MaxPoweredUpNodes": "Slurm may not power up more nodes just now.",
}
_NOUNS = {"cpu": "CPU", "node": "node", "gres/gpu": "GPU", "gres/npu": "NPU", "billing": "billing unit", "mem": "MB"}


def _amount(limit: Limit, value: float) -> str:
    if "Wall" in limit.name:
        return duration(value * 60)
    if limit.resource == "mem" and "Mins" not in limit.name:
        return size(value * 2**20)
    kind, _, model = (limit.resource or "job").partition(":")
    noun = f"{model} {_NOUNS.get(kind, kind.rpartition('/')[2])}".strip()
    noun, value = (f"{noun}-hour", value / 60) if "Mins" in limit.name else (noun, value)
    return f"{number(value)} {noun}{'s' * (value != 1)}"


def _limit(limit: Limit, needed: float) -> str:
    owner = f"QOS {limit.qos}" if limit.qos else f"Account {limit.account}"
    most, asked, per = _amount(limit, limit.maximum), _amount(limit, needed), limit.name[-2:]
    if limit.name.startswith("Min"):
        return f"{owner} demands at least {most} of a job, and it asks for {asked}. {_NEVER}"
    if per in ("PJ", "PN"):
        return f"{owner} allows {most} for a {'job' if per == 'PJ' else 'node'}, and it asks for {asked}. {_NEVER}"
    whom = limit.user or (f"account {limit.account}" if limit.qos and limit.account else "its jobs")
    spent = limit.name in ("GrpTRESMins", "GrpWall")
    allows = f"{owner} allows {whom} {most} {'in all' if spent else 'at once'}"
    if needed > limit.maximum:
        return f"{allows}, and it alone asks for {asked}. {_NEVER}"
    excess = _amount(limit, limit.used + needed - limit.maximum)
    taken = f"{'Spent' if spent else 'In use'}: {_amount(limit, limit.used)}"
    return f"{allows}. {taken}. It needs {asked}, which is {excess} over the limit."


def why_it_waits(run: Run, waiting: Waiting, obstacles: Obstacles) -> list[str]:
    code = reason_code(waiting.reason)
    if obstacles.limit:
        words = _limit(obstacles.limit, obstacles.needed)
    elif kind := limit_kind(code):
        words = f"It has reached the limit {kind.name} of its {'QOS' if kind.of_qos else 'account'}."
    else:
        job = run.label.partition("_[")[0]
        words = _REASONS.get(code, "").format(job=job, dependency=waiting.dependency or "Slurm does not say which")
    found = [f'{words} Slurm calls this "{waiting.reason}".'.strip()]
    if _NEVER in words:
        return found
    found += [
        f"By priority, it is number {place} of {waiting_jobs:,} that wait for nodes in {partition}."
        for partition, place, waiting_jobs in obstacles.places
    ]
    if parts := ", ".join(f"{name} {value:,}" for name, value in obstacles.priority):
        found.append(f"Its priority is {waiting.priority:,}: {parts}.")
    if waiting.expected_start:
        found.append(f"Slurm expects it to start by {local_minute(waiting.expected_start)}, which can change.")
    return found
