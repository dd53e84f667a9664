"""A job's report as headings, tables and sentences, which the terminal and the HTML page both show."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from exporter.core.advice import TYPICAL_STATES, advice, is_typical
from exporter.core.wording import count, duration, local_minute, number, size
from exporter.reports.job.figures import RunFigures
from exporter.reports.job.gpus import gpu_name
from exporter.reports.job.nodes import Line
from exporter.reports.job.reasons import why_it_waits
from exporter.reports.job.report import JobReport, array_advice
from exporter.sources.slurm.formats import task_count

_MOST_ROWS = 32
_PRESSURES = {"cpu": "a CPU", "memory": "memory", "io": "I/O"}
_NOTABLE_PRESSURE = 10
_STATES = {"timeout": "ran out of time", "out_of_memory": "ran out of memory", "node_fail": "lost a node"}


class Section(NamedTuple):
    title: str = ""
    table: Sequence[Sequence[str]] = ()  # its first row has the headings
    sentences: Sequence[str] = ()
    is_advice: bool = False
    lines_of: RunFigures | None = None  # where there is room for its time lines


def _cell(value: float | None, text: Callable[[float], str] = number) -> str:
    return "-" if value is None else text(value)


def _percent(part: float | None, whole: float | None = 100) -> str:
    return f"{100 * part / whole:.0f}%" if part is not None and whole else "-"


def _mean(line: Line) -> float | None:
    return fmean(value for _, value in line) if line else None


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]], note: Sequence[str] = ()) -> Section:
    """Without the columns that are empty."""
    kept = [at for at in range(len(headings)) if any(row[at] not in ("-", "") for row in rows)]
    more = [f"{len(rows) - _MOST_ROWS:,} more are in --format json."] * (len(rows) > _MOST_ROWS)
    return Section(title, [[row[at] for at in kept] for row in [headings, *rows[:_MOST_ROWS]]], [*more, *note])


def _state(one: RunFigures) -> str:
    run = one.run
    status = f" with exit code {run.exit_code}" if run.exit_code else f" by signal {run.signal}" if run.signal else ""
    return _STATES.get(run.state, run.state.replace("_", " ")) + status * (run.state == "failed")


def title(one: RunFigures) -> str:
    return f"Job {one.run.label} ({one.run.name}): {_state(one)}"


def owner(one: RunFigures) -> str:
    run = one.run
    names = {"User": run.user, "account": run.account, "partition": run.partition, "QOS": run.qos}
    return ", ".join(f"{what} {name}" for what, name in names.items() if name) + "."


def _when(one: RunFigures) -> str:
    run = one.run
    if not run.start:
        return f"Submitted {local_minute(run.submit)}{'. It never started' * bool(run.end)}."
    until = f" to {local_minute(run.end)}" if run.end else ""
    ran = f"{'from' if run.end else 'since'} {local_minute(run.start)}{until}"
    return f"On {run.node_list} {ran}, after a wait of {duration(run.start - run.submit)}."


def _request(one: RunFigures) -> Section:
    run, gpus = one.run, one.run.gpus or len(one.gpus)
    used, peak, load = one.cpus_used, one.memory_peak, one.gpu_utilization
    rows = [
        ["CPUs", f"{run.cpus:,}", _cell(used, lambda used: f"{number(used)} on average"), _percent(used, run.cpus)],
        [
            "Memory",
            _cell(run.memory, size),
            _cell(peak, lambda peak: f"{size(peak)} at most"),
            _percent(peak, run.memory),
        ],
        [
            "Time",
            _cell(run.time_limit, duration),
            _cell(run.elapsed if run.start else None, duration),
            _percent(run.elapsed if run.start else None, run.time_limit),
        ],
    ]
    if gpus:
        busy = _cell(load, lambda load: f"{number(gpus * load / 100)} on average")
        rows.append(["GPUs", f"{gpus} ({run.gpu_type})" if run.gpu_type else str(gpus), busy, _percent(load)])
    notes = []
    if run.end and peak and (run.memory_peak or 0) > 1.2 * peak:
        notes.append(f"sacct counts {size(run.memory_peak or 0)} of memory, which can include the page cache.")
    if run.gpu_peak is not None and load is None:
        notes.append(f"By Slurm's samples, the GPUs peaked at {run.gpu_peak:.0f}% utilization.")
    energies = {"for its whole nodes": run.energy, "for its GPUs": one.gpu_energy}
    if parts := [f"{number(joules / 3.6e6)} kWh {what}" for what, joules in energies.items() if joules]:
        notes.append(f"Energy: {', and '.join(parts)}.")
    return _table("", ["", "Requested", "Used", "Share"], rows, notes)


def _nodes(one: RunFigures) -> Section:
    idle = one.idle_nodes
    nodes = sorted(one.nodes.items(), key=lambda item: item[1].cpus_used or 0 if len(one.nodes) > _MOST_ROWS else 0)
    rows = [
        [name, _cell(node.cpus), _cell(node.cpus_used), _cell(node.memory_peak, size), "idle" * (name in idle)]
        for name, node in nodes
    ]
    return _table("", ["Node", "CPUs", "Used", "Peak memory", ""], rows)


def _gpus(one: RunFigures) -> Section:
    rows = []
    for at, gpu in sorted(
        one.gpus.items(), key=lambda item: item[1].mean_utilization or 0 if len(one.gpus) > _MOST_ROWS else 0
    ):
        lines, memory = one.gpu_lines.get(at), [one for one in (gpu.memory_peak, gpu.memory_total) if one is not None]
        means = [_mean(line) for line in (lines[2:] if lines else [[]] * 4)]
        rows.append(
            [
                gpu_name(at),
                *map(_percent, (gpu.mean_utilization, *means[2:], means[1])),
                size(*memory) if gpu.memory_peak is not None else "-",
                _cell(means[0], "{:.0f} W".format),
                _cell(gpu.idle_seconds or None, duration),
                _cell(gpu.stalled_seconds or None, duration),
            ]
        )
    headings = ["GPU", "Utilization", "SM", "Tensor", "Memory traffic", "Peak memory", "Power", "Idle", "Stalled"]
    return _table("", headings, rows)


def events(one: RunFigures) -> list[str]:
    found = [
        f"On {name}, a process was killed for lack of memory{f' {node.oom_kills:,} times' * (node.oom_kills > 1)}."
        for name, node in one.nodes.items()
        if node.oom_kills
    ]
    for resource, what in _PRESSURES.items():
        share, name = max(((node.pressure.get(resource, 0), name) for name, node in one.nodes.items()), default=(0, ""))
        if share >= _NOTABLE_PRESSURE:
            found.append(f"On {name}, some of its tasks waited for {what} {share:.0f}% of the time.")
    return found + one.events


def _advice(one: RunFigures) -> Section:
    use = one.use()
    if one.run.end and use.state not in TYPICAL_STATES:
        none = "None: a run that ended early does not show what the program needs."
    elif not is_typical(use) or use.cpus_used is None:
        none = "None: there is too little data."
    else:
        none = "Nothing in these figures calls for a change."
    return Section("Advice", sentences=advice(use) or [none], is_advice=True)


def _runs(heading: str, runs: Sequence[RunFigures]) -> Section:
    rows = [
        [
            *(run.label, run.user if run.user != runs[-1].run.user else "", run.state),
            _cell(run.start, local_minute),
            _cell(run.elapsed if run.start else None, duration),
            _percent(one.cpus_used, run.cpus),
            _cell(one.memory_peak, size),
            _percent(one.gpu_utilization),
        ]
        for one in runs
        for run in [one.run]
    ]
    return _table(heading, ["Job", "User", "State", "Started", "Ran", "CPU use", "Peak memory", "GPU use"], rows)


def _waiting(one: RunFigures, heading: str) -> Iterator[Section]:
    if one.job.waiting and one.obstacles:
        yield Section(heading, sentences=why_it_waits(one.run, one.job.waiting, one.obstacles), is_advice=True)


def _run(one: RunFigures) -> Iterator[Section]:
    yield Section(title(one), sentences=[owner(one), _when(one)])
    yield _request(one)._replace(lines_of=one)
    yield from [_nodes(one)] if len(one.node_names) > 1 and one.nodes else ()
    yield from [_gpus(one)] if one.gpus else ()
    yield from [Section("Events", sentences=found)] if (found := events(one)) else ()
    yield from [_advice(one)] if one.run.start else _waiting(one, "Why it waits")


def _array(job: str, tasks: list[RunFigures]) -> Iterator[Section]:
    first, states = tasks[0].run, Counter[str]()
    for one in tasks:
        states[one.run.state.replace("_", " ")] += (
            task_count(one.run.label.partition("_")[2].strip("[]")) if "[" in one.run.label else 1
        )
    held = {"CPU": first.cpus, "GPU": first.gpus}
    request = [count(many, what) for what, many in held.items() if many]
    request += [size(first.memory)] if first.memory else []
    request += [duration(first.time_limit)] if first.time_limit else []
    summary = ", ".join(f"{many:,} {state}" for state, many in states.most_common())
    yield Section(
        f"Array {job} ({first.name}): {summary}",
        sentences=[owner(tasks[0]), f"Each task asks for {', '.join(request)}."],
    )
    yield _runs("", sorted(tasks, key=lambda one: one.run.state == "completed") if len(tasks) > _MOST_ROWS else tasks)
    for one in [one for one in tasks if one.obstacles][:1]:
        yield from _waiting(one, f"Why {one.run.label} waits")
    if sentences := array_advice(tasks):
        yield Section("Advice, by the most demanding task", sentences=sentences, is_advice=True)


def sections(report: JobReport) -> list[Section]:
    """The first one names the job."""
    latest = report.latest
    if report.is_array:
        return list(_array(report.job, latest))
    found = [section for one in latest for section in _run(one)]
    if len(report.runs) > len(latest):
        found.insert(1, _runs("Every run with this id", report.runs))
    return found
