"""What the demo cluster's scontrol, squeue and sdiag print."""

from collections.abc import Sequence

from exporter.demo import cluster
from exporter.demo.cluster import CPUS, Job
from exporter.sources.slurm.cli.squeue import COLUMNS, ROW_END
from exporter.sources.slurm.node_jobs.allocations import TIME_MARK

_MIB_PER_CPU = 4000
_DAY = 86400


def _indices(gpus: Sequence[int]) -> str:
    return f"gpu:h100:{len(gpus)}(IDX:{','.join(map(str, sorted(gpus))) or 'N/A'})"


def _node(name: str, jobs: list[Job], time: float) -> str:
    cpus = sum(job.cpus for job in jobs)
    state, reason, user = cluster.OUT_OF_SERVICE.get(name) or ("MIXED" if cpus else "IDLE", "", "")
    gres = "Gres=(null)"
    if name in cluster.GPU_NODES:
        gres = f"Gres=gpu:h100:{cluster.GPUS_PER_NODE} GresUsed={_indices([gpu for job in jobs for gpu in job.gpus])}"
    partitions = ",".join(partition for partition, nodes in cluster.PARTITIONS.items() if name in nodes)
    return (
        f"NodeName={name} CPUAlloc={cpus} CPUEfctv={CPUS} CPUTot={CPUS} CPULoad={cpus * 0.94:.2f} {gres} "
        f"RealMemory={CPUS * _MIB_PER_CPU} AllocMem={cpus * _MIB_PER_CPU} FreeMem={250_000 - cpus * 2500} "
        f"State={state} Partitions={partitions} CurrentWatts={180 + cpus * 6}"
        + (f" Reason={reason} [{user}@{int(time // _DAY - 1) * _DAY + 8000 * len(user)}]" if reason else "")
    )


def _row(job: Job, reason: str | None, label: str = "") -> str:
    """Of a pending job if it has a reason, else of a running one."""
    cells = {
        "JobID": job.id,
        "JobArrayID": label or job.id,
        "EligibleTime": "N/A" if reason == "JobHeldUser" else job.submitted,
        "StartTime": "N/A" if reason else job.start,
        "NodeList": "" if reason else job.node,
        "State": "PENDING" if reason else "RUNNING",
        "Partition": job.partition,
        "UserName": job.user,
        "NumCPUs": job.cpus,
        "RestartCnt": 0,
        "tres-alloc": f"cpu={job.cpus},node=1" + (f",gres/gpu={len(job.gpus)}" if job.gpus else ""),
    }
    return "".join(f"{cells.get(column, 'N/A')}|" for column in COLUMNS) + f"{job.account}\t{reason}{ROW_END}"


def _sdiag(time: float, running: int, pending: int) -> str:
    since = int(time // _DAY * _DAY)
    minutes = int(time - since) // 60
    cycle = 1500 + 40 * pending + int(time) % 17 * 30
    return (
        f"Data since      midnight ({since})\nServer thread count:  3\nAgent queue size:     0\n"
        f"Agent count:          0\nDBD Agent queue size: 0\n\n"
        f"Jobs submitted: {minutes + pending}\nJobs started:   {minutes}\nJobs completed: {minutes * 9 // 10}\n"
        f"Jobs canceled:  {minutes // 20}\nJobs failed:    0\n\n"
        f"Jobs pending:   {pending}\nJobs running:   {running}\n\n"
        f"Main schedule statistics (microseconds):\n\tLast cycle:   {cycle}\n\tMax cycle:    9100\n"
        f"\tTotal cycles: {minutes + 1}\n\tMean cycle:   2400\n\tLast queue length: {pending}\n\n"
        f"Backfilling stats\n\tTotal cycles: {2 * minutes + 1}\n\tLast cycle: {cycle * 12}\n\tMax cycle:  120000\n"
        f"\tMean cycle: 30000\n\tLast depth cycle: {pending}\n\tLast queue length: {pending}\n\n"
        "Remote Procedure Call statistics by message type\n"
        f"\tREQUEST_JOB_INFO ( 2003) count:{minutes * 6} ave_time:900 total_time:{minutes * 5400}\n"
    )


def replies(time: float) -> dict[str, bytes]:
    running, pending = cluster.running(time), cluster.pending(time)
    rows = [_row(job, None) for job in running]
    rows += [_row(job, "Resources" if job.id % 4 == 0 else "Priority") for job in pending]
    held = running[0]._replace(id=900, partition="batch", cpus=2, gpus=(), user="user3", account="climate")
    rows.append(_row(held, "JobHeldUser", "900_[1-40]"))
    licenses = sum(job.account == "physics" for job in running) // 3
    texts = {
        "nodes": "".join(
            _node(name, [job for job in running if job.node == name], time) + "\n"
            for name in cluster.CPU_NODES + cluster.GPU_NODES
        ),
        "partitions": "".join(f"PartitionName={name} State=UP\n" for name in cluster.PARTITIONS),
        "jobs": "".join(rows),
        "config": "PrivateData             = none\nSlurmUser               = slurm(64030)\n",
        "diag": _sdiag(time, len(running), len(pending) + 40),
        "licenses": f"LicenseName=matlab Total=20 Used={licenses} Free={20 - licenses} Reserved=0 Remote=no\n",
        "reservations": "No reservations in the system\n",
    }
    return {query: text.encode() for query, text in texts.items()}


def job_details(time: float, commands: Sequence[str]) -> list[str]:
    """The reply to each `show job ID`."""
    details = {
        f"show job {job.id}": f"JobId={job.id} JobName=train UserId={job.user}(1000) GroupId=users(100) Nice=0 "
        f"Account={job.account} QOS=normal JobState=RUNNING Reason=None SubmitTime={job.submitted}{TIME_MARK} "
        f"StartTime={job.start}{TIME_MARK} EndTime={job.end}{TIME_MARK} "
        f"Partition={job.partition} AllocNode:Sid=login:1 CoreSpec=* "
        f"Nodes={job.node} CPU_IDs=0-{job.cpus - 1} Mem={job.cpus * _MIB_PER_CPU} "
        f"GRES={_indices(job.gpus)} MinCPUsNode=1\n"
        for job in cluster.running(time)
    }
    return [details.get(command, "") for command in commands]
