"""A folder of immutable gzip files. Their names are all its bookkeeping, and a lock on a file is all its sharing."""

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

_NAME = re.compile(r"([0-9]{12})-([0-9]{1,11})-([0-9]{1,9})-([0-9]{1,9})-[0-9a-f]+\.v1\.ns\.lp\.gz")
_BLOCK_BYTES = 4096
_LISTED_PER_SECOND = 100


class Folders(NamedTuple):
    waiting: Path
    refused: Path
    damaged: Path


def folders(state_dir: Path) -> Folders:
    return Folders(state_dir / "spool", state_dir / "spool/refused", state_dir / "spool/damaged")


class Entry(NamedTuple):
    name: str  # starts with the sequence, so entries sort oldest first whatever the clock did
    sequence: int
    written: int
    points: int
    text_bytes: int
    disk_bytes: int


def on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


class Claim:
    """While it is held, no other process or thread sends, merges or evicts this file. A kill releases it."""

    def __init__(self, entry: Entry, path: Path) -> None:
        """Raises BlockingIOError if another has it, and FileNotFoundError if another is done with it."""
        self.entry = entry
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
        size = min(os.fstat(self._file.fileno()).st_size, 2 * self.entry.text_bytes + _BLOCK_BYTES)
        return Batch(self._file.read(size), self.entry.points, self.entry.text_bytes)

    def release(self) -> None:
        self._file.close()


class Shelf:
    """Keeps an index of the folder, so that a round's cost does not grow with the files in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.points = 0
        self.disk_bytes = 0
        self._entries: list[Entry] = []
        self._small: set[Entry] = set()
        self._sequence = 0
        self._listed = Deadline(0)
        self._mutex = threading.RLock()

    def __len__(self) -> int:
        return len(self._entries)

    def refresh(self) -> None:
        """Notice what other processes did: the more files, the more rarely. Raises OSError."""
        with self._mutex:
            if not self._listed.passed:
                return
            try:
                names = set(os.listdir(self.folder))
            except (FileNotFoundError, NotADirectoryError):
                names = set()
            self._listed = Deadline(len(names) // _LISTED_PER_SECOND)
            for entry in [entry for entry in self._entries if entry.name not in names]:
                self.forget(entry)
            for name in sorted(names.difference(entry.name for entry in self._entries)):
                with suppress(FileNotFoundError):
                    self._index(name)

    def add(self, parcel: Batch, like: Entry | None = None) -> Entry:
        """The newest file, or one in the place of `like`. Raises OSError."""
        with self._mutex:
            self._sequence += not like
            sequence, written = (like.sequence, like.written) if like else (self._sequence, int(time.time()))
            name = f"{sequence:012}-{written}-{parcel.points}-{parcel.text_bytes}-{os.urandom(4).hex()}.v1.ns.lp.gz"
            write_atomically(self.folder / name, parcel.packed)
            entry = Entry(name, sequence, written, parcel.points, parcel.text_bytes, on_disk(len(parcel.packed)))
            self._insert(entry)
        return entry

    def add_claimed(self, parcel: Batch) -> Claim | None:
        """No other thread comes between. None if another process did."""
        with self._mutex:
            return self.claim(self.add(parcel))

    def claim(self, entry: Entry) -> Claim | None:
        """None if another has it or is done with it. Raises OSError if it cannot be read."""
        try:
            return Claim(entry, self.folder / entry.name)
        except FileNotFoundError:
            self.forget(entry)
        except BlockingIOError:
            pass
        return None

    def is_free(self, entry: Entry) -> bool:
        """Whether it could be claimed at this moment."""
        with suppress(OSError):
            if claim := self.claim(entry):
                claim.release()
                return True
        return False

    def remove(self, claim: Claim) -> None:
        try:
            claim.path.unlink(missing_ok=True)
            self.forget(claim.entry)
        finally:
            claim.release()

    def forget(self, entry: Entry) -> None:
        with self._mutex:
            at = bisect.bisect_left(self._entries, entry)
            if self._entries[at : at + 1] == [entry]:
                del self._entries[at]
                self._small.discard(entry)
                self.points -= entry.points
                self.disk_bytes -= entry.disk_bytes

    def oldest_first(self, after: str = "") -> Iterator[Entry]:
        """Files may come and go meanwhile."""
        while True:
            with self._mutex:
                at = bisect.bisect_right(self._entries, after, key=lambda entry: entry.name)
                if at == len(self._entries):
                    return
                entry = self._entries[at]
            after = entry.name
            yield entry

    def small(self) -> list[Entry]:
        with self._mutex:
            return sorted(self._small)

    def _index(self, name: str) -> None:
        if match := _NAME.fullmatch(name):
            sequence, written, points, text_bytes = map(int, match.groups())
            size = os.lstat(f"{self.folder}/{name}").st_size
            self._insert(Entry(name, sequence, written, points, text_bytes, on_disk(size)))

    def _insert(self, entry: Entry) -> None:
        bisect.insort(self._entries, entry)
        if entry.text_bytes < SMALL_TEXT_BYTES:
            self._small.add(entry)
        self._sequence = max(self._sequence, entry.sequence)
        self.points += entry.points
        self.disk_bytes += entry.disk_bytes
