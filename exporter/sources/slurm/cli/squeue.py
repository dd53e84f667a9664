"""Reads squeue's rows as they come."""

import re
from collections.abc import Iterator

from exporter.core.errors import excerpt
from exporter.sources.slurm.formats import reason_code, task_count
from exporter.sources.slurm.gres import Request, as_gpu
from exporter.sources.slurm.snapshot import PENDING, Job
from exporter.sources.slurm.source import Chunks

# The first five differ from job to job. The others repeat, so each combination of them is read once.
COLUMNS = (
    *("JobID", "JobArrayID", "EligibleTime", "StartTime", "NodeList"),
    *("State", "Partition", "UserName", "NumCPUs", "NumNodes", "NumTasks", "Sockets", "RestartCnt"),
    *("tres-alloc", "tres-per-job", "tres-per-node", "tres-per-task", "tres-per-socket"),
)
# After these come the account, a tab and the reason. Both may hold "|", but no line break.
ROW_END = "|\n"

_ROW_START = re.compile(r"\n(?=\d+\|)")
_CommonFields = tuple[str, str, tuple[str, ...], str, str, int, int | None, int, int]


def blocks(chunks: Chunks, end: bytes) -> Iterator[bytes]:
    """The same bytes, cut only after `end`. The last block is what follows the last `end`."""
    rest = bytearray()
    for chunk in chunks:
        searched = max(len(rest) - len(end), 0)
        rest += chunk
        if (at := rest.rfind(end, searched)) >= 0:
            yield bytes(rest[: at + len(end)])
            del rest[: at + len(end)]
    yield bytes(rest)


def rows(chunks: Chunks) -> Iterator[list[str]]:
    """Whole rows, a batch at a time. Text after the last one comes as a row that cannot be read."""
    lines = (block.replace(b"\r\n", b"\n") for block in blocks(chunks, b"\n"))  # as through `ssh -t`
    for block in blocks(lines, ROW_END.encode()):
        *whole, rest = block.decode(errors="replace").split(ROW_END)
        yield [excerpt(rest).replace("|", " ")] if rest.strip() else whole


def _at_least_one(text: str) -> int:
    """Of `2`, `2-4`, `*` or `N/A`."""
    low = text.partition("-")[0]
    return max(int(low), 1) if low.isdecimal() else 1


def _common_fields(text: str, gpu_gres: tuple[str, ...]) -> _CommonFields:
    state, partitions, user, cpus, nodes, tasks, sockets, restarts, *tres, free_text = text.split("|", 13)
    held, per_job, per_node, per_task, per_socket = (as_gpu(one, gpu_gres) for one in tres) if gpu_gres else tres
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
        request.gpus(started=state.lower() not in PENDING),
        request.amount("shard"),
        int(restarts),
    )


class _Times(dict[str, int | None]):
    def __missing__(self, text: str) -> int | None:
        if text[:1].isdigit():
            return self.setdefault(text, int(text))
        return self.setdefault(text, None)  # N/A, Unknown or None


def jobs(chunks: Chunks, unreadable: list[str], gpu_gres: tuple[str, ...] = ()) -> Iterator[Job]:
    known: dict[str, _CommonFields] = {}
    times = _Times()
    for batch in rows(chunks):
        while batch:
            retry = []
            for row in batch:
                try:
                    number, label, eligible, start, node_list, rest = row.split("|", 5)
                    common = known.get(rest) or known.setdefault(rest, _common_fields(rest, gpu_gres))
                    count = task_count(label.partition("[")[2].removesuffix("]")) if "[" in label else 1
                    yield Job(int(number), label, count, times[eligible], times[start], node_list, *common)
                except ValueError:
                    # A line that is no row, such as a wrapper's greeting, must not take the next row with it.
                    texts = _ROW_START.split(row)
                    if len(texts) > 1:
                        retry.append(texts.pop())
                    unreadable += [f"job {excerpt(text.partition('|')[0], 60)}" for text in texts]
            batch = retry
