"""`cluster-exporter waste`."""

import csv
import gc
import json
import sys
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import Duration, config_option, named_config
from exporter.core.errors import ConfigError, Failure, excerpt, printable
from exporter.core.wording import count, span

if TYPE_CHECKING:
    from exporter.reports.waste.ranking import Cell, Ranking

_EXAMPLES = """\b
Examples:
  cluster-exporter waste                           the idlest jobs of the last week
  cluster-exporter waste --since 30d --by account
  cluster-exporter waste --by user --format csv > users.csv

Time without readings counts as unknown, never as idle. "Seen" is the part
of the allocated time that has readings."""

_TABLE_ROWS = 20
_HEADINGS = {
    "gpus": "GPUs",
    "allocated_gpu_hours": "Allocated\nGPU-h",
    "idle_gpu_hours": "Idle\nGPU-h",
    "idle_percent": "Idle\nof seen",
    "seen_percent": "Seen",
    "energy_kwh": "kWh",
}
# For a figure that is less certain: the column that says so, its mark, and the footnote.
_MARKS = {
    "idle_gpu_hours": (
        "instant_idle_gpu_hours",
        "*",
        "based at least partly on one instant a round, which can miss a job that works in bursts",
    ),
    "energy_kwh": ("estimated_kwh", "~", "estimated at least partly from power readings"),
}


@click.command(name="waste", epilog=_EXAMPLES)
@config_option
@click.option("--since", type=Duration(), default="7d", show_default=True, help="How far to look back.")
@click.option("--by", type=click.Choice(["job", "user", "account"]), default="job", show_default=True)
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help=f"Show N rows. Default: {_TABLE_ROWS} in a table, else all."
)
@click.option("--timeout", type=Duration(), default="5m", show_default=True, help="Timeout for all the queries.")
def command(config_path: Path | None, since: float, by: str, form: str, top: int | None, timeout: float) -> None:
    """Rank jobs, users or accounts by idle GPU time."""
    from exporter.agent.config import load
    from exporter.core.config.load import locate
    from exporter.core.deadline import Deadline
    from exporter.reports.waste.ranking import rank
    from exporter.store.store import Store, Window

    for name, seconds in (("--since", since), ("--timeout", timeout)):
        if not seconds:
            raise click.BadParameter("must be longer than 0", param_hint=name)
    if sys.stdout is None:
        raise Failure("cannot print the ranking, as stdout is closed: redirect it to a file or a pipe")
    config, now = load(locate(named_config(config_path))), time.time()
    if not config.influxdb:
        raise ConfigError("waste needs a config with [influxdb]: pass the exporter's config with --config")
    gc.disable()  # it would walk a million rows again and again, and find no cycle
    with closing(Store(config.influxdb, config.cluster)) as store:
        ranking = rank(store, Window(max(now - since, 0), now), by, config.interval, Deadline(timeout))
    if form == "json":
        _print_json(ranking, top)
    elif form == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(ranking.columns)
        writer.writerows(map(_csv_safe, row) for row in ranking.rows[:top])
    elif ranking.rows:
        _print_table(ranking, top or _TABLE_ROWS)
    sys.stdout.flush()  # here, so that a failed write is reported in one line
    if ranking.rows and form != "table" and (note := _coverage(ranking)):
        click.echo(note, err=True)
    if not ranking.rows:
        others = " and ".join(map(_tagged, ranking.other_clusters))
        hint = f"It has some {others}: set cluster to match." if others else "Check that an exporter collects [gpu]."
        click.echo(f"InfluxDB has no GPU job {_tagged(config.cluster)} in this period. {hint}", err=True)
    for reason, gpus in ranking.ambiguous.most_common():
        click.echo(f"{count(gpus, 'allocated GPU')} could not be matched to a job: {excerpt(reason)}", err=True)


def _tagged(cluster: str | None) -> str:
    return f'with cluster = "{excerpt(cluster)}"' if cluster else "without a cluster tag"


def _minute(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(epoch))


def _coverage(ranking: "Ranking") -> str | None:
    if not ranking.coverage or not (missing := ranking.coverage.missing_seconds):
        return None
    asked = round(ranking.window.end - ranking.window.start)
    return (
        f"The data starts at {_minute(ranking.coverage.first_round)}. Rounds cover {span(round(asked - missing))} "
        f"of the {span(asked)} asked for; the other {span(missing)} have none."
    )


def _csv_safe(cell: "Cell") -> "Cell":
    """A spreadsheet would run text that starts like a formula, also after a `;` where that is the separator."""
    if isinstance(cell, str) and not cell.isalnum():
        parts = printable(cell).split(";")
        return ";".join("'" + part if part.lstrip(' "')[:1] in tuple("=+-@") else part for part in parts)
    return cell


def _print_json(ranking: "Ranking", top: int | None) -> None:
    import msgspec

    rows = (msgspec.json.encode(dict(zip(ranking.columns, row, strict=True))) for row in ranking.rows[:top])
    sys.stdout.buffer.write(b"[" + b",\n ".join(map(_escaped, rows)) + b"]\n")


def _escaped(row: bytes) -> bytes:
    """JSON allows controls in text that a terminal would act on."""
    if (text := row.decode()).isprintable():
        return row
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text).encode()


def _format_cell(column: str, row: "dict[str, Cell]") -> str:
    cell = row[column]
    if not isinstance(cell, float):
        return "-" if cell is None else excerpt(str(cell), 60)
    if column.endswith("percent"):
        return f"{cell:.0f}%"
    mark = _MARKS[column][1] if column in _MARKS and row[_MARKS[column][0]] else ""
    return mark + (f"{cell:,.1f}" if cell >= 1 or not cell else f"{Decimal(f'{cell:.2g}'):f}")


def _print_table(ranking: "Ranking", top: int) -> None:
    from rich.console import Console
    from rich.table import Table

    rows = [dict(zip(ranking.columns, row, strict=True)) for row in ranking.rows[:top]]
    names = [column for column in ranking.columns if isinstance(rows[0][column], str)]
    figures = [column for column in ("jobs", *_HEADINGS) if column in ranking.columns]
    table = Table(box=None, pad_edge=False)
    for column in names + figures:
        table.add_column(_HEADINGS.get(column, column.title()), justify="left" if column in names else "right")
    for row in rows:
        table.add_row(*(_format_cell(column, row) for column in names + figures))
    # Wide, so that no name or figure is cut.
    console = Console(markup=False, emoji=False, highlight=False, width=400)
    note = _coverage(ranking)
    since = _minute(ranking.coverage.first_round if ranking.coverage and note else ranking.window.start)
    console.print(f"Since {since}: {len(rows):,} of {len(ranking.rows):,} {ranking.by}s, by idle GPU-hours")
    console.print(f"{note}\n" if note else "")
    console.print(table)
    if footnotes := [f"{mark} {footnote}" for key, mark, footnote in _MARKS.values() if any(row[key] for row in rows)]:
        console.print("", *footnotes, sep="\n")
