"""What `spool` shows and does."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from exporter.agent.config import Config
from exporter.core.config.load import check_secrets
from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure, excerpt
from exporter.core.wording import count, local_time
from exporter.outputs.influxdb.spool.batch import Batch
from exporter.outputs.influxdb.spool.segments import folders
from exporter.outputs.influxdb.status import DeliveryStatus, combined, read_segments, read_status, read_statuses
from exporter.outputs.influxdb.tiers import LONG_TERM, Tier, tiers_in

_REASONS_SHOWN = 10
_RESEND_SECONDS = 3600


@dataclass
class _Refusal:
    reason: bytes
    example: bytes
    points: int = 0


def _time(epoch: float | None) -> str:
    return local_time(epoch) if epoch else "never"


def _size(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size // 1024} KiB"


def refused_text(state_dir: Path, tier: Tier) -> Iterator[bytes]:
    """Each intact file of refused lines, oldest first. It takes no lock, so it blocks no exporter."""
    directory = read_segments(folders(state_dir, tier).refused)
    for segment in directory.oldest_first():
        path = directory.folder / segment.name
        try:
            batch = Batch(path.read_bytes(), segment.points, segment.text_bytes)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise Failure(f"cannot read {path} ({error.strerror}): run as the exporter's user, or as root") from None
        if batch.intact:
            yield batch.text


def _refusals(state_dir: Path, tier: Tier) -> list[_Refusal]:
    """Grouped by the start of the reason, because the rest quotes a line or a count."""
    groups: dict[bytes, _Refusal] = {}
    for text in refused_text(state_dir, tier):
        for block in (b"\n" + text).split(b"\n# ")[1:]:
            reason, *lines = block.rstrip(b"\n").split(b"\n")
            kind = reason.partition(b"'")[0].translate(None, b"0123456789")[:160]
            groups.setdefault(kind, _Refusal(reason, b"".join(lines[:1]))).points += len(lines)
    return sorted(groups.values(), key=lambda group: -group.points)


def _backlog(status: DeliveryStatus) -> str:
    if not status.backlog_files:
        return "empty"
    files, since = count(status.backlog_files, "file"), _time(status.backlog_since)
    return f"{count(status.backlog_points, 'point')} in {files}, {_size(status.backlog_bytes)}, since {since}"


def overview(config: Config) -> Iterator[str]:
    for tier in tiers_in(config.state_dir):
        if tier is LONG_TERM and config.influxdb:
            target = config.influxdb.long_term_target
            why = "" if target else ", since the config has no [influxdb.long_term]"
            yield f"\nLong-term points go to {(target or config.influxdb).target}{why}."
        elif tier is LONG_TERM:
            yield ""
        yield from _tier_overview(config, tier)


def _tier_overview(config: Config, tier: Tier) -> Iterator[str]:
    status, where = read_status(config.state_dir, tier), folders(config.state_dir, tier)
    absent = "" if os.path.isdir(where.backlog) else "; nothing has been spooled here"
    yield f"Spool          {where.backlog} (up to {_size(config.spool.max_size)}{absent})"
    yield f"Backlog        {_backlog(status)}"
    yield f"Last delivery  {_time(status.last_delivery)}"
    if status.last_error:
        yield f"Last error     {_time(status.last_error_time)}: {excerpt(status.last_error, 600)}"
    yield (
        f"Totals         {status.stored:,} points stored, {status.refused:,} refused, "
        f"{status.evicted:,} evicted, {status.damaged:,} damaged"
    )
    if damaged := len(read_segments(where.damaged)):
        yield f"Damaged files  {damaged:,} in {where.damaged}"
    yield f"Set aside      {count(status.set_aside_points, 'refused point')}"
    refusals = _refusals(config.state_dir, tier)
    for group in refusals[:_REASONS_SHOWN]:
        yield f"\n{group.points:>9,}  {excerpt(group.reason, 400)}\n  such as  {excerpt(group.example, 200)}"
    if refusals[_REASONS_SHOWN:]:
        yield f"\n{sum(group.points for group in refusals[_REASONS_SHOWN:]):>9,}  for other reasons"
    if refusals:
        yield "\nPrint them with --refused. After fixing the cause, send them again with --resend."


def resend(config: Config) -> tuple[str, bool]:
    """Send the refused lines with the whole backlog. Returns a summary, and whether all was stored."""
    from exporter.outputs.influxdb.router import Router

    if not config.influxdb:
        raise ConfigError("--resend needs a config with [influxdb]: pass the exporter's config with --config")
    check_secrets(config.influxdb)
    context = Context.open(config.state_dir, once=True, interactive=True)
    before = combined(read_statuses(config.state_dir))
    router = Router(config.influxdb, replace(config.spool, drain_time=_RESEND_SECONDS), context)
    moved = 0
    try:
        for output in router.outputs().values():
            try:
                moved += output.spool.requeue_refused()
            except OSError as error:
                hint = "run as the exporter's user or as root, and check that the disk has free space"
                raise Failure(f"cannot write in {output.spool.backlog.folder} ({error.strerror}): {hint}") from None
        ok = router.flush()
    finally:
        router.close(Deadline(1))
    after = combined(read_statuses(config.state_dir))
    lost = after.evicted + after.damaged - before.evicted - before.damaged
    return (
        f"{count(moved, 'refused point')} went back into the backlog. "
        f"Stored: {after.stored - before.stored:,}. Refused: {after.refused - before.refused:,}. "
        f"Still waiting: {after.backlog_points:,}." + (f" Lost: {lost:,}." if lost else "")
    ), ok and not after.set_aside_points
