"""The scontrol and squeue calls that identify a node's jobs."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.sources.slurm.clients import Clients, hint_for
from exporter.sources.slurm.node_jobs.allocations import TIME_MARK, Allocation, has_ambiguous_nodes, resolve_nodes

_SHOW = "scontrol show job"
_LISTPIDS = "scontrol listpids"
# The id of an array's last task is the array's, and Slurm answers it with every task.
_MAX_REPLY_BYTES = 256 * 2**20
_PID_ROW = re.compile(r"^(\d{1,8}) +(\d{1,10}) ", re.MULTILINE)
_SLURMD_IS_HERE = re.compile("No job steps exist|does not exist on this node|connect to slurmstepd")


class NoSlurmd(Failure):
    """This host is no node of a cluster, as far as this user can see."""


def show(clients: Clients, commands: Sequence[str], deadline: Deadline) -> list[str]:
    """The reply to each command, such as `show job 7`. A job that Slurm does not show has no record in it."""
    replies = _run(clients, commands, ["-d"], deadline)
    if ambiguous := [at for at, reply in enumerate(replies) if has_ambiguous_nodes(reply)]:
        plain = iter(_run(clients, [commands[at] for at in ambiguous], [], deadline))
        for at in ambiguous:
            replies[at] = resolve_nodes(replies[at], next(plain, ""))
    return replies


def show_briefly(clients: Clients, commands: Sequence[str], deadline: Deadline) -> list[str]:
    """As `show`, but without each job's nodes and GRES, for which scontrol would load the whole node table."""
    # Unless a SLUID is its first command, scontrol loads every job to find it.
    starts = [at for at, command in enumerate(commands) if not at or not command.split()[-1].isdigit()]
    replies: list[str] = []
    for start, end in pairwise([*starts, len(commands)]):
        try:
            replies += _run(clients, commands[start:end], [], deadline)
        except Failure:
            if not replies:
                raise
        if len(replies) < end:
            break
    return replies


def _run(clients: Clients, commands: Sequence[str], options: Sequence[str], deadline: Deadline) -> list[str]:
    """One scontrol takes them all, since each that prints a job's detail first loads the whole node table."""
    # scontrol echoes this name without asking anyone, and no job's text can hold it.
    mark = f"m{os.urandom(8).hex()}"
    time_mark = f"t{os.urandom(5).hex()}"
    end = re.compile(rf"^(?:scontrol: )*{mark}\n".encode(), re.MULTILINE)
    script = "".join(f"{command}\nshow hostnames {mark}\n" for command in commands)
    replies: list[bytes] = []
    unread = bytearray()
    # Without --local, each job also costs a federation query.
    with clients.start(
        _SHOW, ["scontrol", "--local", "-a", *options, "-o"], stdin=True, time_format=f"%s{time_mark}"
    ) as child:
        child.send(f"{script}exit\n".encode(), deadline)
        try:
            for chunk in child.chunks(deadline, _MAX_REPLY_BYTES):
                searched = unread.rfind(b"\n") + 1
                unread += chunk
                while match := end.search(unread, searched):
                    replies.append(bytes(unread[: match.start()]))
                    del unread[: match.end()]
                    searched = 0
        except Failure:
            if not any(b"JobId=" in reply for reply in replies):
                raise
    errors = [line for line in child.stderr.splitlines() if line.strip() and b"Invalid job id" not in line]
    if (errors or not replies) and not any(b"=" in reply for reply in replies):
        error = excerpt(errors[-1]) if errors else "it printed no reply"
        raise Failure(f"{_SHOW} failed ({error}){hint_for(error)}")
    return [reply.decode(errors="replace").replace(time_mark, TIME_MARK) for reply in replies]


def with_owner(clients: Clients, job: Allocation, deadline: Deadline) -> Allocation | None:
    """Look up the owner of a job whose text imitates scontrol's keys. With -j, squeue loads only that job."""
    if deadline.passed:
        raise deadline.missed_by("squeue")
    mark = f"~{os.urandom(8).hex()}"
    columns = f"JobID:{mark}u,UserName:{mark}a,Account:{mark}s,Sluid:"  # before 26.05, the last is left out
    with clients.start("squeue", ["squeue", "--local", "-a", "-h", "-j", str(job.id), "-O", columns]) as child:
        rows = child.finish(deadline).stdout.decode(errors="replace")
    if not (row := re.search(rf"(?<!\d){job.id}{mark}u(.+?){mark}a(.*?){mark}s(s\w{{13}})?", rows, re.DOTALL)):
        return None
    return replace(job, user=row[1], account="" if row[2] == "(null)" else row[2], sluid=row[3])


def list_pids(clients: Clients, node: str, deadline: Deadline) -> dict[str, set[int]]:
    """The processes of each job on this host, by its id. This asks the jobs' slurmstepd, not the controller."""
    with clients.start(_LISTPIDS, ["scontrol", "listpids", "*", node]) as child:
        done = child.finish(deadline)
    jobs: dict[str, set[int]] = {}
    for pid, job in _PID_ROW.findall(done.stdout.decode(errors="replace")):
        jobs.setdefault(job, set()).add(int(pid))
    error = done.stderr.decode(errors="replace")
    if done.status and not jobs and (not _SLURMD_IS_HERE.search(error) or re.search("error: .*directory", error)):
        words = excerpt(error) or f"exit status {done.status}"
        raise NoSlurmd(f"{_LISTPIDS} failed ({words}){hint_for(words) or ': let this user read SlurmdSpoolDir'}")
    return jobs
