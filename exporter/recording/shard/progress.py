"""Shows the shards' progress: a live table in a terminal, and a line for each change in a log."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich import box
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from exporter.core.errors import excerpt
from exporter.recording.report import formatting, terminal
from exporter.recording.shard.plan import DONE
from exporter.recording.shard.run import ShardRunner


@contextmanager
def display(shards: ShardRunner, print_lines: Callable[[str], None]) -> Iterator[Callable[[], None]]:
    """Yield the function that updates the display."""
    console = terminal.console()
    if not console.is_interactive:
        shards.recorder.print_lines = print_lines
        yield _line_printer(shards, print_lines)
        return
    live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)

    def show() -> None:
        with suppress(OSError):  # the terminal has gone, and the shards must still be ended
            live.update(_table(shards), refresh=True)

    live.start()
    try:
        yield show
    finally:
        with suppress(OSError):
            live.stop()


def _line_printer(shards: ShardRunner, print_lines: Callable[[str], None]) -> Callable[[], None]:
    printed: dict[int, str | None] = {}

    def show() -> None:
        for span in shards.recorder.run.shards:
            name = f"[shard {span.shard}] GPU {span.gpu}, seeds {span.seeds}"
            if span.shard not in printed:
                print_lines(f"{name}: started")
            if span.end is not None and not printed.get(span.shard):
                done = sum(shard.outcome == DONE for shard in shards.plan.shards)
                took = formatting.duration(span.end - span.start)
                print_lines(f"{name}: {span.outcome} ({took}; {done} of {len(shards.plan.shards)} done)")
            printed[span.shard] = span.outcome

    return show


def _last_line(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - 1024))
        text = file.read(1024).decode(errors="replace").strip().replace("\r", "\n")
        return excerpt(Text.from_ansi(text.rpartition("\n")[2]).plain, 200)
    return ""


def _table(shards: ShardRunner) -> Table:
    names = ("Shard", "GPU", "Seeds", "State", "Time", "Busy")
    last = Column("Log", ratio=1, no_wrap=True)
    table = Table(
        *(Column(name, no_wrap=True) for name in names), last, box=box.SIMPLE_HEAD, show_edge=False, expand=True
    )
    spans = {span.shard: span for span in shards.recorder.run.shards}
    busy = {str(index): card.utilization for index, card in shards.recorder.latest.items()}
    for shard in shards.plan.shards:
        if not (span := spans.get(shard.number)):
            table.add_row(str(shard.number), "", shard.seeds, "done earlier" if shard.outcome == DONE else "waiting")
            continue
        state = span.outcome or ("stopping" if shards.stopped_by else "running")
        percent = None if span.outcome else busy.get(span.gpu)
        table.add_row(
            str(shard.number),
            span.gpu,
            shard.seeds,
            Text(excerpt(state, 30), style={DONE: "green", "running": "cyan"}.get(state, "red")),
            formatting.duration((span.end or shards.recorder.elapsed) - span.start),
            "" if percent is None else f"{percent:.0f} %",
            Text(_last_line(shard.log(shards.job.out))),
        )
    return table
