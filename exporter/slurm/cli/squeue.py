"""Reads squeue's rows as they come."""

from collections.abc import Iterator

from exporter.errors import excerpt
from exporter.slurm.gres import Request
from exporter.slurm.snapshot import Job
from exporter.slurm.source import Chunks
from exporter.slurm.words import reason_code, task_count

# The first five differ from job to job. The others repeat, so each combination of them is read once.
COLUMNS = (
    *("JobID", "JobArrayID", "EligibleTime", "StartTime", "NodeList"),
    *("State", "Partition", "UserName", "NumCPUs", "NumNodes", "NumTasks", "Sockets", "RestartCnt"),
    *("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task", "tres-per-socket"),
)
# squeue escapes nothing. So the two columns of free text come last, with a tab between them, and a row ends in "|\n".
FORMAT = "".join(f"{column}:|," for column in COLUMNS) + "Account:\t,Reason:|"
ROW_END = "|\n"

_Shared = tuple[str, str, tuple[str, ...], str, str, int, int, int, int]


def rows(chunks: Chunks) -> Iterator[list[str]]:
    """Whole rows, a batch at a time. Text after the last one comes as a row that cannot be read."""
    rest = b""
    for chunk in chunks:
        whole, end, rest = (rest + chunk).rpartition(ROW_END.encode())
        if end:
            yield whole.decode(errors="replace").split(ROW_END)
    if rest.strip():
        yield [excerpt(rest).replace("|", " ")]


def _at_least_one(text: str) -> int:
    """Of `2`, `2-4`, `*` or `N/A`."""
    low = text.partition("-")[0]
    return max(int(low), 1) if low.isdecimal() else 1


def _shared(text: str) -> _Shared:
    state, partitions, user, cpus, nodes, tasks, sockets, restarts, *tres, free_text = text.split("|", 13)
    held, per_job, per_node, per_task, per_socket = tres
    account, tab, reason = free_text.rpartition("\t")
    if not tab or not state.isupper() or not cpus.isdecimal():
        raise ValueError("not a job")
    request = Request(held, per_job, per_node, per_task, per_socket, *map(_at_least_one, (nodes, tasks, sockets)))
    return (
        state.lower(),
        reason_code(reason),
        tuple(partitions.split(",")),
        user,
        "" if account == "(null)" else account,
        int(cpus),
        request.amount("gpu"),
        request.amount("shard"),
        int(restarts),
    )


class _Times(dict[str, int | None]):
    def __missing__(self, text: str) -> int | None:
        if text[:1].isdigit():
            return self.setdefault(text, int(text))
        return self.setdefault(text, None)  # N/A, Unknown or None


def jobs(chunks: Chunks, unreadable: list[str]) -> list[Job]:
    found: list[Job] = []
    known: dict[str, _Shared] = {}
    times = _Times()
    for batch in rows(chunks):
        while batch:
            stray = []
            for row in batch:
                try:
                    number, label, eligible, start, node_list, rest = row.split("|", 5)
                    shared = known.get(rest) or known.setdefault(rest, _shared(rest))
                    count = task_count(label.partition("[")[2].removesuffix("]")) if "[" in label else 1
                    found.append(Job(int(number), label, count, times[eligible], times[start], node_list, *shared))
                except ValueError:
                    # A line that is no row, such as a wrapper's greeting, must not take the next row with it.
                    line, _, after = row.partition("\n")
                    unreadable.append(f"job {excerpt(line.partition('|')[0], 60)}")
                    if after.count("|") >= len(COLUMNS):
                        stray.append(after)
            batch = stray
    return found
