"""Keeps unsent points on disk, within `max_size` and `min_free`, and otherwise in memory."""

import errno
import logging
import os
import shutil
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from exporter.core.context import Context
from exporter.core.files import make_folder, remove_temp_files
from exporter.outputs.influxdb.spool.batch import MAX_TEXT_BYTES, SMALL_TEXT_BYTES, Batch, chunks, pack
from exporter.outputs.influxdb.spool.segments import Segment, SegmentDir, SegmentLock, folders, on_disk
from exporter.outputs.influxdb.status import DeliveryTracker
from exporter.outputs.influxdb.tiers import Tier
from exporter.sources.influxdb.settings import SpoolSettings

log = logging.getLogger(__name__)

MAX_BATCH_FILES = 200  # each is open while it is locked
MAX_MEMORY_BYTES = 4 * 2**20
_MERGE_FROM_FILES = 64
_BATCH_OVERHEAD_BYTES = 200


class LockedBatch(NamedTuple):
    """A batch that only its holder may send. Without a lock, it exists only in memory."""

    batch: Batch
    lock: SegmentLock | None


class _DrainFirst(OSError):
    """There is no room, but sending the backlog would make it."""


class Spool:
    """`evict` allows a method to drop the oldest points for room. It is for when sending has just failed."""

    def __init__(self, settings: SpoolSettings, context: Context, tracker: DeliveryTracker, tier: Tier) -> None:
        self.settings = settings
        self._free_share = tier.free_share
        backlog, refused, self._damaged = folders(context.state.folder, tier)
        self.backlog, self.refused = SegmentDir(backlog), SegmentDir(refused)
        self.lost = 0  # points that this process has evicted or found damaged
        self._failure_log = context.failure_log
        self._tracker = tracker
        self._memory: deque[Batch] = deque()
        self._memory_bytes = 0
        self._mutex = threading.RLock()

    @property
    def points_in_memory(self) -> int:
        with self._mutex:
            return sum(batch.points for batch in self._memory)

    def put(self, batch: Batch, *, evict: bool = False) -> LockedBatch | None:
        """Write the batch to disk, or else hold it in memory. None if another process has locked the new file."""
        try:
            with self._mutex:
                self.spill(evict=evict)
                self._make_room(batch, evict=evict)
                lock = self.backlog.add_locked(batch)
        except _DrainFirst:
            return LockedBatch(batch, None)
        except OSError as error:
            self._failure_log.failing(
                "spool",
                f"cannot write in {self.backlog.folder} ({error.strerror}), so points wait in memory only: "
                "free some space, make it writable for this user, or set state_dir",
            )
            return LockedBatch(batch, None)
        self._failure_log.working("spool")
        return LockedBatch(batch, lock) if lock else None

    def take(self, after: str = "", files: int = MAX_BATCH_FILES) -> list[LockedBatch]:
        """The next batches of the backlog: those in memory, or else the oldest files after the one named."""
        with self._mutex:
            batches: list[LockedBatch] = []
            room = MAX_TEXT_BYTES
            while self._memory and (not batches or (self._memory[0].text_bytes <= room and len(batches) < files)):
                batches.append(LockedBatch(self._pop_memory(), None))
                room -= batches[-1].batch.text_bytes
        # Files that cannot be removed would be sent again and again.
        if batches or not os.access(self.backlog.folder, os.W_OK):
            return batches
        self.refresh()
        return self._lock_files(self.backlog, self.backlog.oldest_first(after), files)

    def refresh(self) -> None:
        with suppress(OSError):
            self.backlog.refresh()
            self.refused.refresh()

    def release(self, batches: Iterable[LockedBatch]) -> None:
        """Return these batches to the backlog."""
        for batch, lock in batches:
            if lock:
                lock.release()
                continue
            with self._mutex:
                self._memory.append(batch)
                self._memory_bytes += len(batch.packed) + _BATCH_OVERHEAD_BYTES
                while self._memory_bytes > MAX_MEMORY_BYTES:
                    self._evicted(self._pop_memory().points, self.backlog)

    def remove(self, batches: Iterable[LockedBatch], refused: Mapping[str, list[bytes]], unsent: list[bytes]) -> None:
        """Remove sent batches, keeping the lines given. After an OSError the caller still holds them unchanged."""
        locks = [lock for _, lock in batches if lock]
        # What takes the place of a file needs no more room than that file had.
        if refused and locks:
            self.refused.add(_with_reasons(refused))
        elif refused:
            self._set_aside(_with_reasons(refused))
        if unsent and locks:
            self.backlog.add(pack(unsent), locks[0].segment)
        elif unsent:
            self.release([LockedBatch(pack(unsent), None)])
        for lock in locks:
            with suppress(OSError):  # then it is sent again, which is harmless
                self.backlog.remove(lock)
        if refused:
            self.merge(self.refused)

    def requeue_refused(self) -> int:
        """Move the refused lines to the backlog, and return their number. Raises OSError."""
        moved = 0
        self.backlog.refresh()
        self.refused.refresh()
        for segment in list(self.refused.oldest_first()):
            if (locked := self._open(self.refused, segment)) and locked.lock:
                if lines := [line for line in locked.batch.lines if not line.startswith(b"#")]:
                    self.backlog.add(pack(lines))
                self.refused.remove(locked.lock)
                moved += len(lines)
        return moved

    def spill(self, *, evict: bool = False) -> None:
        """Move what is in memory to the disk. Raises OSError."""
        with self._mutex:
            while self._memory:
                self._make_room(self._memory[0], evict=evict)
                self.backlog.add(self._memory[0])
                self._pop_memory()

    def close(self) -> None:
        with self._mutex:
            with suppress(OSError):
                self.spill()
            if lost := sum(self._pop_memory().points for _ in range(len(self._memory))):
                self._count_evicted(lost)
                self._failure_log.failing(
                    "spool size",
                    f"{lost:,} points are lost because they could be neither sent nor saved before the exit: "
                    "restore delivery, or free some space",
                )

    def remove_temp_files(self) -> None:
        for directory in (self.backlog, self.refused):
            remove_temp_files(directory.folder)

    def merge(self, directory: SegmentDir) -> None:
        """Join small files, so that a long outage leaves few. A kill midway leaves points twice, never none."""
        if len(small := directory.small_segments()) < _MERGE_FROM_FILES:
            return
        batches = self._lock_files(directory, small, MAX_BATCH_FILES)
        locks = [lock for _, lock in batches if lock]
        with suppress(OSError):
            if len(locks) > 1:
                directory.add(Batch.joined([batch for batch, _ in batches]), locks[0].segment)
                for lock in locks:
                    directory.remove(lock)
        self.release(batches)

    def _lock_files(self, directory: SegmentDir, segments: Iterable[Segment], files: int) -> list[LockedBatch]:
        """Lock intact files for one request: a large one, or as many small ones as fit."""
        batches: list[LockedBatch] = []
        room = MAX_TEXT_BYTES
        for segment in segments:
            size = segment.text_bytes if segment.text_bytes < SMALL_TEXT_BYTES else MAX_TEXT_BYTES
            if len(batches) == files or size > room:
                break
            if locked := self._open(directory, segment):
                batches.append(locked)
                room -= size
        return batches

    def _open(self, directory: SegmentDir, segment: Segment) -> LockedBatch | None:
        lock = None
        try:
            if not (lock := directory.lock(segment)):
                return None
            if (batch := lock.read()).intact:
                return LockedBatch(batch, lock)
            make_folder(self._damaged)
            lock.path.rename(self._damaged / segment.name)
            directory.forget(segment)
            self.lost += segment.points
            self._tracker.count(damaged=segment.points)
            log.warning("spool: a damaged file of %d points was moved to %s", segment.points, self._damaged)
        except OSError as error:
            cause = f"cannot use a file in {directory.folder} ({error.strerror})"
            self._failure_log.failing("spool files", f"{cause}: make the exporter's user its owner")
        if lock:
            lock.release()
        return None

    def _set_aside(self, batch: Batch) -> None:
        try:
            with self._mutex:
                self._make_room(batch, evict=False)
                self.refused.add(batch)
        except OSError:
            self._evicted(batch.points, self.refused)

    def _make_room(self, batch: Batch, *, evict: bool) -> None:
        """Raises OSError, and evicts nothing, if evicting would not make enough room."""
        make_folder(self.backlog.folder)
        self.backlog.refresh()
        self.refused.refresh()
        settings, size = self.settings, on_disk(len(batch.packed))
        if size > settings.max_size:
            raise OSError(errno.EFBIG, "one round is larger than spool.max_size")
        disk = shutil.disk_usage(self.backlog.folder)
        below_floor = int(settings.min_free * self._free_share) + size - disk.free if disk.total else 0
        used = self.backlog.disk_bytes + self.refused.disk_bytes
        excess = max(used + size - settings.max_size, below_floor)
        if excess <= 0:
            return
        if not evict and excess <= self.backlog.disk_bytes:
            raise _DrainFirst
        if evict:  # refused lines go first while they fill more than a tenth of the spool
            order = [(self.refused, used // 10), (self.backlog, 0), (self.refused, 0)]
        else:  # sending never removes refused lines, so they must not keep the spool full
            order = [(self.refused, settings.max_size // 10)]
        if excess > used or not (chosen := _oldest(excess, order)):
            cause = "less than spool.min_free is left" if below_floor > 0 else "spool.max_size is reached"
            raise OSError(errno.ENOSPC, cause)
        for segment, directory in chosen.items():
            if lock := directory.lock(segment):
                directory.remove(lock)
                self._evicted(segment.points, directory)

    def _pop_memory(self) -> Batch:
        batch = self._memory.popleft()
        self._memory_bytes -= len(batch.packed) + _BATCH_OVERHEAD_BYTES
        return batch

    def _count_evicted(self, points: int) -> None:
        self.lost += points
        self._tracker.count(evicted=points)

    def _evicted(self, points: int, directory: SegmentDir) -> None:
        self._count_evicted(points)
        fix = "free some space, or raise spool.max_size"
        if directory is self.refused:
            self._failure_log.failing("refused lines", f"the spool is full, so some refused lines are lost: {fix}")
        else:
            cause = "the spool is full, so the oldest points are lost"
            self._failure_log.failing("spool size", f"{cause}: restore delivery, {fix}")


def _with_reasons(refused: Mapping[str, list[bytes]]) -> Batch:
    """Each reason is a comment before its lines."""
    batches = [pack(chunk, f"# {reason}\n".encode()) for reason, lines in refused.items() for chunk in chunks(lines)]
    return Batch.joined(batches)


def _oldest(size: int, order: Iterable[tuple[SegmentDir, int]]) -> dict[Segment, SegmentDir]:
    """Files that free `size` bytes, or none. Each directory in `order` comes with the bytes that it keeps."""
    chosen: dict[Segment, SegmentDir] = {}
    for directory, reserved in order:
        left = directory.disk_bytes
        for segment in directory.oldest_first():
            if size <= 0 or left <= reserved:
                break
            left -= segment.disk_bytes
            if segment not in chosen and directory.is_free(segment):
                chosen[segment] = directory
                size -= segment.disk_bytes
    return chosen if size <= 0 else {}
