"""A job's report in HTML, with its time lines."""

from collections.abc import Iterator

from exporter.reports.html.charts import time_lines
from exporter.reports.html.document import document, each
from exporter.reports.job.figures import RunFigures
from exporter.reports.job.gpus import gpu_name
from exporter.reports.job.nodes import Line
from exporter.reports.job.report import JobReport
from exporter.reports.job.sections import Section, sections

_GB = 2**30
_MOST_LINES = 64


def _charts(one: RunFigures) -> Iterator[str]:
    run, nodes, cards = one.run, one.nodes.items(), {gpu_name(at): lines for at, lines in one.gpu_lines.items()}.items()
    total = max((gpu.memory_total or 0 for gpu in one.gpus.values()), default=0)
    charts: list[tuple[str, dict[str, Line], float, float]] = [
        ("Busy CPUs", {name: node.cpu_line for name, node in nodes}, run.cpus / max(run.nodes, 1), 1),
        ("Memory in GB", {name: node.memory_line for name, node in nodes}, (run.memory or 0) / max(run.nodes, 1), _GB),
        ("GPU utilization in %", {name: lines.utilization for name, lines in cards}, 100, 1),
        ("GPU SM activity in %", {name: lines.sm_activity for name, lines in cards}, 100, 1),
        ("GPU memory in GB", {name: lines.memory_used for name, lines in cards}, total, _GB),
        ("GPU power in W", {name: lines.power_draw for name, lines in cards}, 0, 1),
    ]
    for title, lines, limit, unit in charts:
        shown = {name: [(time, value / unit) for time, value in line] for name, line in lines.items() if line}
        if shown and one.window:
            title += f", the first {_MOST_LINES} of {len(shown):,}" * (len(shown) > _MOST_LINES)
            yield time_lines(title, *one.window, dict(list(shown.items())[:_MOST_LINES]), limit / unit)


def _section(section: Section) -> str:
    markup = each("h2", filter(None, [section.title]))
    if section.table:
        head, *rows = section.table
        body = "".join(f"<tr>{each('td', row)}</tr>" for row in rows)
        markup += (
            f'<div class="scroll"><table class="plain"><thead><tr>{each("th", head)}</tr></thead>{body}</table></div>'
        )
    return markup + (
        f'<ul class="advice">{each("li", section.sentences)}</ul>'
        if section.is_advice
        else each("p", section.sentences)
    )


def page(report: JobReport) -> str:
    first, *rest = sections(report)
    body, charts = [each("p", report.missing, 'class="note"')], list[str]()
    for section in rest:
        body.append(_section(section))
        charts += _charts(section.lines_of) if section.lines_of else ()
        if section.is_advice:  # a run's last section
            body, charts = body + charts, []
    drawn = any(one.nodes or one.gpu_lines for one in report.latest) and not report.is_array
    return document(
        first.title, " ".join(first.sentences), body, ["A dashed line is the most that the job could use."] * drawn
    )
