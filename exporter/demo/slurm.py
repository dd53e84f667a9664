"""What the demo cluster's scontrol, squeue and sdiag print."""

from collections.abc import Sequence

from exporter.demo import cluster, hardware, jobs
from exporter.demo.cluster import CPUS, DAY, HOUR, MEMORY_MIB, WEEK
from exporter.demo.jobs import Job
from exporter.sources.slurm.cli.squeue import COLUMNS, ROW_END
from exporter.sources.slurm.node_jobs.allocations import TIME_MARK

_HELD_TASKS = 6
# Slurm's number for each message, its calls a minute, and the microseconds that one takes.
_REQUESTS = {
    "REQUEST_JOB_INFO": (2003, 6, 900),
    "REQUEST_NODE_INFO": (2007, 3, 350),
    "REQUEST_PARTITION_INFO": (2009, 9, 60),
    "REQUEST_STATS_INFO": (2035, 1, 80),
}


def _gres(node: str, gpus: Sequence[int]) -> str:
    return f"gpu:{cluster.GPUS[node][0]}:{len(gpus)}(IDX:{','.join(map(str, sorted(gpus))) or 'N/A'})"


def _node(name: str, running: list[Job], time: float) -> str:
    own = [job for job in running if job.node == name]
    cpus, memory = sum(job.cpus for job in own), sum(job.memory_mib for job in own)
    load = sum(job.cpus * (0.99 - job.id % 4 * 0.03 if not job.gpus else 0.4 * bool(job.busy)) for job in own)
    watts = 160 + 6 * load + sum(card.power_draw or 0 for card in hardware.cards(name, own, time, time))
    gres, state = "(null)", "MIXED" if cpus else "IDLE"
    if name in cluster.GPUS:
        kind, count = cluster.GPUS[name]
        gres = f"gpu:{kind}:{count} GresUsed={_gres(name, [gpu for job in own for gpu in job.gpus])}"
    reason = ""
    if outage := cluster.outage(name, time):
        state, reason = outage.state, f" Reason={outage.reason} [{outage.user}@{cluster.monday(time) + outage.start}]"
    partitions = ",".join(partition for partition, nodes in cluster.PARTITIONS.items() if name in nodes)
    return (
        f"NodeName={name} CPUAlloc={cpus} CPUEfctv={CPUS} CPUTot={CPUS} CPULoad={load:.2f} Gres={gres} "
        f"RealMemory={MEMORY_MIB} AllocMem={memory} FreeMem={MEMORY_MIB - 6000 - memory * 2 // 3} "
        f"State={state} Partitions={partitions} CurrentWatts={watts:.0f}{reason}\n"
    )


def _row(job: Job, reason: str | None, label: str = "") -> str:
    """Of a pending job if it has a reason, else of a running one."""
    cells = {
        "JobID": job.id,
        "JobArrayID": label or job.id,
        "EligibleTime": job.eligible if reason in (None, "Resources", "Priority") else "N/A",
        "StartTime": "N/A" if reason else job.start,
        "NodeList": "" if reason else job.node,
        "State": "PENDING" if reason else "RUNNING",
        "Partition": job.partition,
        "UserName": f"user{job.user}",
        "NumCPUs": job.cpus,
        "RestartCnt": 0,
        "tres-alloc": f"cpu={job.cpus},node=1" + (f",gres/gpu={len(job.gpus)}" if job.gpus else ""),
    }
    return "".join(f"{cells.get(column, 'N/A')}|" for column in COLUMNS) + f"{job.account}\t{reason}{ROW_END}"


def reasons(pending: list[Job], time: float) -> dict[Job, str]:
    """In the order in which they will start."""
    found, first_in_line = {}, set()
    for job in sorted(pending, key=lambda job: job.start):
        if job.eligible > time:
            found[job] = "Dependency" if job.id % 3 else "QOSMaxJobsPerUserLimit"
        else:
            found[job] = "Priority" if job.partition in first_in_line else "Resources"
            first_in_line.add(job.partition)
    return found


def _pending_rows(pending: list[Job], time: float) -> list[str]:
    rows = [_row(job, reason) for job, reason in reasons(pending, time).items()]
    held = Job(0, 0, 0, 0, 3, "", "batch", 2, (), (), id=900)
    return [*rows, _row(held, "JobHeldUser", f"900_[1-{_HELD_TASKS}]")]


def _sdiag(time: float, running: int, pending: int) -> str:
    since, today = int(time // DAY * DAY), jobs.of_day(int(time // DAY))
    minutes, uptime = int(time - since) // 60, int(time) // 60
    submitted = sum(since <= job.submitted <= time for job in today)
    started = sum(since <= job.start <= time for job in today)
    ended = [job.failed for job in today if job.end <= time]
    cycle = 1500 + 40 * pending + uptime * 7 % 11 * 30
    return (
        f"Data since      midnight ({since})\nServer thread count:  3\n"
        f"Agent queue size:     {round(12 * cluster.overheating(time))}\n"
        f"Agent count:          0\nDBD Agent queue size: 0\n\n"
        f"Jobs submitted: {submitted}\nJobs started:   {started}\nJobs completed: {ended.count(False)}\n"
        f"Jobs canceled:  0\nJobs failed:    {sum(ended)}\n\n"
        f"Jobs pending:   {pending}\nJobs running:   {running}\n\n"
        f"Main schedule statistics (microseconds):\n\tLast cycle:   {cycle}\n\tMax cycle:    9100\n"
        f"\tTotal cycles: {minutes + 1}\n\tMean cycle:   2400\n\tLast queue length: {pending}\n\n"
        f"Backfilling stats\n\tTotal cycles: {2 * minutes + 1}\n\tLast cycle: {cycle * 12}\n\tMax cycle:  120000\n"
        f"\tMean cycle: 30000\n\tLast depth cycle: {min(pending - _HELD_TASKS, 50)}\n"
        f"\tLast queue length: {pending - _HELD_TASKS}\n\n"
        "Remote Procedure Call statistics by message type\n"
    ) + "".join(
        f"\t{name} ( {number}) count:{uptime * calls} ave_time:{each} total_time:{uptime * calls * each}\n"
        for name, (number, calls, each) in _REQUESTS.items()
    )


def replies(time: float) -> dict[str, bytes]:
    running, pending = jobs.running(time), jobs.pending(time)
    licenses = min(sum(job.account == "physics" for job in running) // 2, 20)
    maintenance = cluster.monday(time) + 2 * WEEK + DAY + 8 * HOUR
    nodes = [*cluster.CPU_NODES, *cluster.GPUS]
    texts = {
        "nodes": "".join(_node(name, running, time) for name in nodes),
        "partitions": "".join(f"PartitionName={name} State=UP\n" for name in cluster.PARTITIONS),
        "jobs": "".join([*(_row(job, None) for job in running), *_pending_rows(pending, time)]),
        "config": "PrivateData             = none\nSlurmUser               = slurm(64030)\n",
        "diag": _sdiag(time, len(running), len(pending) + _HELD_TASKS),
        "licenses": f"LicenseName=matlab Total=20 Used={licenses} Free={20 - licenses} Reserved=0 Remote=no\n",
        "reservations": f"ReservationName=upgrade StartTime={maintenance} EndTime={maintenance + 8 * HOUR} "
        f"NodeCnt={len(nodes)} Flags=MAINT\n",
    }
    return {query: text.encode() for query, text in texts.items()}


def job_details(time: float, commands: Sequence[str]) -> list[str]:
    """The reply to each `show job ID`."""
    details = {
        f"show job {job.id}": f"JobId={job.id} JobName=train UserId=user{job.user}(1000) GroupId=users(100) Nice=0 "
        f"Account={job.account} QOS=normal JobState=RUNNING Reason=None SubmitTime={job.submitted}{TIME_MARK} "
        f"StartTime={job.start}{TIME_MARK} EndTime={job.end}{TIME_MARK} "
        f"Partition={job.partition} AllocNode:Sid=login:1 CoreSpec=* "
        f"Nodes={job.node} CPU_IDs=0-{job.cpus - 1} Mem={job.memory_mib} "
        f"GRES={_gres(job.node, job.gpus)} MinCPUsNode=1\n"
        for job in jobs.running(time)
        if job.gpus
    }
    return [details.get(command, "") for command in commands]
