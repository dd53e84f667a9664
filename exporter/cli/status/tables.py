"""The tables of `status`."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from ClusterShell.RangeSet import RangeSet
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from exporter.core.errors import printable
from exporter.core.wording import span

_MOST_ROWS = 25
_PIPE_WIDTH = 10_000  # a row stays one line for grep
_STYLES = {"ok": "green", "up": "green", "silent": "yellow", "degraded": "yellow", "released": "yellow"}

_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")
_Cell = str | Text


def _ago(moment: float | None) -> str:
    return f"{span(time.time() - moment)} ago" if moment else "never"


def _figure(value: float | None, unit: str = "", decimals: int = 0) -> str:
    return "-" if value is None else f"{value:,.{decimals}f} {unit}".rstrip()


def _state(word: str | None, otherwise: str = "red") -> Text:
    return Text(word or "", _STYLES.get(word or "", otherwise))


def _share(used: int | None, usable: int | None) -> str:
    return f"{used:,} / {usable:,} {used / usable:4.0%}" if used is not None and usable else "-"


def _folded(names: list[str]) -> str:
    """By each name's last number. NodeSet folds by all of them, in quadratic time."""
    numbers = defaultdict(list)
    for name in names:
        before, number, after = match.groups() if (match := _LAST_NUMBER.fullmatch(name)) else (name, "", "")
        numbers[before, bool(number), after].append(number)
    return ",".join(
        f"{before}[{RangeSet(','.join(some))}]{after}" if len(some) > 1 else before + some[0] + after
        for (before, _, after), some in sorted(numbers.items())
    )


class Tables:
    def __init__(self, *, whole: bool) -> None:
        self._whole = whole
        self._console = Console(markup=False, emoji=False, highlight=False)
        if not self._console.is_terminal:
            self._console.width = _PIPE_WIDTH

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def _table(self, title: str, heads: Sequence[str], rows: Iterable[Sequence[_Cell]]) -> None:
        """A head that starts with `>` has its column on the right."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
        for head in heads:
            right = head.startswith(">")
            table.add_column(head.lstrip(">"), justify="right" if right else "left", no_wrap=right, overflow="fold")
        rows = list(rows)
        shown = rows if self._whole else rows[:_MOST_ROWS]
        for row in shown:
            table.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
        if rows:
            self._say(title, "bold")
            self._console.print(table)
            if len(shown) < len(rows):
                self._say(f"and {len(rows) - len(shown):,} more: --all shows them")
            self._console.print()

    def own(self, state: dict[str, Any]) -> None:
        self._table(
            "Exporter",
            ("Collector", "State", ">Last success", ">Points", ">Took", ">Skipped", "Last error"),
            (
                (
                    row["collector"],
                    _state(row["state"]),
                    _ago(row["last_success"]),
                    _figure(row["points"]),
                    _figure(row["duration"], "s", 2),
                    _figure(row["skipped"]),
                    f"{_ago(row['last_error_time'])}: {row['last_error']}" if row["last_error"] else "",
                )
                for row in state["collectors"]
            ),
        )
        if state["error"]:
            self._say(state["error"], "red")
        elif not state["collectors"]:
            self._say(
                f"No round is recorded in {state['state_dir']}: no exporter with [influxdb] has used that state_dir."
            )
        if delivery := state["delivery"]:
            since = f" since {_ago(delivery['backlog_since'])}" if delivery["backlog_since"] else ""
            self._say(
                f"Last delivery: {_ago(delivery['last_delivery'])}. "
                f"Backlog: {delivery['backlog_points']:,} points{since}. "
                f"Refused: {delivery['set_aside_points']:,}. Lost: {delivery['evicted'] + delivery['damaged']:,}."
            )
            if delivery["ok"] is False:
                self._say(f"Delivery is failing: {delivery['last_error']}", "red")
        if delivery or not state["collectors"]:
            self._console.print()

    def live(self, state: dict[str, Any]) -> None:
        self._partitions(state["partitions"])
        self._nodes_out(state["nodes_out"])
        self._table(
            "GPUs",
            ("Node", "State", ">Cards", ">Utilization", ">Hottest", ">Power", "Problem"),
            (
                (
                    row["node"],
                    _state(row["state"]),
                    _figure(row["cards"]),
                    _figure(row["utilization"], "%"),
                    _figure(row["temperature"], "°C"),
                    _figure(row["power"], "W"),
                    row["problem"] or "",
                )
                for row in state["gpu_nodes"]
            ),
        )
        self._table(
            "Jobs that hold idle GPUs",
            ("Job", "User", "Account", ">Idle GPUs", ">Idle for"),
            (
                (
                    row["job"],
                    row["user"] or "",
                    row["account"] or "",
                    Text(f"{row['idle_gpus']} of {_figure(row['job_gpus'])}", "yellow"),
                    span(row["idle_for"]),
                )
                for row in state["idle_jobs"]
            ),
        )
        self._table(
            "Rooms",
            ("Room", "Source", ">Temperature", ">Humidity", ">Measured"),
            (
                (
                    row["room"],
                    row["source"],
                    _figure(row["temperature"], "°C", 1),
                    _figure(row["humidity"], "%"),
                    _ago(row["time"]) if row["time"] else "-",
                )
                for row in state["rooms"]
            ),
        )
        for problems, style in ((state["warnings"], "yellow"), (state["errors"], "red")):
            for subject, cause in problems.items():
                self._say(f"{subject}: {cause}", style)

    def _partitions(self, rows: list[dict[str, Any]]) -> None:
        self._table(
            "Partitions",
            (
                "Partition",
                "State",
                ">Nodes",
                ">Out",
                ">CPUs in use",
                ">GPUs in use",
                ">Running",
                ">Pending",
                ">Backlog",
            ),
            (
                (
                    row["partition"],
                    _state(row["state"]) if row["scope"] == "partition" else Text(row["scope"], "dim"),
                    _figure(row["nodes"]),
                    _figure(row["nodes_out"]),
                    _share(row["cpus_used"], row["cpus_usable"]),
                    _share(row["gpus_used"], row["gpus_usable"]),
                    *(_figure(row[f"{kind}_jobs"]) for kind in ("running", "pending", "backlog")),
                )
                for row in rows
            ),
        )

    def _nodes_out(self, rows: list[dict[str, Any]]) -> None:
        alike = defaultdict(list)
        for row in rows:
            since = _ago(row["reason_time"]) if row["reason_time"] else "-"
            alike[row["state"], row["failed"], since, row["reason_user"] or "", row["reason"] or ""].append(row["node"])
        self._table(
            "Nodes out of service",
            ("Nodes", "State", ">Since", "By", "Reason"),
            (
                (_folded(names), _state(state, "red" if failed else "yellow"), *rest)
                for (state, failed, *rest), names in alike.items()
            ),
        )
