"""The delivery counters in `delivery.json`, which the spool does not depend on, and the status of delivery."""

import threading
from collections import Counter
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import msgspec

from exporter.core.errors import Failure
from exporter.core.state import State
from exporter.outputs.influxdb.spool.segments import Segment, SegmentDir, folders
from exporter.outputs.influxdb.tiers import RAW, Tier, tiers_in


class _Totals(msgspec.Struct):
    """The counters are in points, over all runs that share the state folder. Times are epoch seconds."""

    stored: int = 0
    refused: int = 0
    evicted: int = 0
    damaged: int = 0
    ok: bool | None = None  # whether the last attempt to send a round succeeded; None before the first
    last_delivery: float | None = None
    last_error: str | None = None
    last_error_time: float | None = None


class DeliveryState(_Totals):
    last_refusal_time: float | None = None
    # The retry state that the next run starts from. It applies only to this destination.
    destination: str = ""
    not_before: float = 0
    request_bytes: int | None = None
    grow_after: int = 1
    resume_after: str = ""


class DeliveryTracker:
    """Collects changes in memory, and adds them to what other processes have saved."""

    def __init__(self, state: State, tier: Tier = RAW) -> None:
        self._file = state.file(tier.state_file, DeliveryState)
        self._counts: Counter[str] = Counter()
        self._values: dict[str, object] = {}
        self._mutex = threading.RLock()

    def count(self, **points: int) -> None:
        with self._mutex:
            self._counts.update(points)

    def set(self, **values: object) -> None:
        with self._mutex:
            self._values |= values

    def current(self) -> DeliveryState:
        with self._mutex:
            saved = self._file.load() or DeliveryState()
            sums = {name: getattr(saved, name) + count for name, count in self._counts.items()}
            return msgspec.structs.replace(saved, **sums, **self._values)

    def save(self) -> None:
        if self._counts or self._values:
            with self._file.locked(), self._mutex:
                self._file.save(self.current())
                self._counts.clear()
                self._values.clear()


class DeliveryStatus(_Totals, kw_only=True):
    backlog_points: int
    backlog_bytes: int
    backlog_files: int
    backlog_since: int | None  # when its oldest file was written
    set_aside_points: int  # refused, and kept


def status_of(
    state: DeliveryState,
    backlog: SegmentDir,
    refused: SegmentDir,
    pending: Set[Segment] = frozenset(),
    in_memory: int = 0,
) -> DeliveryStatus:
    """The `pending` files are about to be sent for the first time, so they do not count as backlog."""
    return DeliveryStatus(
        **{name: getattr(state, name) for name in _Totals.__struct_fields__},
        backlog_points=max(0, backlog.points - sum(segment.points for segment in pending)) + in_memory,
        backlog_bytes=max(0, backlog.disk_bytes - sum(segment.disk_bytes for segment in pending)),
        backlog_files=max(0, len(backlog) - len(pending)),
        backlog_since=next((segment.written for segment in backlog.oldest_first() if segment not in pending), None),
        set_aside_points=refused.points,
    )


def read_segments(folder: Path) -> SegmentDir:
    directory = SegmentDir(folder)
    try:
        directory.refresh()
    except OSError as error:
        raise Failure(f"cannot read {folder} ({error.strerror}): run as the exporter's user, or as root") from None
    return directory


def read_status(state_dir: Path, tier: Tier = RAW) -> DeliveryStatus:
    """Changes nothing and takes no lock. Raises Failure if this user may not read the spool."""
    backlog, refused, _ = folders(state_dir, tier)
    state = DeliveryTracker(State(state_dir, dry=True), tier).current()
    return status_of(state, read_segments(backlog), read_segments(refused))


def read_statuses(state_dir: Path) -> dict[Tier, DeliveryStatus]:
    return {tier: read_status(state_dir, tier) for tier in tiers_in(state_dir)}


def combined(statuses: Mapping[Tier, DeliveryStatus]) -> DeliveryStatus:
    """As one, so that whatever watches delivery watches both tiers. The error is that of a tier that is failing."""

    def known(name: str) -> list[Any]:
        return [value for status in statuses.values() if (value := getattr(status, name)) is not None]

    tier, worst = max(statuses.items(), key=lambda item: (item[1].ok is False, item[1].last_error_time or 0))
    sums = {field.name: sum(known(field.name)) for field in msgspec.structs.fields(worst) if field.type is int}
    return msgspec.structs.replace(
        worst,
        **sums,
        ok=min(known("ok"), default=None),
        last_delivery=max(known("last_delivery"), default=None),
        backlog_since=min(known("backlog_since"), default=None),
        last_error=f"{tier.prefix}points: {worst.last_error}" if tier.prefix and worst.last_error else worst.last_error,
    )
