"""Atomic writes and file locks."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from exporter.core.deadline import Deadline

_OLD_TEMP_SECONDS = 600


def _chown_to_folder_owner(descriptor: int, folder: Path) -> None:
    """Give what root creates to the folder's owner, so that the service's account can still use it."""
    if os.geteuid() == 0:
        owner = folder.stat()
        with suppress(PermissionError):  # NFS with root_squash
            os.fchown(descriptor, owner.st_uid, owner.st_gid)


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Create a folder and its missing parents, each owned like the one above it."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o750, exist_ok=True)
        with _opened(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW) as descriptor:
            _chown_to_folder_owner(descriptor, folder.parent)


@contextmanager
def replacing(path: Path, *, mode: int = 0o666, sync: bool = True, backup: bool = False) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` in one step when the block succeeds. The umask applies to `mode`.

    `backup` keeps the old file as `NAME~`. Its name then ends in ~ too, so systemd, cron and Grafana skip both.
    """
    temp = path.with_name(f".{path.name}.{os.urandom(6).hex()}{'~' if backup else '.tmp'}")
    try:
        with open(os.open(temp, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if backup and os.path.lexists(path):
            path.replace(f"{path}~")
        temp.replace(path)
    except BaseException:
        with suppress(OSError):
            temp.unlink()
        raise


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash or a power cut `path` is complete or unchanged. The mode is 0600."""
    make_folder(path.parent)
    with _opened(path.parent, os.O_RDONLY | os.O_DIRECTORY) as folder:
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_SH)  # tells `remove_temp_files` that a temporary file is in use
        with replacing(path, mode=0o600) as file:
            _chown_to_folder_owner(file.fileno(), path.parent)
            file.write(data)
        os.fsync(folder)


def remove_temp_files(folder: Path) -> None:
    """Remove what killed processes left half written. While a process is writing there, only old files go."""
    with suppress(OSError):
        if not (temps := list(folder.glob(f".*.{'[0-9a-f]' * 12}.tmp"))):
            return
        try:
            with _opened(folder, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            temps = [temp for temp in temps if abs(time.time() - temp.stat().st_mtime) > _OLD_TEMP_SECONDS]
        for temp in temps:
            temp.unlink(missing_ok=True)


@contextmanager
def file_lock(path: Path, deadline: Deadline) -> Iterator[None]:
    """Exclude other processes and threads. Raises Timeout at the deadline, OSError if the file cannot be made."""
    make_folder(path.parent)
    with suppress(FileExistsError), _opened(path, os.O_RDWR | os.O_CREAT | os.O_EXCL) as created:
        _chown_to_folder_owner(created, path.parent)
    with _opened(path, os.O_RDWR | os.O_NOFOLLOW) as descriptor:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if deadline.passed:
                    raise deadline.missed_by(f"the process that holds {path}") from None
                time.sleep(0.01)
        yield
