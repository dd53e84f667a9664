"""How delivery stands, from `state_dir` alone."""

from collections.abc import Set
from pathlib import Path

import msgspec

from exporter.core.errors import Failure
from exporter.core.state import State
from exporter.outputs.influxdb.record import Record, record_file
from exporter.outputs.influxdb.spool.segments import Entry, Shelf
from exporter.outputs.influxdb.spool.spool import folders


class Report(msgspec.Struct, frozen=True):
    """Times are epoch seconds. The last four count points, since the state folder was made."""

    ok: bool | None  # whether the last attempt to send a round was answered well; None before the first
    last_delivery: float | None
    last_error: str | None
    last_error_time: float | None
    backlog_points: int
    backlog_bytes: int
    backlog_files: int
    backlog_since: int | None  # when its oldest file was written
    set_aside_points: int  # refused, and kept
    stored: int
    refused: int
    evicted: int
    damaged: int


def report_of(
    record: Record, waiting: Shelf, refused: Shelf, coming: Set[Entry] = frozenset(), in_memory: int = 0
) -> Report:
    """`coming`: files that are not late, and so no backlog."""
    return Report(
        ok=record.ok,
        last_delivery=record.last_delivery,
        last_error=record.last_error,
        last_error_time=record.last_error_time,
        backlog_points=max(0, waiting.points - sum(entry.points for entry in coming)) + in_memory,
        backlog_bytes=max(0, waiting.disk_bytes - sum(entry.disk_bytes for entry in coming)),
        backlog_files=max(0, len(waiting) - len(coming)),
        backlog_since=next((entry.written for entry in waiting.oldest_first() if entry not in coming), None),
        set_aside_points=refused.points,
        stored=record.stored,
        refused=record.refused,
        evicted=record.evicted,
        damaged=record.damaged,
    )


def read_shelf(folder: Path) -> Shelf:
    shelf = Shelf(folder)
    try:
        shelf.refresh()
    except OSError as error:
        raise Failure(f"cannot read {folder} ({error.strerror}): run as the exporter's user, or as root") from None
    return shelf


def read_report(state_dir: Path) -> Report:
    """Changes nothing and takes no lock. Raises Failure if this user may not read the spool."""
    waiting, refused, _ = folders(state_dir)
    record = record_file(State(state_dir, dry=True)).load() or Record()
    return report_of(record, read_shelf(waiting), read_shelf(refused))
