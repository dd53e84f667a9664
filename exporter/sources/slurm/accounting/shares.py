"""Reads sshare, and the limits in `scontrol show assoc_mgr`."""

import re
from collections.abc import Iterator
from math import isfinite

from exporter.sources.slurm.accounting.records import Limit, Share
from exporter.sources.slurm.clients import user_name

SSHARE = (
    "sshare",
    "-anP",
    "-o",
    "Account,User,Partition,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS",
)
ASSOC_MGR = ("scontrol", "-o", "show", "assoc_mgr", "flags=assoc,qos")

OWNER = re.compile(r"ClusterName=\S* Account=(.*?) UserName=(\S*?)(?:\(\d+\))? Partition=(\S*) ")
QOS = re.compile(r"QOS=(.*?)\(\d+\) ")
_MEMBER = re.compile(r" ([^{}=]+?)(?:\(\d+\))?=\{(.*?)\}")
# Limits on single jobs have no use in brackets, and one that is not set is N.
_LIMIT = re.compile(r"(?:^| )((?:Grp|Max)\w+)=(\S*\d\(\S*)")
_USE = re.compile(r"(?:^|,)(?:([^,=]+)=)?(\d{1,18})\((\d{1,18}(?:\.\d+)?)\)")


def _number(text: str) -> float | None:
    try:
        return number if isfinite(number := float(text)) else None
    except ValueError:
        return None


def parse_shares(data: bytes) -> list[Share]:
    shares, path = [], list[str]()
    for line in data.decode(errors="replace").splitlines():
        if line.count("|") != 9:
            continue
        indented, user, partition, raw, *numbers = line.split("|")
        account = indented.lstrip(" ")
        if not user:
            path[len(indented) - len(account) :] = [account]
        parent = path[-2] if not user and len(path) > 1 else None
        own = int(raw) if raw.isdecimal() else None
        shares.append(Share(account, parent, user or None, partition or None, own, *map(_number, numbers)))
    return shares


def _limits(text: str, account: str = "", user: str = "", partition: str = "", qos: str = "") -> Iterator[Limit]:
    owner = account or None, user or None, partition or None, qos or None
    for name, values in _LIMIT.findall(text):
        for resource, maximum, used in _USE.findall(values):
            yield Limit(*owner, name, resource or None, float(maximum), float(used))


def parse_limits(data: bytes) -> Iterator[Limit]:
    for line in data.decode(errors="replace").splitlines():
        if owner := OWNER.match(line):
            limits = _limits(line.partition(" Comment=")[0], *owner.groups())
            # An account's Max limit applies to each of its users, and not to their total.
            yield from (limit for limit in limits if limit.user or limit.name.startswith("Grp"))
        elif qos := QOS.match(line):
            rest, _, users = line.partition(" User Limits=")
            own, _, accounts = rest.partition(" Account Limits=")
            yield from _limits(own, qos=qos[1])
            for account, text in _MEMBER.findall(accounts):
                yield from _limits(text, account=account, qos=qos[1])
            for user, text in _MEMBER.findall(users):  # 22.05 gives only their numbers
                yield from _limits(text, user=user_name(int(user)) if user.isdecimal() else user, qos=qos[1])
