"""`cluster-exporter waste`."""

import gc
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import Time, config_option, timeout_option, until_option, window_of
from exporter.cli.rows import need_stdout, print_csv, print_json, print_table, tagged
from exporter.core.errors import excerpt
from exporter.core.wording import count, local_minute, span
from exporter.reports.rows import Cell

if TYPE_CHECKING:
    from exporter.reports.waste.ranking import Ranking

_EXAMPLES = """\b
Examples:
  cluster-exporter waste                           the idlest jobs of the last week
  cluster-exporter waste --since 30d --by account
  cluster-exporter waste --sort stalled            jobs that may have hung
  cluster-exporter waste --since 2026-11-01 --until 2026-12-01 --user user1
  cluster-exporter waste --by user --format csv > users.csv

Time without readings counts as unknown, never as idle. "Seen" is the part
of the allocated time that has readings. "Stalled" is a suspicion: high
utilization with memory traffic and power near rest."""

_TABLE_ROWS = 20
_ORDERS = {
    "idle": "idle GPU-hours",
    "stalled": "stalled GPU-hours",
    "utilization": "lowest mean utilization",
    "memory": "lowest peak memory",
}
# The table's columns, in its order.
_HEADINGS = {
    **{name: name.title() for name in ("job", "user", "account", "partition", "jobs")},
    "gpus": "GPUs",
    "allocated_gpu_hours": "Allocated\nGPU-h",
    "idle_gpu_hours": "Idle\nGPU-h",
    "idle_percent": "Idle\nof seen",
    "seen_percent": "Seen",
    "energy_kwh": "kWh",
    "stalled_gpu_hours": "Stalled\nGPU-h",
    "mean_utilization_percent": "Mean\nutil.",
    "peak_memory_gib": "Peak\nGiB",
    "nodes": "Nodes",
    "start": "Started",
    "end": "Last seen",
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
@click.option(
    "--since", type=Time(), default="7d", show_default=True, help="A date, a date and time, or a duration ago."
)
@until_option
@click.option("--user", multiple=True, metavar="NAME", help="Only this user's jobs. It may be repeated.")
@click.option("--account", multiple=True, metavar="NAME", help="Only this account's jobs. It may be repeated.")
@click.option("--by", type=click.Choice(["job", "user", "account"]), default="job", show_default=True)
@click.option(
    "--sort",
    type=click.Choice(list(_ORDERS)),
    default="idle",
    show_default=True,
    help="Rank by the most idle or stalled time, or by the lowest mean utilization or peak memory.",
)
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table", show_default=True)
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help=f"Show N rows. Default: {_TABLE_ROWS} in a table, else all."
)
@timeout_option("5m", "Timeout for all the queries.")
def command(
    config_path: Path | None,
    since: float,
    until: float | None,
    user: tuple[str, ...],
    account: tuple[str, ...],
    by: str,
    sort: str,
    form: str,
    top: int | None,
    timeout: float,
) -> None:
    """Rank jobs, users or accounts by idle or stalled GPU time."""
    from exporter.cli.site import open_store
    from exporter.core.deadline import Deadline
    from exporter.reports.waste.ranking import rank

    window, only = (
        window_of(since, until),
        {kind: names for kind, names in (("user", user), ("account", account)) if names},
    )
    need_stdout("ranking")
    config, store = open_store(config_path, "waste")
    gc.disable()  # it would walk a million rows again and again, and find no cycle
    top = top or (_TABLE_ROWS if form == "table" else None)
    with closing(store):
        ranking = rank(store, window, by, config.interval, Deadline(timeout), only, sort, top)
    if form == "json":
        print_json(dict(zip(ranking.columns, row, strict=True)) for row in ranking.rows)
    elif form == "csv":
        print_csv(ranking.columns, ranking.rows)
    elif ranking.rows:
        _print_table(ranking, sort, ends_now=until is None)
    sys.stdout.flush()  # here, so that a failed write is reported in one line
    if ranking.rows and form != "table" and (note := _coverage(ranking)):
        click.echo(note, err=True)
    if not ranking.rows:
        others = " and ".join(map(tagged, ranking.other_clusters))
        hint = f"It has some {others}: set cluster to match." if others else "Check that an exporter collects [gpu]."
        owners = " and".join(f" of {kind} {excerpt(' or '.join(names))}" for kind, names in only.items())
        hint = "" if only and ranking.coverage else hint
        click.echo(f"InfluxDB has no GPU job{owners} {tagged(config.cluster)} in this period. {hint}".strip(), err=True)
    for reason, gpus in ranking.ambiguous.most_common():
        click.echo(f"{count(gpus, 'allocated GPU')} could not be matched to a job: {excerpt(reason)}", err=True)


def _coverage(ranking: "Ranking") -> str | None:
    if not ranking.coverage or not (missing := ranking.coverage.missing_seconds):
        return None
    asked = round(ranking.window.end - ranking.window.start)
    return (
        f"The data starts at {local_minute(ranking.coverage.first_round)}. Rounds cover {span(round(asked - missing))} "
        f"of the {span(asked)} asked for; the other {span(missing)} have none."
    )


def _format_cell(column: str, row: dict[str, Cell]) -> str:
    cell = row[column]
    if column in ("start", "end"):
        return str(cell)[5:16].replace("T", " ")
    if not isinstance(cell, float):
        return "-" if cell is None else excerpt(str(cell), 60)
    if column.endswith("percent"):
        return f"{cell:.0f}%"
    mark = _MARKS[column][1] if column in _MARKS and row[_MARKS[column][0]] else ""
    return mark + (f"{cell:,.1f}" if cell >= 1 or not cell else f"{Decimal(f'{cell:.2g}'):f}")


def _stall_notes(ranking: "Ranking", sort: str) -> list[str]:
    """A hung job has no idle time, so the default order would hide it."""
    if not ranking.stalled:
        return []
    notes = ["Stalled time is a suspected hang: high utilization, with memory traffic and power near rest."]
    shown = {row[0] for row in ranking.rows}
    if sort != "stalled" and (hidden := [(name, hours) for name, hours in ranking.stalled if name not in shown]):
        worst, most = max(hidden, key=lambda entry: entry[1])
        hours = _format_cell("stalled_gpu_hours", {"stalled_gpu_hours": most})
        more = f", and {len(hidden) - 1:,} more with less" if hidden[1:] else ""
        name = f"{ranking.by} {excerpt(worst, 60)}"
        notes.append(f"Not shown: {name} with {hours} stalled GPU-hours{more}. Use --sort stalled.")
    return notes


def _print_table(ranking: "Ranking", sort: str, *, ends_now: bool) -> None:
    rows = [dict(zip(ranking.columns, row, strict=True)) for row in ranking.rows]
    shown = [column for column in _HEADINGS if column in ranking.columns]
    note = _coverage(ranking)
    since = local_minute(ranking.coverage.first_round if ranking.coverage and note else ranking.window.start)
    period = f"Since {since}" if ends_now else f"From {since} to {local_minute(ranking.window.end)}"
    click.echo(f"{period}: {len(rows):,} of {ranking.total:,} {ranking.by}s, by {_ORDERS[sort]}")
    click.echo(f"{note}\n" if note else "")
    print_table(
        [_HEADINGS[column] for column in shown],
        [[_format_cell(column, row) for column in shown] for row in rows],
        left=[at for at, column in enumerate(shown) if isinstance(rows[0][column], str)],
    )
    footnotes = [f"{mark} {footnote}" for key, mark, footnote in _MARKS.values() if any(row[key] for row in rows)]
    if footnotes := footnotes + _stall_notes(ranking, sort):
        click.echo("\n".join(["", *footnotes]))
