"""What the demo cluster's slurmdbd, sshare and limits say."""

import time
from collections import Counter
from collections.abc import Callable, Sequence

from exporter.core.deadline import Deadline
from exporter.demo import cluster, jobs
from exporter.demo.cluster import DAY, HOUR, WEEK
from exporter.demo.jobs import Job
from exporter.sources.slurm.accounting.records import Limit, Listing, NodeEvent, Run, Share
from exporter.sources.slurm.accounting.source import Access, Standing

_SHARES = {"physics": 40, "biology": 25, "climate": 20, "vision": 15}
_CPU_LIMITS = {"physics": 1200, "biology": 800, "climate": 800, "vision": 600}
_GPUS_PER_USER = 16
_FATES = {0: "failed", 1: "failed", 2: "cancelled", 3: "timeout", 4: "out_of_memory"}  # of 40 jobs


def gpu_watts(job: Job, gpu: int) -> float:
    return (700 if cluster.GPUS[job.node][0] == "h100" else 400) * (
        0.2 if job.hung else 0.85 if gpu in job.busy else 0.11
    )


def run_of(job: Job) -> Run:
    seconds, memory = job.end - job.start, job.memory_mib * 2**20
    state = "node_fail" if job.failed else _FATES.get(job.id * 7 % 40, "completed")
    state = "timeout" if job.hung or (job.gpus and not job.busy) else state  # nobody ends it
    load = 0.99 - job.id % 4 * 0.03 - job.user % 3 * 0.15 if not job.gpus else 0.4 if job.busy else 0.002
    watts = job.cpus * (2.5 + 6 * load) + sum(gpu_watts(job, gpu) for gpu in job.gpus)
    return Run(
        id=job.id,
        label=str(job.id),
        name="simulate" if not job.gpus else "train" if job.busy else "notebook",
        user=f"user{job.user}",
        account=job.account,
        partition=job.partition,
        qos="normal",
        state=state,
        submit=job.submitted,
        eligible=job.eligible,
        start=job.start,
        end=job.end,
        elapsed=seconds,
        time_limit=seconds if state == "timeout" else (seconds // (4 * HOUR) + 1) * 4 * HOUR,
        exit_code=int(state == "failed"),
        signal=0,
        node_list=job.node,
        nodes=1,
        cpus=job.cpus,
        memory=memory,
        gpus=len(job.gpus),
        gpu_type=cluster.GPUS[job.node][0] if job.gpus else None,
        billing=job.cpus,
        energy=round(watts * seconds),
        cpu_time=None if job.failed else round(load * job.cpus * seconds, 3),
        memory_peak=None
        if job.failed
        else memory
        if state == "out_of_memory"
        else memory * (10 + job.user * 7 + job.id % 25) // 100,
    )


class DemoHistory:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock

    def access(self, deadline: Deadline) -> Access:
        return Access(self._clock(), private=False, jobs_hidden=False, counts_gpus=True, unsettled=None)

    def ended(self, start: int, end: int, deadline: Deadline) -> Listing:
        runs = [run_of(job) for job in jobs.between(start, end) if job.end < end]
        return Listing(len(runs), lambda: runs)

    def listed(self, start: int, end: int, deadline: Deadline, *, whole: bool) -> list[Run]:
        return [run_of(job) for job in jobs.between(start, end)]

    def spanning(self, moment: int, deadline: Deadline) -> list[Run]:
        return [run_of(job) for job in jobs.between(moment, moment)]

    def with_usage(self, runs: Sequence[Run], deadline: Deadline) -> list[Run]:
        return list(runs)

    def suspensions(
        self, runs: Sequence[Run], start: int, end: int, deadline: Deadline
    ) -> dict[tuple[int, int, int], int]:
        return {}

    def node_events(self, start: int, end: int, deadline: Deadline) -> list[NodeEvent]:
        return [
            NodeEvent(1, None, cluster.CPUS * (len(cluster.CPU_NODES) + len(cluster.GPUS)), "cluster"),
            *(
                NodeEvent(monday + outage.start, monday + outage.end, cluster.CPUS, "down")
                for monday in range(cluster.monday(start), end, WEEK)
                for outage in cluster.OUTAGES.values()
            ),
        ]


class DemoFairShare:
    """As Fair Tree ranks them, from the last day's usage."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock

    def read(self, deadline: Deadline) -> Standing:
        now, used, held = self._clock(), Counter[str](), Counter[str]()
        for job in jobs.between(now - DAY, now):
            seconds = job.cpus * int(min(job.end, now) - max(job.start, now - DAY))
            used.update({job.account: seconds, f"user{job.user}": seconds, "root": seconds})
            if job.end > now:
                held.update({job.account: job.cpus, f"user{job.user}": len(job.gpus)})

        def share(account: str, user: str | None, shares: int, of: int) -> Share:
            own, above = used[user or account], used[account if user else "root"]
            part = own / above if above else 0
            level = shares / of / part if part else None
            return Share(
                account,
                None if user else "root",
                user,
                None,
                shares,
                shares / of,
                own,
                own / used["root"],
                part,
                None,
                level,
            )

        accounts = {name: share(name, None, shares, 100) for name, shares in _SHARES.items()}
        users = [share(jobs.ACCOUNTS[user % len(_SHARES)], f"user{user}", 1, 2) for user in jobs.USERS]
        users.sort(key=lambda one: (accounts[one.account].level_fair_share or 1e9, one.level_fair_share or 1e9))
        users = [one._replace(fair_share=rank / len(users)) for rank, one in enumerate(users, 1)]
        limits = [
            Limit(name, None, None, None, "GrpTRES", "cpu", max(most, held[name]), held[name])
            for name, most in _CPU_LIMITS.items()
        ]
        limits += [
            Limit(None, name, None, "normal", "MaxTRESPU", "gres/gpu", max(_GPUS_PER_USER, held[name]), held[name])
            for name in (str(one.user) for one in users)
        ]
        return Standing([*accounts.values(), *users], limits, private=False, hidden=False)
