"""The tables of `status`."""

import time
from collections.abc import Callable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from exporter.core.errors import printable
from exporter.core.points import Row
from exporter.core.wording import count, span
from exporter.sources.devices.remote.hosts import fold

_MAX_ROWS = 25
_PIPE_WIDTH = 10_000  # a row stays one line for grep
_STYLES = {"ok": "green", "up": "green", "silent": "yellow", "degraded": "yellow", "released": "yellow"}

_Column = Callable[[Row], str | Text]


def _ago(moment: float | None) -> str:
    return f"{span(time.time() - moment)} ago" if moment else "never"


def _figure(value: float | None, unit: str = "", decimals: int = 0) -> str:
    return "-" if value is None else f"{value:,.{decimals}f} {unit}".rstrip()


def _state(word: str | None, otherwise: str = "red") -> Text:
    return Text(word or "", _STYLES.get(word or "", otherwise))


def _share(used: int | None, usable: int | None) -> str:
    return f"{used:,} / {usable:,} {used / usable:4.0%}" if used is not None and usable else "-"


def _number(key: str, unit: str = "", decimals: int = 0) -> _Column:
    return lambda row: _figure(row[key], unit, decimals)


def _text(key: str) -> _Column:
    return lambda row: row[key] or ""


# Each table's columns by heading. One whose heading starts with `>` is aligned to the right.
_COLLECTORS: dict[str, _Column] = {
    "Collector": _text("collector"),
    "State": lambda row: _state(row["state"]),
    ">Last success": lambda row: _ago(row["last_success"]),
    ">Points": _number("points"),
    ">Took": _number("duration", "s", 2),
    ">Skipped": _number("skipped"),
    "Last error": lambda row: f"{_ago(row['last_error_time'])}: {row['last_error']}" if row["last_error"] else "",
}
_PARTITIONS: dict[str, _Column] = {
    "Partition": _text("partition"),
    "State": lambda row: _state(row["state"]) if row["scope"] == "partition" else Text(row["scope"], "dim"),
    ">Nodes": _number("nodes"),
    ">Out": _number("nodes_out"),
    ">CPUs in use": lambda row: _share(row["cpus_used"], row["cpus_usable"]),
    ">GPUs in use": lambda row: _share(row["gpus_used"], row["gpus_usable"]),
    **{f">{kind.title()}": _number(f"{kind}_jobs") for kind in ("running", "pending", "backlog")},
}
_NODES_OUT: dict[str, _Column] = {
    "Nodes": lambda row: fold(row["nodes"]),
    "State": lambda row: _state(row["state"], "red" if row["failed"] else "yellow"),
    ">Since": _text("since"),
    "By": _text("reason_user"),
    "Reason": _text("reason"),
}
_GPU_NODES: dict[str, _Column] = {
    "Node": _text("node"),
    "State": lambda row: _state(row["state"]),
    ">Cards": _number("cards"),
    ">Utilization": _number("utilization", "%"),
    ">Hottest": _number("temperature", "°C"),
    ">Power": _number("power", "W"),
    "Problem": _text("problem"),
}
_IDLE_JOBS: dict[str, _Column] = {
    **{key.title(): _text(key) for key in ("job", "user", "account")},
    ">Idle GPUs": lambda row: Text(f"{row['idle_gpus']} of {_figure(row['job_gpus'])}", "yellow"),
    ">Idle for": lambda row: span(row["idle_for"]),
}
_STALLED_JOBS: dict[str, _Column] = {
    **{key.title(): _text(key) for key in ("job", "user", "account")},
    ">Stalled GPUs": lambda row: Text(f"{row['stalled_gpus']} of {_figure(row['job_gpus'])}", "yellow"),
    ">For": lambda row: span(row["stalled_for"]),
    ">Utilization": _number("utilization", "%"),
    ">Memory traffic": _number("memory_utilization", "%"),
    ">Power": lambda row: f"{_figure(row['power_draw'])} of {_figure(row['power_limit'], 'W')}",
}
_ROOMS: dict[str, _Column] = {
    "Room": _text("room"),
    "Source": _text("source"),
    ">Temperature": _number("temperature", "°C", 1),
    ">Humidity": _number("humidity", "%"),
    ">Measured": lambda row: _ago(row["time"]) if row["time"] else "-",
}


def _grouped(nodes: list[Row]) -> list[Row]:
    """One row for the nodes that are out in the same way."""
    groups: dict[tuple[object, ...], Row] = {}
    for row in nodes:
        since = _ago(row["reason_time"]) if row["reason_time"] else "-"
        key = row["state"], row["failed"], since, row["reason_user"], row["reason"]
        groups.setdefault(key, row | {"since": since, "nodes": []})["nodes"].append(row["node"])
    return list(groups.values())


class Tables:
    def __init__(self, *, all_rows: bool) -> None:
        self._all_rows = all_rows
        self._console = Console(markup=False, emoji=False, highlight=False)
        if not self._console.is_terminal:
            self._console.width = _PIPE_WIDTH

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style), soft_wrap=True)

    def _table(self, title: str, columns: dict[str, _Column], rows: list[Row]) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
        for head in columns:
            right = head.startswith(">")
            table.add_column(head.lstrip(">"), justify="right" if right else "left", no_wrap=right, overflow="fold")
        shown = rows if self._all_rows else rows[:_MAX_ROWS]
        for cells in ([column(row) for column in columns.values()] for row in shown):
            table.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in cells))
        if rows:
            self._print(title, "bold")
            self._console.print(table)
            if len(shown) < len(rows):
                self._print(f"and {len(rows) - len(shown):,} more: --all shows them")
            self._console.print()

    def own(self, state: Row) -> None:
        self._table("Exporter", _COLLECTORS, state["collectors"])
        if state["error"]:
            self._print(state["error"], "red")
        elif not state["collectors"]:
            self._print(
                f"No round is recorded in {state['state_dir']}: no exporter with an output has used that state_dir."
            )
        if delivery := state["delivery"]:
            since = f" since {_ago(delivery['backlog_since'])}" if delivery["backlog_since"] else ""
            if lasting := delivery["long_term"] and delivery["long_term"]["backlog_points"]:
                since += f", {lasting:,} of them long-term"
            self._print(
                f"Last delivery: {_ago(delivery['last_delivery'])}. "
                f"Backlog: {delivery['backlog_points']:,} points{since}. "
                f"Refused: {delivery['set_aside_points']:,}. Lost: {delivery['evicted'] + delivery['damaged']:,}."
            )
            if delivery["ok"] is False:
                self._print(f"Delivery is failing: {delivery['last_error']}", "red")
        if delivery or not state["collectors"]:
            self._console.print()

    def live(self, state: Row) -> None:
        self._table("Partitions", _PARTITIONS, state["partitions"])
        self._table("Nodes out of service", _NODES_OUT, _grouped(state["nodes_out"]))
        stored = sum(row["stored"] for row in state["gpu_nodes"])
        self._table("GPUs" + f" ({count(stored, 'node')} from InfluxDB)" * bool(stored), _GPU_NODES, state["gpu_nodes"])
        self._table("Jobs that hold idle GPUs", _IDLE_JOBS, state["idle_jobs"])
        self._table("Jobs that may be hung", _STALLED_JOBS, state["stalled_jobs"])
        self._table("Rooms", _ROOMS, state["rooms"])
        for problems, style in ((state["warnings"], "yellow"), (state["errors"], "red")):
            for subject, cause in problems.items():
                self._print(f"{subject}: {cause}", style)
