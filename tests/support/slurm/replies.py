"""Writes the clients' replies as Slurm does, and runs the real collector on them."""

from exporter.core.points import encode
from exporter.sources.slurm.cli.parsers import cli_parsers
from exporter.sources.slurm.cli.squeue import COLUMNS
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import Source, StaticTransport
from tests.support.program import parse
from tests.support.standins.collectors import build, one_round

NOW = 1_800_000_000
PUBLIC = "PrivateData             = none\nSlurmUser               = slurm(64030)\n"


def node(name="n1", state="IDLE", cpus=8, used=0, partitions="a", gres="(null)", gres_used="", load="N/A", tail=""):
    return (
        f"NodeName={name} Arch=x86_64 CoresPerSocket=4  CPUAlloc={used} CPUEfctv={cpus} CPUTot={cpus} CPULoad={load} "
        f"AvailableFeatures=(null) Gres={gres} GresDrain=N/A GresUsed={gres_used} OS=Linux 6.1.0 #1 SMP  "
        f"RealMemory=1000 AllocMem=0 FreeMem=N/A Sockets=2 State={state} ThreadsPerCore=1 Partitions={partitions}  "
        f"BootTime=None CfgTRES=cpu={cpus},mem=1000M AllocTRES= {tail}\n"
    )


def job(label="1", state="RUNNING", partition="a", cpus=1, user="user1", account="physics", reason="None", **columns):
    cells = {
        "JobID": "".join(filter(str.isdigit, label))[:9],
        "JobArrayID": label,
        "NodeList": "" if state == "PENDING" else "n1",
        "State": state,
        "Partition": partition,
        "UserName": user,
        "NumCPUs": cpus,
        "NumNodes": 1,
        "NumTasks": 1,
        "Sockets": "*",
        "RestartCnt": 0,
    } | {name.replace("_", "-"): value for name, value in columns.items()}
    return "".join(f"{cells.get(column, 'N/A')}|" for column in COLUMNS) + f"{account}\t{reason}|\n"


def sdiag(since, submitted, calls=1):
    return (
        f"Data since      Fri Jan 15 08:00:00 2027 ({since})\n\nJobs submitted: {submitted}\n\n"
        "Remote Procedure Call statistics by message type\n"
        f"\tREQUEST_PING                            ( 1008) count:{calls}      ave_time:5     total_time:{5 * calls}\n"
    )


def gather(context, nodes=None, jobs=(), partitions=("a",), settings=None, time=NOW, **more):
    """One round, by a new collector as under cron."""
    texts = {
        "nodes": "".join([node()] if nodes is None else nodes),
        "partitions": "".join(f"PartitionName={name} Default=YES Hidden=NO State=UP\n" for name in partitions),
        "jobs": "".join(jobs),
        "config": PUBLIC,
    } | more
    return gather_raw(context, {query: text.encode() for query, text in texts.items()}, cli_parsers(), settings, time)


def gather_raw(context, replies, parsers, settings=None, time=NOW):
    source = Source(StaticTransport(lambda _: replies), parsers)
    task = build("slurm", SlurmSettings(**settings or {}), context, source=source)
    return parse(encode(one_round(task.collector, time)))
