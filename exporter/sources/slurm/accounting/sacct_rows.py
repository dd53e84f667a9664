"""Reads what sacct prints. It escapes nothing, so fields are counted between delimiters that no user can guess."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from exporter.core.errors import Failure, excerpt
from exporter.sources.slurm.accounting.records import Run
from exporter.sources.slurm.snapshot import MIG_PROFILE

# All releases from 22.05 have these. One that a release lacks fails the whole query.
COLUMNS = (
    *("JobIDRaw", "Start", "End", "TotalCPU", "TRESUsageInTot", "Submit", "Eligible", "Suspended", "ElapsedRaw"),
    *("TimelimitRaw", "AllocTRES", "ExitCode", "State", "JobID", "User", "Account", "Partition", "QOS", "NodeList"),
    "JobName",
)
_STEP_COLUMNS = 5  # the first ones

_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40, "P": 2**50}
_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d+)?)([KMGTP]?)")  # Slurm's "no value" is a number of 20 digits
_DURATION = re.compile(r"(?:(?:(\d{1,12})-)?(\d{1,12}):)?(\d+):(\d+(?:\.\d+)?)")
# A step that ran for this part of its job and reported nothing leaves the job's usage unknown.
_LOST_STEP = 0.05


def tres(text: str) -> dict[str, str]:
    return dict(item.partition("=")[::2] for item in text.split(",") if item)


def amount(text: str | None) -> int | None:
    if text and text.isdecimal() and len(text) <= 18:
        return int(text)
    return round(float(found[1]) * _UNITS.get(found[2], 1)) if (found := _AMOUNT.fullmatch(text or "")) else None


@lru_cache(maxsize=64)
def seconds(text: str) -> float:
    """From `[D-][HH:]MM:SS[.mmm]`."""
    if not (found := _DURATION.fullmatch(text)):
        return 0
    days, hours, minutes, rest = found.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(rest)


def amounts(text: str) -> dict[str, int]:
    """A list of TRES, without those that are no number."""
    return {name: number for name, value in tres(text).items() if (number := amount(value)) is not None}


def set_size(run: Run, held: dict[str, int], gpu_gres: tuple[str, ...]) -> None:
    run.nodes, run.cpus, run.billing = held.get("node", 0), held.get("cpu", 0), held.get("billing")
    run.memory, run.energy = held.get("mem") or None, held.get("energy") or None
    run.gpus = 0
    types: list[str] = []
    for name in dict.fromkeys(("gpu", *gpu_gres)):
        typed = {key.partition(":")[2]: number for key, number in held.items() if key.startswith(f"gres/{name}:")}
        run.gpus += held.get(f"gres/{name}") or sum(typed.values())
        types += typed
    run.gpu_type = ",".join(types) or None


def _run(row: list[str], gpu_gres: tuple[str, ...]) -> Run:
    raw_id, start, end, _, _, submit, eligible, suspended, elapsed, limit, allocated, exit_code, state, *names = row
    label, user, account, partition, qos, node_list, *_, name = names
    minutes = amount(limit)
    run = Run(
        id=int(raw_id),
        label=label,
        name=name,
        user=user,
        account=account,
        partition=partition.partition(",")[0],  # one that never started may have asked for several
        qos=qos,
        state=state.partition(" ")[0].lower(),
        submit=int(submit),
        eligible=amount(eligible),
        start=None,
        end=amount(end),
        time_limit=minutes * 60 if minutes else None,
    )
    if not allocated or (began := amount(start)) is None:
        return run
    code, _, signal = exit_code.partition(":")
    run.start = max(began, run.submit)  # after a resize, the new run may keep the start of the old one
    run.suspended = int(seconds(suspended))
    run.elapsed = max((amount(elapsed) or 0) - (run.start - began), 0)
    run.exit_code, run.signal, run.node_list = amount(code), amount(signal), node_list
    set_size(run, amounts(allocated), gpu_gres)
    return run


def _add_usage(run: Run, steps: list[list[str]]) -> None:
    """As seff does: the CPU time of all steps, and the memory of the fullest one."""
    cpu_time, memory, gpu = 0.0, 0, None
    for step in steps:
        step_id, start, end, total_cpu, usage = step[:_STEP_COLUMNS]
        used = tres(usage)
        busy = seconds(total_cpu) or seconds(used.get("cpu", ""))  # some sites have only the second
        if not busy and not used and not step_id.endswith(".extern"):
            if (amount(end) or run.end or 0) - (amount(start) or 0) > _LOST_STEP * run.elapsed:
                return
            continue
        cpu_time += busy
        memory = max(memory, amount(used.get("mem")) or 0)
        # Slurm stores zeros where it cannot read the cards.
        if (load := amount(used.get("gres/gpuutil"))) is not None and (load or amount(used.get("gres/gpumem"))):
            gpu = max(gpu or 0, load)
    run.cpu_time, run.memory_peak = cpu_time or None, memory or None
    if gpu is not None and run.gpus and not MIG_PROFILE.search(run.gpu_type or ""):
        run.gpu_peak = min(gpu / run.gpus, 100)


def rows(data: bytes, delimiter: str, width: int, client: str) -> Iterator[list[str]]:
    """Each field ends in the delimiter. Only a row's last field may begin with a line end."""
    *lines, rest = data.decode(errors="replace").split(f"{delimiter}\n")
    fields: list[str] = []
    for line in lines:
        if fields:
            line = "\n" + line
        fields += line.split(delimiter)
        if len(fields) >= width:
            yield fields
            fields = []
    if fields or rest.strip():
        raise Failure(f"{client} printed something other than jobs ({excerpt(rest or fields[0], 80)}): check bin_dir")


def parse_jobs(
    table: Iterable[list[str]], gpu_gres: tuple[str, ...]
) -> Iterator[tuple[Run, list[str], list[list[str]]]]:
    """Each run, with its row and those of its steps. More columns than COLUMNS may stand before the last."""
    row: list[str] = []
    steps: list[list[str]] = []
    for following in chain(table, [[""]]):
        if row and "." in following[0]:
            steps.append(following)
            continue
        if row:
            try:
                run = _run(row, gpu_gres)
            except ValueError:
                job = excerpt(row[0], 40)
                raise Failure(f"cannot read what sacct printed for job {job}: please report it") from None
            if steps and run.start is not None:
                _add_usage(run, steps)
            yield run, row, steps
        row, steps = following, []


def count_runs(data: bytes, delimiter: str) -> int:
    """Without parsing them: a step's id has a dot."""
    return len(re.findall(rb"\n\d+" + re.escape(delimiter.encode()), b"\n" + data))


def parse_runs(data: bytes, delimiter: str, gpu_gres: tuple[str, ...] = ()) -> list[Run]:
    return [run for run, _, _ in parse_jobs(rows(data, delimiter, len(COLUMNS), "sacct"), gpu_gres)]
