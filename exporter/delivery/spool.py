"""Where points wait: on disk within a cap and a floor, else in memory."""

import errno
import logging
import os
import shutil
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from exporter.context import Context
from exporter.delivery.parcel import MAX_TEXT_BYTES, SMALL_TEXT_BYTES, Parcel, pack, runs
from exporter.delivery.record import Recorder
from exporter.delivery.settings import SpoolSettings
from exporter.delivery.shelf import Claim, Entry, Shelf, on_disk
from exporter.state import make_folder

log = logging.getLogger(__name__)

MAX_BATCH_FILES = 200  # each is open while it is claimed
MAX_MEMORY_BYTES = 4 * 2**20
_MERGE_FROM_FILES = 64
_PARCEL_OVERHEAD_BYTES = 200


class Folders(NamedTuple):
    waiting: Path
    refused: Path
    damaged: Path


def folders(state_dir: Path) -> Folders:
    return Folders(state_dir / "spool", state_dir / "spool/refused", state_dir / "spool/damaged")


class Held(NamedTuple):
    """A parcel that only its holder may send. With no claim, it is in memory alone."""

    parcel: Parcel
    claim: Claim | None


class Spool:
    def __init__(self, settings: SpoolSettings, context: Context, recorder: Recorder) -> None:
        self.settings = settings
        self._folders = folders(context.state.folder)
        self.waiting = Shelf(self._folders.waiting)
        self.refused = Shelf(self._folders.refused)
        self._notices = context.notices
        self._recorder = recorder
        self._memory: deque[Parcel] = deque()
        self._memory_bytes = 0
        self._mutex = threading.RLock()

    @property
    def points_in_memory(self) -> int:
        with self._mutex:
            return sum(parcel.points for parcel in self._memory)

    def put(self, parcel: Parcel) -> Held | None:
        """On disk if the disk takes it. None if another process has taken the file up already."""
        try:
            with self._mutex:
                self.spill()
                self._make_room(parcel)
                claim = self.waiting.add_claimed(parcel)
        except OSError as error:
            self._notices.failing(
                "spool",
                f"cannot write in {self.waiting.folder} ({error.strerror}), so points wait in memory only: "
                "free some space, make it writable for this user, or set state_dir",
            )
            return Held(parcel, None)
        self._notices.working("spool")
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
        return self.gather(self.waiting, self.waiting.oldest_first(after), files)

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
                    self._evicted(self._recall().points)

    def remove(self, batch: Iterable[Held], unsent: list[bytes]) -> None:
        """These are done with, but for the lines `unsent`."""
        claims = [claim for _, claim in batch if claim]
        if unsent:
            rest = pack(unsent)
            try:
                self._write(self.waiting, rest, claims[0].entry if claims else None)
            except OSError:
                self.keep([Held(rest, None)])
        for claim in claims:
            with suppress(OSError):  # then it is sent again, which is harmless
                self.waiting.remove(claim)

    def set_aside(self, refused: Mapping[str, list[bytes]]) -> None:
        """Each reason is a comment before its lines."""
        groups = [pack(run, f"# {reason}\n".encode()) for reason, lines in refused.items() for run in runs(lines)]
        parcel = Parcel.joined(groups)
        try:
            self._write(self.refused, parcel)
        except OSError:
            self._evicted(parcel.points, quietly=True)
        self.merge(self.refused)

    def spill(self) -> None:
        """Move what is in memory to the disk. Raises OSError."""
        with self._mutex:
            while self._memory:
                self._write(self.waiting, self._memory[0])
                self._recall()

    def close(self) -> None:
        with suppress(OSError):
            self.spill()
        if lost := self.points_in_memory:
            self._memory.clear()
            self._evicted(lost)

    def merge(self, shelf: Shelf) -> None:
        """Join small files, so that a long outage leaves few. A kill midway leaves points twice, never none."""
        if len(small := shelf.small()) < _MERGE_FROM_FILES:
            return
        batch = self.gather(shelf, small, MAX_BATCH_FILES)
        claims = [claim for _, claim in batch if claim]
        with suppress(OSError):
            if len(claims) > 1:
                shelf.add(Parcel.joined([parcel for parcel, _ in batch]), claims[0].entry)
                for claim in claims:
                    shelf.remove(claim)
        self.keep(batch)

    def gather(self, shelf: Shelf, entries: Iterable[Entry], files: int) -> list[Held]:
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
            make_folder(self._folders.damaged)
            claim.path.rename(self._folders.damaged / entry.name)
            shelf.forget(entry)
            self._recorder.count(damaged=entry.points)
            log.warning("spool: a damaged file of %d points was moved to %s", entry.points, self._folders.damaged)
        except OSError as error:
            self._notices.failing(
                "spool files", f"cannot use a file in {shelf.folder} ({error.strerror}): give it to this user"
            )
        if claim:
            claim.release()
        return None

    def _write(self, shelf: Shelf, parcel: Parcel, like: Entry | None = None) -> None:
        with self._mutex:
            self._make_room(parcel)
            shelf.add(parcel, like)

    def _make_room(self, parcel: Parcel) -> None:
        """Evict the oldest, taking refused lines first while they fill more than a tenth of the spool."""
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
        freed = 0
        for shelf, spared in ((self.refused, used // 10), (self.waiting, 0), (self.refused, 0)):
            for entry in shelf.oldest_first():
                if freed >= excess or shelf.disk_bytes <= spared:
                    break
                with suppress(PermissionError):
                    if claim := shelf.claim(entry):
                        shelf.remove(claim)
                        self._evicted(entry.points, quietly=shelf is self.refused)
                        freed += entry.disk_bytes
        if freed < below_floor:
            raise OSError(errno.ENOSPC, "less than spool.min_free is left")

    def _recall(self) -> Parcel:
        parcel = self._memory.popleft()
        self._memory_bytes -= len(parcel.packed) + _PARCEL_OVERHEAD_BYTES
        return parcel

    def _evicted(self, points: int, *, quietly: bool = False) -> None:
        """`quietly` is for refused lines, which have had their notice."""
        self._recorder.count(evicted=points)
        if quietly:
            return
        self._notices.failing(
            "spool size",
            "there is no room for all that waits, so the oldest points are lost: "
            "restore delivery, free some space, or raise spool.max_size",
        )
