"""`cluster-exporter waste`."""

import csv
import gc
import sys
import time
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import Duration, config_option, named_config
from exporter.errors import excerpt

if TYPE_CHECKING:
    from exporter.commands.waste import Cell, Ranking

_EXAMPLES = """\b
Examples:
  cluster-exporter waste                           the last week's worst jobs
  cluster-exporter waste --since 30d --by account
  cluster-exporter waste --by user --format csv > users.csv

Time for which there is no reading is unknown, never idle: "seen" is the part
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


@click.command(name="waste", epilog=_EXAMPLES)
@config_option
@click.option("--since", type=Duration(), default="7d", show_default=True, help="How far to look back.")
@click.option("--by", type=click.Choice(["job", "user", "account"]), default="job", show_default=True)
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help=f"Only N rows. Default: {_TABLE_ROWS} in a table, else all."
)
@click.option("--timeout", type=Duration(), default="5m", show_default=True, help="How long InfluxDB may take.")
def command(config_path: Path | None, since: float, by: str, form: str, top: int | None, timeout: float) -> None:
    """Rank who holds GPUs and leaves them idle."""
    from exporter.commands.waste import rank
    from exporter.commands.waste_query import Window
    from exporter.config.load import load, locate
    from exporter.deadline import Deadline

    for name, seconds in (("--since", since), ("--timeout", timeout)):
        if not seconds:
            raise click.BadParameter("must be longer than 0", param_hint=name)
    config, now = load(locate(named_config(config_path))), time.time()
    gc.disable()  # it would walk a million rows again and again, and find no cycle
    ranking = rank(config, Window(max(now - since, 0), now), by, Deadline(timeout))
    if form == "json":
        _print_json(ranking, top)
    elif form == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(ranking.columns)
        writer.writerows(map(_inert, row) for row in ranking.rows[:top])
    elif ranking.rows:
        _print_table(ranking, top or _TABLE_ROWS)
    if not ranking.rows:
        others = " and ".join(map(_tagged, ranking.other_clusters))
        hint = f"It has some {others}: say so in the config." if others else "Jobs are named where [gpu] is collected."
        click.echo(f"InfluxDB has no GPU job {_tagged(config.cluster)} in this time. {hint}", err=True)
    for reason, count in ranking.ambiguous.most_common():
        click.echo(f"{count:,} allocated GPU(s) are ambiguous, and so not seen: {excerpt(reason)}", err=True)


def _tagged(cluster: str | None) -> str:
    return f'with cluster = "{excerpt(cluster)}"' if cluster else "without a cluster tag"


def _inert(cell: "Cell") -> "Cell":
    """A spreadsheet would run text that starts like a formula, also after a `;` where that is the separator."""
    if isinstance(cell, str) and not cell.isalnum():
        return ";".join("'" + part if part.lstrip(' "')[:1] in tuple("=+-@\t\r") else part for part in cell.split(";"))
    return cell


def _print_json(ranking: "Ranking", top: int | None) -> None:
    import msgspec

    rows = (msgspec.json.encode(dict(zip(ranking.columns, row, strict=True))) for row in ranking.rows[:top])
    sys.stdout.buffer.write(b"[" + b",\n ".join(rows) + b"]\n")


def _shown(column: str, row: "dict[str, Cell]") -> str:
    cell = row[column]
    if not isinstance(cell, float):
        return "-" if cell is None else excerpt(str(cell), 60)
    if column.endswith("percent"):
        return f"{cell:.0f}%"
    estimated = column == "energy_kwh" and row["estimated_kwh"]
    return ("~" if estimated else "") + (f"{cell:,.1f}" if cell >= 1 or not cell else f"{Decimal(f'{cell:.2g}'):f}")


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
        table.add_row(*(_shown(column, row) for column in names + figures))
    # Wide, so that no name or figure is cut.
    console = Console(markup=False, emoji=False, highlight=False, width=400)
    since = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(ranking.window.start))
    console.print(f"Since {since}: {len(rows):,} of {len(ranking.rows):,} {ranking.by}s, by idle GPU-hours\n")
    console.print(table)
    if any(row["estimated_kwh"] for row in rows):
        console.print("\n~ estimated, in whole or in part, from power")
