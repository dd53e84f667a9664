"""`cluster-exporter job`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import JobId, config_option, timeout_option
from exporter.cli.rows import need_stdout, print_json
from exporter.core.errors import printable

if TYPE_CHECKING:
    from exporter.reports.job.report import JobReport

_EXAMPLES = """\b
Examples:
  cluster-exporter job 1234             a job, or all tasks of an array
  cluster-exporter job 1234_7           one task; 1234+1 is one component
  cluster-exporter --demo job 220222    a job of the bundled cluster
  cluster-exporter job 1234 --format html > job.html

Any user may run it. It shows only the jobs that Slurm shows to that user."""


@click.command(name="job", epilog=_EXAMPLES)
@config_option
@click.argument("job", type=JobId(), metavar="ID")
@click.option("--format", "form", type=click.Choice(["text", "json", "html"]), default="text", show_default=True)
@timeout_option("1m", "Timeout for all the queries.")
def command(config_path: Path | None, job: str, form: str, timeout: float) -> None:
    """Show what a job asked for and used, or why it waits."""
    from exporter.cli.site import open_jobs
    from exporter.core.deadline import Deadline
    from exporter.reports.job.report import make_report

    need_stdout("job")
    slurm, store = open_jobs(config_path)
    with ExitStack() as stack:
        if not isinstance(store, str):
            stack.callback(store.close)
        report = make_report(slurm, store, job, Deadline(timeout))
    if form == "html":
        from exporter.reports.job.page import page

        sys.stdout.buffer.write(page(report).encode())
    elif form == "json":
        from exporter.reports.job.rows import row

        print_json(map(row, report.runs))
        for note in report.missing:
            click.echo(printable(note), err=True)
    else:
        click.echo(_text(report))
    sys.stdout.flush()  # here, so that a failed write is reported in one line


def _text(report: "JobReport") -> str:
    from exporter.reports.job.sections import Section, sections

    blocks, found = [], sections(report)
    found.insert(-1 if found[-1].is_advice else len(found), Section(sentences=report.missing))
    for section in found:
        widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
        table = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in section.table]
        sentences = ["- " * section.is_advice + sentence for sentence in section.sentences]
        blocks.append("\n".join(map(printable, filter(None, [section.title, *table, *sentences]))))
    return "\n\n".join(filter(None, blocks))
