"""Reads what sacct prints. It escapes nothing, so fields are counted between delimiters that no user can guess."""

import re
from collections.abc import Iterator
from functools import lru_cache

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
def _seconds(text: str) -> float:
    """From `[D-][HH:]MM:SS[.mmm]`."""
    if not (found := _DURATION.fullmatch(text)):
        return 0
    days, hours, minutes, seconds = found.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds)


def _run(row: list[str]) -> Run:
    raw_id, start, end, _, _, submit, eligible, suspended, elapsed, limit, allocated, exit_code, state, *names = row
    label, user, account, partition, qos, node_list, name = names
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
    held = tres(allocated)
    typed = {key[9:]: amount(value) or 0 for key, value in held.items() if key.startswith("gres/gpu:")}
    code, _, signal = exit_code.partition(":")
    run.start = max(began, run.submit)  # after a resize, the new run may keep the start of the old one
    run.suspended = int(_seconds(suspended))
    run.elapsed = max((amount(elapsed) or 0) - (run.start - began), 0)
    run.exit_code, run.signal, run.node_list = amount(code), amount(signal), node_list
    run.nodes, run.cpus = amount(held.get("node")) or 0, amount(held.get("cpu")) or 0
    run.memory, run.energy = amount(held.get("mem")) or None, amount(held.get("energy")) or None
    run.gpus, run.gpu_type = amount(held.get("gres/gpu")) or sum(typed.values()), ",".join(typed) or None
    run.billing = amount(held.get("billing"))
    return run


def _add_usage(run: Run, steps: list[list[str]]) -> None:
    """As seff does: the CPU time of all steps, and the memory of the fullest one."""
    cpu_time, memory, gpu = 0.0, 0, None
    for step_id, start, end, total_cpu, usage in steps:
        used = tres(usage)
        seconds = _seconds(total_cpu) or _seconds(used.get("cpu", ""))  # some sites have only the second
        if not seconds and not used and not step_id.endswith(".extern"):
            if (amount(end) or run.end or 0) - (amount(start) or 0) > _LOST_STEP * run.elapsed:
                return
            continue
        cpu_time += seconds
        memory = max(memory, amount(used.get("mem")) or 0)
        # Slurm stores zeros where it cannot read the cards.
        if (load := amount(used.get("gres/gpuutil"))) is not None and (load or amount(used.get("gres/gpumem"))):
            gpu = max(gpu or 0, load)
    run.cpu_time, run.memory_peak = cpu_time or None, memory or None
    if gpu is not None and run.gpus and not MIG_PROFILE.search(run.gpu_type or ""):
        run.gpu_peak = min(gpu / run.gpus, 100)


def _rows(data: bytes, delimiter: str) -> Iterator[list[str]]:
    *lines, rest = data.decode(errors="replace").split(f"{delimiter}\n")
    fields: list[str] = []
    for line in lines:
        if fields:  # the row's last field, the job's name, began with a line end
            line = "\n" + line
        fields += line.split(delimiter)
        if len(fields) >= len(COLUMNS):
            yield fields
            fields = []
    if fields or rest.strip():
        raise Failure(f"sacct printed something other than jobs ({excerpt(rest or fields[0], 80)}): check bin_dir")


def parse_runs(data: bytes, delimiter: str) -> list[Run]:
    runs: list[tuple[Run, list[list[str]]]] = []
    for row in _rows(data, delimiter):
        if "." in row[0] and runs:
            runs[-1][1].append(row[:_STEP_COLUMNS])
            continue
        try:
            runs.append((_run(row), []))
        except ValueError:
            raise Failure(f"cannot read what sacct printed for job {excerpt(row[0], 40)}: please report it") from None
    for run, steps in runs:
        if steps and run.start is not None:
            _add_usage(run, steps)
    return [run for run, _ in runs]
