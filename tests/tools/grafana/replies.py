"""What the scripted cluster's Slurm, nvidia-smi and Netatmo say in each minute.

Minutes 10 to 19 are an outage of every exporter. Things go wrong at minute 215, two rounds before the end.
"""

import json
import time
from typing import NamedTuple

from exporter.sources.slurm.cli.squeue import COLUMNS, ROW_END
from exporter.sources.slurm.node_jobs.allocations import TIME_MARK

START = int(time.time()) // 86400 * 86400 - 86400 + 3600  # recent, or the health book would forget it
MINUTES = [*range(10), *range(20, 217)]
STOPPED = 100  # the hosts g5 and lab fall silent
CHANGE = 215
SLURM_FAILS = 400  # one late round


def at(minute):
    return START + round(60 * minute)


class Job(NamedTuple):
    id: int
    user: str
    partition: str
    cpus: int
    gpus: tuple = ()
    node: str = ""
    reason: str = ""
    tasks: int = 1
    eligible: int = -70
    start: int = -60

    @property
    def account(self):
        return {"user1": "physics", "user2": "biology", "user3": "climate"}[self.user]


def jobs(minute):
    always = [
        Job(1, "user1", "batch", 32, node="c1"),
        Job(2, "user1", "gpu", 4, (0, 1), "g1"),
        Job(3, "user2", "gpu", 4, (0,), "g2"),
    ]
    if minute < CHANGE:
        return [*always, Job(4, "user3", "gpu", 4, (1,), "g2"), Job(10, "user3", "batch", 16, reason="Priority")]
    return [
        *always,
        Job(5, "user2", "debug", 8, node="c2", eligible=213, start=215),
        Job(11, "user2", "gpu", 2, (0, 1), reason="Resources", eligible=0),
        Job(12, "user2", "gpu", 2, (0,), reason="Resources", eligible=100),
        Job(13, "user2", "gpu", 3, (0,), reason="Resources", eligible=200),
        Job(14, "user1", "batch", 1, reason="JobHeldUser", tasks=5),
        Job(15, "user1", "batch", 1, reason="Dependency", tasks=2),
        Job(16, "user1", "batch", 1, reason="QOSMaxJobsPerUserLimit", tasks=7),
        Job(17, "user1", "batch", 1, reason="BeginTime", tasks=4),
        Job(18, "user1", "batch", 1, reason="JobArrayTaskLimit", tasks=6),
    ]


def _gres(indices):
    return f"gpu:h100:{len(indices)}(IDX:{','.join(map(str, indices)) or 'N/A'})"


def _node(name, minute):
    held = [job for job in jobs(minute) if job.node == name]
    cpus = sum(job.cpus for job in held)
    states = {"c3": f"IDLE+DRAIN Reason=disk swap [admin@{at(-30)}]", "c5": "IDLE+POWERED_DOWN"}
    states["c7"] = states["c5"]
    if minute < CHANGE:
        states["c6"] = f"IDLE+DRAIN Reason=new BIOS [admin@{at(-20)}]"
    else:
        states["c4"] = f"DOWN+NOT_RESPONDING Reason=Not responding [slurm@{at(CHANGE)}]"
    partitions = "gpu" if name[0] == "g" else "batch,debug" if name == "c2" else "batch"
    gres = f"Gres=gpu:h100:2 GresUsed={_gres([i for job in held for i in job.gpus])}" if name[0] == "g" else ""
    return (
        f"NodeName={name} CPUAlloc={cpus} CPUTot=32 CPULoad={cpus * (5 if name == 'c2' else 1)}.00 {gres} "
        f"RealMemory=64000 AllocMem={cpus * 1000} FreeMem={60000 - cpus * 100} Partitions={partitions} "
        f"CurrentWatts={100 + 5 * cpus} "
        f"State={states.get(name, 'MIXED' if cpus else 'IDLE')}\n"
    )


def _row(job):
    cells = {
        "JobID": job.id,
        "JobArrayID": f"{job.id}_[1-{job.tasks}]" if job.tasks > 1 else job.id,
        "EligibleTime": at(job.eligible),
        "StartTime": at(job.start) if job.node else "N/A",
        "NodeList": job.node,
        "State": "RUNNING" if job.node else "PENDING",
        "Partition": job.partition,
        "UserName": job.user,
        "NumCPUs": job.cpus,
        "RestartCnt": 0,
        "tres-alloc": f"cpu={job.cpus},node=1,gres/gpu={len(job.gpus)}",
    }
    return "".join(f"{cells.get(name, 'N/A')}|" for name in COLUMNS) + f"{job.account}\t{job.reason or None}{ROW_END}"


def _sdiag(minute):
    busy = minute >= CHANGE
    return (
        f"Data since      midnight ({at(-60)})\nAgent queue size: {4 * busy}\nDBD Agent queue size: {70 * busy}\n"
        f"Jobs submitted: {3 * minute}\nJobs started: {2 * minute}\nJobs completed: {minute}\n"
        f"Main schedule statistics (microseconds):\n\tLast cycle: {4000 if busy else 2000}\n\tTotal cycles: 9\n"
        f"Backfilling stats\n\tTotal cycles: 9\n\tLast cycle: {50000 if busy else 30000}\n"
        f"\tLast depth cycle: {20 if busy else 1}\n\tLast queue length: {27 if busy else 1}\n"
        "Remote Procedure Call statistics by message type\n"
        f"\tREQUEST_JOB_INFO ( 2003) count:{6 * minute} ave_time:500 total_time:{3000 * minute}\n"
        "\tREQUEST_PING ( 1008) count:1 ave_time:9 total_time:9\n"
    )


def slurm(minute):
    if minute == SLURM_FAILS:
        return {}
    texts = {
        "nodes": "".join(_node(name, minute) for name in ("c1", "c2", "c3", "c4", "c5", "c6", "c7", "g1", "g2", "g3")),
        "partitions": "PartitionName=batch State=UP\nPartitionName=debug State=DRAIN\nPartitionName=gpu State=UP\n",
        "jobs": "".join(map(_row, jobs(minute))),
        "config": "PrivateData = none\nSlurmUser = slurm(1)\n",
        "diag": _sdiag(minute),
        "licenses": "LicenseName=matlab Total=20 Used=3 Free=17\n",
        "reservations": f"ReservationName=upgrade StartTime={at(900)} EndTime={at(960)} NodeCnt=10 Flags=MAINT\n",
    }
    return {query: text.encode() for query, text in texts.items()}


def job_details(minute, command):
    (job,) = (job for job in jobs(minute) if command == f"show job {job.id}")
    return (
        f"JobId={job.id} JobName=x UserId={job.user}(1) GroupId=users(1) Nice=0 Account={job.account} QOS=normal "
        f"JobState=RUNNING Reason=None SubmitTime=1{TIME_MARK} StartTime={at(job.start)}{TIME_MARK} "
        f"Partition={job.partition} "
        f"AllocNode:Sid=login:1 CoreSpec=* Nodes={job.node} CPU_IDs=0 Mem=1 GRES={_gres(job.gpus)} MinCPUsNode=1\n"
    )


def nvidia_smi(node, minute):
    """g1's first card and g2's are busy. From the change, g1's is hot, g2's is slowed and g3's second needs a reset."""
    changed = minute >= CHANGE
    rows = [
        "index, uuid, name, utilization.gpu, temperature.gpu, power.draw, memory.used, "
        "clocks_event_reasons.active, gpu_recovery_action, clocks.current.sm, enforced.power.limit"
    ]
    for index in range(2):
        card = f"{node}-{index}"
        load = {"g1-0": 90 if changed else 80, "g2-0": 60}.get(card, 0)
        heat = {"g1-0": 85 if changed else 70, "g2-0": 65, "g5-0": 95}.get(card, 30)
        slowed = 0x20 if changed and card == "g2-0" else 0x4 if load else 0x1
        action = "Reset" if card == "g5-1" or (changed and card == "g3-1") else "None"
        rows.append(
            f"{index}, GPU-{card}, H100, {load}, {heat}, {300 if load else 50}, {load * 100}, {slowed:#x}, {action}, "
            f"{1980 if load else 345}, 700"
        )
    return "\n".join(rows)


def netatmo(room, minute):
    """The hall measures every ten minutes, until its link goes at the change."""
    changed = minute >= CHANGE
    data = {
        "zbox": {"time_utc": at(minute), "Temperature": 33 if changed else 21, "Humidity": 45 if changed else 40},
        "hall (1/2)": None if changed else {"time_utc": at(minute // 10 * 10), "Temperature": 24},
        "annex": {"time_utc": at(minute), "Temperature": 35, "Humidity": 90},
    }[room]
    device = {"module_name": room, "dashboard_data": data, "reachable": bool(data)}
    device |= {} if room == "zbox" else {"battery_percent": 80}
    return json.dumps({"time_server": at(minute), "body": {"devices": [device]}}).encode()
