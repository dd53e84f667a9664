"""A folder of immutable gzip files. The names hold all metadata, and processes share the files by locking them."""

import bisect
import fcntl
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.files import write_atomically
from exporter.outputs.influxdb.spool.batch import SMALL_TEXT_BYTES, Batch
from exporter.outputs.influxdb.tiers import RAW, Tier

_NAME = re.compile(r"([0-9]{12})-([0-9]{1,11})-([0-9]{1,9})-([0-9]{1,9})-[0-9a-f]+\.v1\.ns\.lp\.gz")
_BLOCK_BYTES = 4096
_LISTED_PER_SECOND = 100


class Folders(NamedTuple):
    backlog: Path
    refused: Path
    damaged: Path


def folders(state_dir: Path, tier: Tier = RAW) -> Folders:
    backlog = state_dir / tier.folder
    return Folders(backlog, backlog / "refused", backlog / "damaged")


class Segment(NamedTuple):
    name: str  # starts with the sequence, so segments sort oldest first whatever the clock did
    sequence: int
    written: int
    points: int
    text_bytes: int
    disk_bytes: int


def on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


class SegmentLock:
    """While it is held, no other process or thread sends, merges or evicts this file. A kill releases it."""

    def __init__(self, segment: Segment, path: Path) -> None:
        """Raises BlockingIOError if the file is locked, and FileNotFoundError if it is gone."""
        self.segment = segment
        self.path = path
        flags = os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            descriptor = os.open(path, flags | os.O_RDWR)  # NFS locks only what is open for writing
        except PermissionError:
            descriptor = os.open(path, flags)
        self._file = open(descriptor, "rb", buffering=0)  # noqa: SIM115
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise
            except OSError:
                pass  # a file system without locks: at worst a point is sent twice
            path.lstat()
        except OSError:
            self.release()
            raise

    def read(self) -> Batch:
        self._file.seek(0)
        size = min(os.fstat(self._file.fileno()).st_size, 2 * self.segment.text_bytes + _BLOCK_BYTES)
        return Batch(self._file.read(size), self.segment.points, self.segment.text_bytes)

    def release(self) -> None:
        self._file.close()


class SegmentDir:
    """Keeps an index of the folder, so that a round's cost does not grow with the files in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.points = 0
        self.disk_bytes = 0
        self._segments: list[Segment] = []
        self._small: set[Segment] = set()
        self._sequence = 0
        self._listed = Deadline(0)
        self._mutex = threading.RLock()

    def __len__(self) -> int:
        return len(self._segments)

    def refresh(self) -> None:
        """Pick up other processes' changes. The more files there are, the less often it looks. Raises OSError."""
        with self._mutex:
            if not self._listed.passed:
                return
            try:
                names = set(os.listdir(self.folder))
            except (FileNotFoundError, NotADirectoryError):
                names = set()
            self._listed = Deadline(len(names) // _LISTED_PER_SECOND)
            for segment in [segment for segment in self._segments if segment.name not in names]:
                self.forget(segment)
            for name in sorted(names.difference(segment.name for segment in self._segments)):
                with suppress(FileNotFoundError):
                    self._index(name)

    def add(self, batch: Batch, like: Segment | None = None) -> Segment:
        """Write a file at the end of the order, or at the position of `like`. Raises OSError."""
        with self._mutex:
            self._sequence += not like
            sequence, written = (like.sequence, like.written) if like else (self._sequence, int(time.time()))
            name = f"{sequence:012}-{written}-{batch.points}-{batch.text_bytes}-{os.urandom(4).hex()}.v1.ns.lp.gz"
            write_atomically(self.folder / name, batch.packed)
            segment = Segment(name, sequence, written, batch.points, batch.text_bytes, on_disk(len(batch.packed)))
            self._insert(segment)
        return segment

    def add_locked(self, batch: Batch) -> SegmentLock | None:
        """Add a file and lock it before another thread can. None if another process locked it first."""
        with self._mutex:
            return self.lock(self.add(batch))

    def lock(self, segment: Segment) -> SegmentLock | None:
        """None if the file is locked or gone. Raises OSError if it cannot be read."""
        try:
            return SegmentLock(segment, self.folder / segment.name)
        except FileNotFoundError:
            self.forget(segment)
        except BlockingIOError:
            pass
        return None

    def is_free(self, segment: Segment) -> bool:
        """Whether it could be locked at this moment."""
        with suppress(OSError):
            if lock := self.lock(segment):
                lock.release()
                return True
        return False

    def remove(self, lock: SegmentLock) -> None:
        try:
            lock.path.unlink(missing_ok=True)
            self.forget(lock.segment)
        finally:
            lock.release()

    def forget(self, segment: Segment) -> None:
        with self._mutex:
            at = bisect.bisect_left(self._segments, segment)
            if self._segments[at : at + 1] == [segment]:
                del self._segments[at]
                self._small.discard(segment)
                self.points -= segment.points
                self.disk_bytes -= segment.disk_bytes

    def oldest_first(self, after: str = "") -> Iterator[Segment]:
        """Files may be added and removed during the iteration."""
        while True:
            with self._mutex:
                at = bisect.bisect_right(self._segments, after, key=lambda segment: segment.name)
                if at == len(self._segments):
                    return
                segment = self._segments[at]
            after = segment.name
            yield segment

    def small_segments(self) -> list[Segment]:
        with self._mutex:
            return sorted(self._small)

    def _index(self, name: str) -> None:
        if match := _NAME.fullmatch(name):
            sequence, written, points, text_bytes = map(int, match.groups())
            size = os.lstat(f"{self.folder}/{name}").st_size
            self._insert(Segment(name, sequence, written, points, text_bytes, on_disk(size)))

    def _insert(self, segment: Segment) -> None:
        bisect.insort(self._segments, segment)
        if segment.text_bytes < SMALL_TEXT_BYTES:
            self._small.add(segment)
        self._sequence = max(self._sequence, segment.sequence)
        self.points += segment.points
        self.disk_bytes += segment.disk_bytes
