"""Reads sdiag. Its labels repeat from section to section."""

import re

from exporter.core.errors import Failure
from exporter.sources.slurm.snapshot import Rpc, Scheduler
from exporter.sources.slurm.source import Chunks

_GENERAL = {
    "Data since": "req_time_start",
    "Server thread count": "server_thread_count",
    "Agent queue size": "agent_queue_size",
    "Agent count": "agent_count",
    "DBD Agent queue size": "dbd_agent_queue_size",
    "Jobs submitted": "jobs_submitted",
    "Jobs started": "jobs_started",
    "Jobs completed": "jobs_completed",
    "Jobs canceled": "jobs_canceled",
    "Jobs failed": "jobs_failed",
    "Jobs pending": "jobs_pending",
    "Jobs running": "jobs_running",
}
_SECTIONS = {
    "Main schedule statistics": {
        "Last cycle": "schedule_cycle_last",
        "Max cycle": "schedule_cycle_max",
        "Total cycles": "schedule_cycle_total",
        "Mean cycle": "schedule_cycle_mean",
        "Last queue length": "schedule_queue_length",
    },
    "Backfilling stats": {
        "Total backfilled jobs (since last stats cycle start)": "bf_last_backfilled_jobs",
        "Total cycles": "bf_cycle_counter",
        "Last cycle when": "bf_when_last_cycle",
        "Last cycle": "bf_cycle_last",
        "Max cycle": "bf_cycle_max",
        "Mean cycle": "bf_cycle_mean",
        "Last depth cycle": "bf_last_depth",
        "Last queue length": "bf_queue_len",
    },
}
_BY_TYPE = "Remote Procedure Call statistics by message type"
# A value ends its line, and a time ends in its epoch seconds in brackets.
_STAT = re.compile(r"\s*(Data since|[^:]+):?(?:.*\((\d{1,20})\)|\s*(\d{1,20}))\s*")
_RPC = re.compile(r"\s+(\w+)\s*\(\s*\d+\) count:(\d{1,20})\s+ave_time:\d+\s+total_time:(\d{1,20})")


def printed_at(data: bytes) -> int | None:
    """By the controller's clock."""
    return int(found[1]) if (found := re.search(rb"sdiag output at .*\((\d{1,12})\)", data)) else None


def diag(chunks: Chunks, unreadable: list[str]) -> Scheduler:
    stats = {}
    rpcs = []
    heading = ""
    for line in b"".join(chunks).decode(errors="replace").splitlines():
        indented = line[:1].isspace()
        if line and not indented:
            heading = line
        if heading.startswith(_BY_TYPE):
            if rpc := _RPC.match(line):
                rpcs.append(Rpc(rpc[1], int(rpc[2]), int(rpc[3])))
        elif stat := _STAT.fullmatch(line[:200]):
            section = next((names for start, names in _SECTIONS.items() if heading.startswith(start)), {})
            if name := (section if indented else _GENERAL).get(stat[1]):
                stats[name] = int(stat[2] or stat[3])
    if not stats:
        raise Failure("sdiag printed no statistics: run sdiag as the exporter's user to see why")
    return Scheduler(stats, tuple(rpcs))
