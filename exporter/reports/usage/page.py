"""The report in HTML."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from html import escape
from itertools import pairwise

from exporter.core.times import DAY, HOUR, add_months, hour_start
from exporter.core.wording import local_minute
from exporter.reports.html import charts
from exporter.reports.html.document import document, each
from exporter.reports.usage.formats import Column, columns, explanations
from exporter.reports.usage.report import Report, Row, missing_data
from exporter.store.store import Window

_OUTCOMES = {
    "completed": ("Completed", "#16a34a"),
    "failed": ("Ended with an error", "#dc2626"),
    "timeout": ("Out of time", "#ea580c"),
    "out_of_memory": ("Out of memory", "#c026d3"),
    "node_fail": ("Node failed", "#7f1d1d"),
    "cancelled": ("Cancelled", charts.GREY),
    "preempted": ("Preempted", "#0891b2"),
    "other": ("Other", "#475569"),
}
_AVAILABILITY = Column("Availability", ("cluster_availability_percent",), "{:.2f}%".format)
_NOT_ON_CARDS = ("jobs_completed", "wait_p90_seconds")
# With more of a period missing, a change in its totals says nothing about the cluster.
_MOST_MISSING = 0.02
_METHOD = (
    "CPU-hours and GPU-hours are what jobs held during the period, whether or not they used it.",
    "The other figures are about the jobs that ended in the period. A requeued job counts once for each run.",
    "A wait starts when the job is eligible. Nine jobs of ten waited no longer than the 90% wait.",
    "Efficiency is the part of the CPU time or memory held that was used, in the jobs for which Slurm measured it.",
)


def _steps(window: Window) -> tuple[str, list[float], list[str]]:
    """The name of a chart's step, the start of each step, and its label."""
    first = datetime.fromtimestamp(window.start).replace(hour=0, minute=0, second=0, microsecond=0)
    start_of: Callable[[int], float]
    if window.end - window.start <= 3 * DAY:
        unit, form, start_of = "hour", "%a %H:%M", lambda at: hour_start(window.start) + at * HOUR
    elif window.end - window.start <= 100 * DAY:
        unit, form, start_of = "day", "%-d %b", lambda at: (first + timedelta(at)).timestamp()
    else:
        unit, form, start_of = "month", "%b %Y", lambda at: add_months(first.replace(day=1), at).timestamp()
    starts = [start_of(0)]
    while (start := start_of(len(starts))) < window.end:
        starts.append(start)
    return unit, starts, [datetime.fromtimestamp(start).strftime(form) for start in starts]


def _over_time(report: Report) -> Iterator[str]:
    """Both charts name the same accounts, so that a colour means one thing."""

    def weight(row: Row) -> float:
        return max(float(row[key] or 0) / float(report.total[key] or 1) for key in ("cpu_hours", "gpu_hours"))

    names = [str(row[report.by]) for row in sorted(report.rows, key=weight, reverse=True)[: len(charts.COLOURS)]]
    unit, starts, labels = _steps(report.window)
    hours = {name: [[0.0] * len(starts) for _ in range(2)] for name in (None, *names)}
    for hour, name, *seconds in report.held.hourly(names):
        for values, amount in zip(hours[name], seconds, strict=True):
            values[max(bisect_right(starts, hour) - 1, 0)] += amount / HOUR
    missing = [
        any(gap.start < end and gap.end > start for gap in report.coverage.gaps)
        for start, end in pairwise([*starts, report.window.end])
    ]
    for at, kind in enumerate(("CPU", "GPU")):
        if any(hours[None][at]):
            parts = [charts.Part(name, colour, hours[name][at]) for name, colour in zip(names, charts.COLOURS)]  # noqa: B905
            rest = [
                round(whole - sum(some), 6)
                for whole, *some in zip(hours[None][at], *(part.values for part in parts), strict=True)
            ]
            yield charts.stacked_columns(
                f"{kind}-hours by {unit}", labels, [*parts, charts.Part("all others", charts.GREY, rest)], missing
            )


def _change(column: Column, row: Row, before: Row | None) -> str:
    now, then = column.value(row), column.value(before or {})
    if now is None or then is None:
        return ""
    if column.keys[0].endswith("percent"):
        return f"{now - then:+z.1f} points"
    return f"{now / then - 1:+z.0%}" if then else ""


def _cards(shown: dict[str, Column], total: Row, before: Row | None) -> Iterator[str]:
    for column in (*(column for key, column in shown.items() if key not in _NOT_ON_CARDS), _AVAILABILITY):
        if column.value(total) is not None:
            was = (
                f"{change} from {column.cell(before)}" if before and (change := _change(column, total, before)) else ""
            )
            yield f"<div><dt>{escape(column.heading)}</dt><dd>{column.cell(total)}<small>{was}</small></dd></div>"


def _table(report: Report, shown: dict[str, Column], before: Report | None) -> str:
    earlier = {row[report.by]: row for row in before.rows} if before else {}
    compared = [key for key in ("cpu_hours", "gpu_hours") if before]

    def line(row: Row, then: Row | None) -> str:
        cells = "".join(
            f"<td>{column.cell(row)}</td>" + f'<td class="change">{_change(column, row, then)}</td>' * (key in compared)
            for key, column in shown.items()
        )
        return f"<tr><th>{escape(str(row[report.by]))}</th>{cells}</tr>"

    head = "".join(
        f"<th>{escape(one.heading)}</th>" + "<th>Change</th>" * (key in compared) for key, one in shown.items()
    )
    body = "".join(line(row, earlier.get(row[report.by])) for row in report.rows)
    return (
        f"<table class='totalled'><thead><tr><th>{report.by.title()}</th>{head}</tr></thead>"
        f"<tbody>{body}{line(report.total, before.total if before else None)}</tbody></table>"
    )


def _period(window: Window) -> str:
    return f"{local_minute(window.start)} to {local_minute(window.end)}"


def page(report: Report, before: Report, *, title: str, currency: str | None) -> str:
    notes, shown = missing_data(report), columns(report.total, currency)
    comparable = all(
        sum(end - start for start, end in one.coverage.gaps) <= _MOST_MISSING * (one.window.end - one.window.start)
        for one in (report, before)
    )
    comparison = f"Changes are from the period before, {_period(before.window)}."
    if not comparable:
        comparison = f"There is no comparison with the period before, {_period(before.window)}, as data is missing."
    outcomes = [(*look, int(report.total[f"jobs_{name}"] or 0)) for name, look in _OUTCOMES.items()]
    body = [
        each("p", notes, 'class="note"'),
        f"<dl>{''.join(_cards(shown, report.total, before.total if comparable else None))}</dl>",
        *_over_time(report),
        charts.shares("How jobs ended", outcomes) if report.total["jobs"] else "",
        f"<h2>By {report.by}</h2>",
        f'<div class="scroll">{_table(report, shown, before if comparable else None)}</div>',
    ]
    return document(title, f"{_period(report.window)}. {comparison}", body, [*_METHOD, *explanations(report)])
