"""Where points wait: on disk within a cap and a floor, else in memory."""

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
from exporter.core.files import make_folder, remove_drafts
from exporter.outputs.influxdb.spool.batch import MAX_TEXT_BYTES, SMALL_TEXT_BYTES, Batch, pack, runs
from exporter.outputs.influxdb.spool.segments import Claim, Entry, Shelf, folders, on_disk
from exporter.outputs.influxdb.status import DeliveryTracker
from exporter.sources.influxdb.settings import SpoolSettings

log = logging.getLogger(__name__)

MAX_BATCH_FILES = 200  # each is open while it is claimed
MAX_MEMORY_BYTES = 4 * 2**20
_MERGE_FROM_FILES = 64
_PARCEL_OVERHEAD_BYTES = 200


class Held(NamedTuple):
    """A parcel that only its holder may send. With no claim, it is in memory alone."""

    parcel: Batch
    claim: Claim | None


class _SendFirst(OSError):
    """There is no room, but sending the backlog would make it."""


class Spool:
    """`evict` allows a method to drop the oldest points for room. It is for when sending has just failed."""

    def __init__(self, settings: SpoolSettings, context: Context, tracker: DeliveryTracker) -> None:
        self.settings = settings
        waiting, refused, self._damaged = folders(context.state.folder)
        self.waiting, self.refused = Shelf(waiting), Shelf(refused)
        self.lost = 0  # points that this process has evicted or found damaged
        self._failure_log = context.failure_log
        self._tracker = tracker
        self._memory: deque[Batch] = deque()
        self._memory_bytes = 0
        self._mutex = threading.RLock()

    @property
    def points_in_memory(self) -> int:
        with self._mutex:
            return sum(parcel.points for parcel in self._memory)

    def put(self, parcel: Batch, *, evict: bool = False) -> Held | None:
        """On disk if the disk takes it. None if another process has taken the file up already."""
        try:
            with self._mutex:
                self.spill(evict=evict)
                self._make_room(parcel, evict=evict)
                claim = self.waiting.add_claimed(parcel)
        except _SendFirst:
            return Held(parcel, None)
        except OSError as error:
            self._failure_log.failing(
                "spool",
                f"cannot write in {self.waiting.folder} ({error.strerror}), so points wait in memory only: "
                "free some space, make it writable for this user, or set state_dir",
            )
            return Held(parcel, None)
        self._failure_log.working("spool")
        return Held(parcel, claim) if claim else None

    def take(self, after: str = "", files: int = MAX_BATCH_FILES) -> list[Held]:
        """The next batch of the backlog: what is in memory, else the oldest files after the one named."""
        with self._mutex:
            batch: list[Held] = []
            room = MAX_TEXT_BYTES
            while self._memory and (not batch or (self._memory[0].text_bytes <= room and len(batch) < files)):
                batch.append(Held(self._recall(), None))
                room -= batch[-1].parcel.text_bytes
        # What cannot be removed would be sent for ever.
        if batch or not os.access(self.waiting.folder, os.W_OK):
            return batch
        with suppress(OSError):
            self.waiting.refresh()
        return self._gather(self.waiting, self.waiting.oldest_first(after), files)

    def keep(self, batch: Iterable[Held]) -> None:
        """Leave these in the backlog."""
        for parcel, claim in batch:
            if claim:
                claim.release()
                continue
            with self._mutex:
                self._memory.append(parcel)
                self._memory_bytes += len(parcel.packed) + _PARCEL_OVERHEAD_BYTES
                while self._memory_bytes > MAX_MEMORY_BYTES:
                    self._evicted(self._recall().points, self.waiting)

    def remove(self, batch: Iterable[Held], refused: Mapping[str, list[bytes]], unsent: list[bytes]) -> None:
        """These are stored, but for the lines given. After an OSError the batch is whole, and still the caller's."""
        claims = [claim for _, claim in batch if claim]
        # What takes the place of a file needs no more room than that file had.
        if refused and claims:
            self.refused.add(_under_reasons(refused))
        elif refused:
            self._set_aside(_under_reasons(refused))
        if unsent and claims:
            self.waiting.add(pack(unsent), claims[0].entry)
        elif unsent:
            self.keep([Held(pack(unsent), None)])
        for claim in claims:
            with suppress(OSError):  # then it is sent again, which is harmless
                self.waiting.remove(claim)
        if refused:
            self.merge(self.refused)

    def requeue_refused(self) -> int:
        """Move the refused lines to the backlog, and return their number. Raises OSError."""
        moved = 0
        self.waiting.refresh()
        self.refused.refresh()
        for entry in list(self.refused.oldest_first()):
            if (held := self._open(self.refused, entry)) and held.claim:
                if lines := [line for line in held.parcel.lines if not line.startswith(b"#")]:
                    self.waiting.add(pack(lines))
                self.refused.remove(held.claim)
                moved += len(lines)
        return moved

    def spill(self, *, evict: bool = False) -> None:
        """Move what is in memory to the disk. Raises OSError."""
        with self._mutex:
            while self._memory:
                self._make_room(self._memory[0], evict=evict)
                self.waiting.add(self._memory[0])
                self._recall()

    def close(self) -> None:
        with self._mutex:
            with suppress(OSError):
                self.spill()
            if lost := sum(self._recall().points for _ in range(len(self._memory))):
                self._count_evicted(lost)
                self._failure_log.failing(
                    "spool size",
                    f"{lost:,} points are lost, since neither InfluxDB nor the disk took them before the exit: "
                    "restore delivery, or free some space",
                )

    def sweep(self) -> None:
        for shelf in (self.waiting, self.refused):
            remove_drafts(shelf.folder)

    def merge(self, shelf: Shelf) -> None:
        """Join small files, so that a long outage leaves few. A kill midway leaves points twice, never none."""
        if len(small := shelf.small()) < _MERGE_FROM_FILES:
            return
        batch = self._gather(shelf, small, MAX_BATCH_FILES)
        claims = [claim for _, claim in batch if claim]
        with suppress(OSError):
            if len(claims) > 1:
                shelf.add(Batch.joined([parcel for parcel, _ in batch]), claims[0].entry)
                for claim in claims:
                    shelf.remove(claim)
        self.keep(batch)

    def _gather(self, shelf: Shelf, entries: Iterable[Entry], files: int) -> list[Held]:
        """Claim whole files for one request: a large one, or as many small ones as fit."""
        batch: list[Held] = []
        room = MAX_TEXT_BYTES
        for entry in entries:
            share = entry.text_bytes if entry.text_bytes < SMALL_TEXT_BYTES else MAX_TEXT_BYTES
            if len(batch) == files or share > room:
                break
            if held := self._open(shelf, entry):
                batch.append(held)
                room -= share
        return batch

    def _open(self, shelf: Shelf, entry: Entry) -> Held | None:
        claim = None
        try:
            if not (claim := shelf.claim(entry)):
                return None
            if (parcel := claim.read()).whole:
                return Held(parcel, claim)
            make_folder(self._damaged)
            claim.path.rename(self._damaged / entry.name)
            shelf.forget(entry)
            self.lost += entry.points
            self._tracker.count(damaged=entry.points)
            log.warning("spool: a damaged file of %d points was moved to %s", entry.points, self._damaged)
        except OSError as error:
            self._failure_log.failing(
                "spool files", f"cannot use a file in {shelf.folder} ({error.strerror}): give it to this user"
            )
        if claim:
            claim.release()
        return None

    def _set_aside(self, parcel: Batch) -> None:
        try:
            with self._mutex:
                self._make_room(parcel, evict=False)
                self.refused.add(parcel)
        except OSError:
            self._evicted(parcel.points, self.refused)

    def _make_room(self, parcel: Batch, *, evict: bool) -> None:
        """Raises OSError, and evicts nothing, if evicting would not make enough room."""
        make_folder(self.waiting.folder)
        self.waiting.refresh()
        self.refused.refresh()
        settings, size = self.settings, on_disk(len(parcel.packed))
        if size > settings.max_size:
            raise OSError(errno.EFBIG, "one round is larger than spool.max_size")
        disk = shutil.disk_usage(self.waiting.folder)
        below_floor = settings.min_free + size - disk.free if disk.total else 0
        used = self.waiting.disk_bytes + self.refused.disk_bytes
        excess = max(used + size - settings.max_size, below_floor)
        if excess <= 0:
            return
        if not evict and excess <= self.waiting.disk_bytes:
            raise _SendFirst
        if evict:  # refused lines go first while they fill more than a tenth of the spool
            order = [(self.refused, used // 10), (self.waiting, 0), (self.refused, 0)]
        else:  # no sending removes refused lines, so they must not keep the spool full
            order = [(self.refused, settings.max_size // 10)]
        if excess > used or not (chosen := _oldest(excess, order)):
            cause = "less than spool.min_free is left" if below_floor > 0 else "spool.max_size is reached"
            raise OSError(errno.ENOSPC, cause)
        for entry, shelf in chosen.items():
            if claim := shelf.claim(entry):
                shelf.remove(claim)
                self._evicted(entry.points, shelf)

    def _recall(self) -> Batch:
        parcel = self._memory.popleft()
        self._memory_bytes -= len(parcel.packed) + _PARCEL_OVERHEAD_BYTES
        return parcel

    def _count_evicted(self, points: int) -> None:
        self.lost += points
        self._tracker.count(evicted=points)

    def _evicted(self, points: int, shelf: Shelf) -> None:
        self._count_evicted(points)
        fix = "free some space, or raise spool.max_size"
        if shelf is self.refused:
            self._failure_log.failing("refused lines", f"there is no room to keep them all, so some are lost: {fix}")
        else:
            cause = "there is no room for all that waits, so the oldest points are lost"
            self._failure_log.failing("spool size", f"{cause}: restore delivery, {fix}")


def _under_reasons(refused: Mapping[str, list[bytes]]) -> Batch:
    """Each reason is a comment before its lines."""
    return Batch.joined([pack(run, f"# {why}\n".encode()) for why, lines in refused.items() for run in runs(lines)])


def _oldest(size: int, order: Iterable[tuple[Shelf, int]]) -> dict[Entry, Shelf]:
    """Files that free `size` bytes, or none. Each shelf in `order` comes with the bytes that it keeps."""
    chosen: dict[Entry, Shelf] = {}
    for shelf, spared in order:
        left = shelf.disk_bytes
        for entry in shelf.oldest_first():
            if size <= 0 or left <= spared:
                break
            left -= entry.disk_bytes
            if entry not in chosen and shelf.is_free(entry):
                chosen[entry] = shelf
                size -= entry.disk_bytes
    return chosen if size <= 0 else {}
