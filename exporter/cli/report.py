"""`cluster-exporter report`."""

import gc
import sys
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import Month, Time, config_option, timeout_option, until_option, window_of
from exporter.core.errors import excerpt
from exporter.core.times import add_months
from exporter.core.wording import local_minute

if TYPE_CHECKING:
    from exporter.reports.usage.report import Report
    from exporter.store.store import Window

_EXAMPLES = """\b
Examples:
  cluster-exporter report                              last month, by account
  cluster-exporter report --month 2026-11 --format html > november.html
  cluster-exporter report --since 2026-01-01 --by user --format csv
  cluster-exporter --demo report                       the bundled cluster

It reads what [accounting] and `cluster-exporter import` have stored.
Dates are in the local time zone. A window holds its start but not its end."""


@click.command(name="report", epilog=_EXAMPLES)
@config_option
@click.option("--month", type=Month(), help="A month, such as 2026-11. Default: last month.")
@click.option("--since", type=Time(), help="In place of --month: a date, a date and time, or a duration ago.")
@until_option
@click.option("--by", type=click.Choice(["account", "user", "partition"]), default="account", show_default=True)
@click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json", "html"]), default="table", show_default=True
)
@timeout_option("5m", "Timeout for all the queries.")
def command(
    config_path: Path | None,
    month: datetime | None,
    since: float | None,
    until: float | None,
    by: str,
    form: str,
    timeout: float,
) -> None:
    """Show who used the cluster in a month, and how well."""
    from exporter.cli import rows
    from exporter.cli.site import open_store
    from exporter.core.deadline import Deadline
    from exporter.reports.usage.report import make_report, missing_data
    from exporter.sources.slurm.accounting.settings import AccountingSettings

    rows.need_stdout("report")
    window, earlier, name = _windows(month, since, until)
    config, store = open_store(config_path, "report")
    prices, deadline = config.section("accounting") or AccountingSettings(), Deadline(timeout)
    gc.disable()  # it would walk the rows again and again, and find no cycle
    with closing(store):
        report = make_report(store, window, by, prices, deadline)
        if form == "html":
            from exporter.reports.usage.page import page

            title = f"{f'Use of {config.cluster}' if config.cluster else 'Cluster use'}{name and f' in {name}'}"
            before = make_report(store, earlier, by, prices, deadline)
            sys.stdout.buffer.write(page(report, before, title=title, currency=prices.currency).encode())
    if form == "json":
        rows.print_json(report.rows)
    elif form == "csv":
        rows.print_csv(report.total, (row.values() for row in report.rows))
    elif form == "table" and report.rows:
        _print_table(report, prices.currency)
    sys.stdout.flush()  # here, so that a failed write is reported in one line
    if not report.coverage.hours and not report.coverage.current:
        others = " and ".join(map(rows.tagged, sorted(report.coverage.other_clusters)))
        load = (
            f"Load it with `cluster-exporter import --since {time.strftime('%Y-%m-%d', time.localtime(window.start))}`."
        )
        hint = f"It has some {others}: set cluster to match." if others else load
        click.echo(f"InfluxDB has no accounting {rows.tagged(config.cluster)} for {_period(window)}. {hint}", err=True)
    elif form != "table" or not report.rows:
        for note in missing_data(report) + ["No job ran or ended in this period."] * (not report.rows):
            click.echo(note, err=True)


def _windows(month: datetime | None, since: float | None, until: float | None) -> tuple["Window", "Window", str]:
    """The window, the one to compare it with, and its name if it is a month."""
    from exporter.store.store import Window

    if month and (since is not None or until is not None):
        raise click.UsageError("--month cannot be used with --since or --until")
    if since is not None:
        window = window_of(since, until)
        return window, Window(max(2 * window.start - window.end, 0), window.start), ""
    if until is not None:
        raise click.UsageError("--until needs --since")
    month = month or add_months(datetime.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0), -1)
    before, start, end = (add_months(month, at).timestamp() for at in (-1, 0, 1))
    window = window_of(start, end, "--month")
    # A month that is not over is compared with as much of the month before.
    earlier = Window(before, start if window.end == end else min(before + window.end - start, start))
    return window, earlier, month.strftime("%B %Y")


def _period(window: "Window") -> str:
    return f"{local_minute(window.start)} to {local_minute(window.end)}"


def _print_table(report: "Report", currency: str | None) -> None:
    from exporter.cli.rows import print_table
    from exporter.reports.usage.formats import columns, explanations
    from exporter.reports.usage.report import missing_data

    shown = columns(report.total, currency and excerpt(currency, 12)).values()
    click.echo("\n".join([f"{_period(report.window)}, by {report.by}", *missing_data(report), ""]))
    print_table(
        [
            report.by.title(),
            *(
                column.heading.replace(" ", "\n", 1).replace("-hours", "-h").replace("efficiency", "eff.")
                for column in shown
            ),
        ],
        [
            [excerpt(str(row[report.by]), 60), *(column.cell(row) for column in shown)]
            for row in [*report.rows, report.total]
        ],
    )
    click.echo("\n".join(["", *explanations(report)]))
