"""What the scripted cluster's accounting, shares and limits say in each minute. Minute 0 starts an hour."""

import re

from exporter.core.errors import Failure
from exporter.sources.slurm.accounting.records import Limit, NodeEvent, Run, Share
from exporter.sources.slurm.accounting.source import Access, Standing
from tests.tools.grafana.replies import CHANGE, SLURM_FAILS, at

GIB = 2**30
MARKUP = '<img src="x" onerror="alert(1)"> [a](/b) $cluster'


def run(label, owner, state, minutes, *, wait=0, cpus=1, gpus=0, gib=1, used=None, name="sim", code=0, signal=0):
    """`minutes` are its start and end, and `used` its shares of the CPUs and of the memory. It was held for an hour."""
    user, account, partition = owner.split()
    start, end = (None if minute is None else at(minute) for minute in minutes)
    elapsed = end - start if start and end else 0
    eligible = (start or end) - wait
    return Run(
        id=int(re.match(r"\d+", label)[0]),
        label=label,
        name=name,
        user=user,
        account=account,
        partition=partition,
        qos="normal",
        state=state,
        submit=eligible - 3600,
        eligible=eligible,
        start=start,
        end=end,
        elapsed=elapsed,
        exit_code=code,
        signal=signal,
        time_limit=7200,
        node_list="c[1-2]" if start else None,
        cpus=cpus,
        gpus=gpus,
        memory=gib * GIB,
        cpu_time=used and used[0] * cpus * elapsed,
        memory_peak=used and int(used[1] * gib * GIB),
    )


RUNS = [
    run("101", "user1 physics batch", "completed", (0, 120), wait=60, cpus=32, gib=64, used=(0.9, 0.5)),
    run("102", "user2 biology gpu", "completed", (30, 90), wait=600, cpus=4, gpus=2, gib=16, used=(0.25, 0.25)),
    run("103_7", "user1 physics gpu", "failed", (60, 90), wait=1800, cpus=8, gpus=1, gib=32, used=(0.5, 1), code=2),
    run("104", "user2 biology batch", "timeout", (90, 150), wait=300, cpus=16, gib=8, used=(0.1, 0.75), name=MARKUP),
    run("105", "user3 climate batch", "node_fail", (120, 135), wait=7200, cpus=64, gib=128, name="1e3"),
    run("106", "user3 climate batch", "cancelled", (None, 140)),
    run("107", "user1 biology batch", "out_of_memory", (185, CHANGE), wait=20, cpus=2, gib=4, used=(1, 1), signal=9),
    run("108", "user3 climate gpu", "running", (-60, None), cpus=2, gpus=1),
]


class History:
    """The cluster's size is known from the second hour on, and PrivateData hides jobs in that hour."""

    def __init__(self, minute):
        self._minute = minute

    def access(self, _deadline):
        if self._minute() == SLURM_FAILS:
            raise Failure("slurmdbd does not answer")
        hidden = 60 < self._minute() <= 120
        return Access(at(self._minute()), private=False, jobs_hidden=hidden, counts_gpus=True, unsettled=None)

    def listed(self, start, end, _deadline, *, whole):
        return [one for one in RUNS if (one.start or one.end) < end and (one.end or end) >= start]

    def with_usage(self, runs, _deadline):
        return runs

    def suspensions(self, *_):
        return {}

    def node_events(self, *_):
        return [NodeEvent(at(60), None, 320, "cluster"), NodeEvent(at(90), at(180), 32, "down")]


def _share(account, parent, share, usage, user=None, partition=None, factor=None):
    return Share(account, parent, user, partition, 1, share, 1000 * usage, usage / 2, usage, factor, None)


def standing(minute):
    """At the change, biology overtakes physics, user2 reaches a limit, and user3 has no more jobs."""
    changed = minute >= CHANGE
    shares = [
        _share("root", None, 0, 1),
        _share("physics", "science", 0.6, 0.3 if changed else 0.8),
        _share("biology", "science", 0.4, 0.7 if changed else 0.2),
        _share("science", "root", 1, 1),
        _share("physics", None, 1, 1, "user1", factor=0.75 if changed else 0.25),
        _share("biology", None, 0.5, 0.1, "user1", "batch", 0.5),
        _share("biology", None, 0.5, 0.9, "user2", factor=0.125 if changed else 1),
    ]
    limits = [
        Limit("physics", None, None, None, "GrpTRES", "cpu", 200, 36),
        Limit("climate", None, None, None, "GrpJobs", None, 10, 0),
        Limit(None, "user2", None, "normal", "MaxTRESPU", "gres/gpu", 4, 4 if changed else 1),
        Limit(None, "user3", None, "normal", "MaxTRESPU", "gres/gpu", 4, 0 if changed else 3),
        Limit("biology", "user1", "batch", None, "MaxJobs", None, 8, 4),
    ]
    return Standing(shares, limits, private=False, hidden=False)
