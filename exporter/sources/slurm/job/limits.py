"""Finds the limit that a pending job's reason stands for, in `scontrol show assoc_mgr`."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from exporter.sources.slurm.accounting.records import Limit
from exporter.sources.slurm.accounting.shares import OWNER, QOS, parse_limits
from exporter.sources.slurm.job.records import JobRun

_RESOURCES = {"cpu": "cpu", "mem": "mem", "memory": "mem", "gres": "gres/", "license": "license/", "bb": "bb/"}
_REASON = re.compile(
    r"(Assoc|QOS|)(Grp|Max|Min)(Jobs|SubmitJobs?|Wall(?:Duration)?|Cpu|CPU|Memory|Mem|Node|GRES|Billing|Energy|License"
    r"|BB|Unknown)(Run)?(Minutes|Mins)?(?:Per([JNUA])(?:ob|ode|ser|ccount))?(?:Limit|NotSatisfied)?"
)
_OF_ONE_JOB = re.compile(r" (M(?:ax|in)\w+P[JN])=(\S+)")
_PARENT = re.compile(r" ParentAccount=(\S+?)(?:\(\d+\))? ")


class LimitKind(NamedTuple):
    of_qos: bool
    name: str  # such as MaxTRESPU
    resource: str | None  # how the name of its TRES begins


def limit_kind(reason: str) -> LimitKind | None:
    """From a reason such as QOSMaxCpuPerUserLimit."""
    if not (found := _REASON.fullmatch(reason)):
        return None
    owner, bound, what, running, minutes, per = found.groups("")
    per = "J" if bound == "Min" else per
    resource = None
    if counted := next((word for word in ("Jobs", "SubmitJobs", "Wall") if what.startswith(word.rstrip("s"))), None):
        what = counted
    else:
        resource = "" if what == "Unknown" else _RESOURCES.get(what.lower(), what.lower())
        what = f"TRES{running}{'Mins' * bool(minutes)}"
    return LimitKind(owner != "Assoc", f"{bound}{what}{per and f'P{per}'}", resource)


def _of_one_job(lines: list[str]) -> Iterator[Limit]:
    for line in lines:
        owner, qos = OWNER.match(line), QOS.match(line)
        account, user, partition = (name or None for name in owner.groups()) if owner else (None, None, None)
        for name, values in _OF_ONE_JOB.findall(line) if user or qos else ():
            for resource, _, most in (value.rpartition("=") for value in values.split(",")):
                if most.isdecimal():
                    yield Limit(account, user, partition, qos[1] if qos else None, name, resource or None, int(most), 0)


def _accounts_above(account: str, lines: list[str]) -> list[str]:
    parents = {owner[1]: above[1] for line in lines if (owner := OWNER.match(line)) and (above := _PARENT.search(line))}
    chain = [account]
    while chain[-1] in parents:
        chain.append(parents.pop(chain[-1]))
    return chain


def _needed(job: JobRun, limit: Limit) -> float:
    """In the limit's unit: memory in MB, and time in minutes."""
    minutes = (job.run.time_limit or 0) / 60
    if not limit.resource:
        return minutes if "Wall" in limit.name else 1
    needed = job.requested.get(limit.resource, 0) / (2**20 if limit.resource == "mem" else 1)
    return needed * (minutes if "Mins" in limit.name else 1) / (max(job.run.nodes, 1) if "PN" in limit.name else 1)


def reached_limit(data: bytes, kind: LimitKind, job: JobRun, qos: Collection[str]) -> tuple[Limit, float] | None:
    """The limit of this kind that the job would pass by most, and what it needs of it. `qos` are those that apply."""
    lines, run = data.decode(errors="replace").splitlines(), job.run
    accounts = _accounts_above(run.account, lines)
    found = [
        (limit, _needed(job, limit))
        for limit in (*parse_limits(data), *_of_one_job(lines))
        if limit.name == kind.name
        and (limit.resource or "").startswith(kind.resource or "")
        and (limit.qos in qos if kind.of_qos else not limit.qos)
        and limit.user in (None, run.user)
        and limit.account in ((None, run.account) if limit.user or limit.qos else accounts)
        and limit.partition in (None, *run.partition.split(","))
    ]

    def excess(pair: tuple[Limit, float]) -> float:
        return (pair[0].used + pair[1] - pair[0].maximum) * (-1 if kind.name.startswith("Min") else 1)

    return max((pair for pair in found if excess(pair) > 0), key=excess, default=None)
