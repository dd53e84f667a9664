"""Prints the rows of a report. Users' text stays text in a terminal and in a spreadsheet."""

import csv
import json
import sys
from collections.abc import Iterable, Sequence

from exporter.core.errors import Failure, excerpt, printable
from exporter.reports.rows import Cell


def need_stdout(what: str) -> None:
    if sys.stdout is None:
        raise Failure(f"cannot print the {what}, as stdout is closed: redirect it to a file or a pipe")


def tagged(cluster: str | None) -> str:
    return f'with cluster = "{excerpt(cluster)}"' if cluster else "without a cluster tag"


def _csv_safe(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula, also after a `;` where that is the separator."""
    if isinstance(cell, str) and not cell.isalnum():
        parts = printable(cell).split(";")
        return ";".join("'" + part if part.lstrip(' "')[:1] in tuple("=+-@") else part for part in parts)
    return cell


def print_csv(columns: Iterable[str], rows: Iterable[Iterable[Cell]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(_csv_safe, row) for row in rows)


def _escaped(row: bytes) -> bytes:
    """JSON allows controls in text that a terminal would act on."""
    if (text := row.decode()).isprintable():
        return row
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text).encode()


def print_json(rows: Iterable[object]) -> None:
    import msgspec

    sys.stdout.buffer.write(b"[" + b",\n ".join(_escaped(msgspec.json.encode(row)) for row in rows) + b"]\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], *, left: Iterable[int] = (0,)) -> None:
    """The columns at `left` hold names. It is as wide as it needs to be, so that nothing is cut."""
    from rich.console import Console
    from rich.table import Table

    table, left = Table(box=None, pad_edge=False), set(left)
    for at, heading in enumerate(headings):
        table.add_column(heading, justify="left" if at in left else "right")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=400).print(table)
