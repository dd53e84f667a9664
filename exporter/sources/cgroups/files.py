"""Reads cgroup files. A cgroup can be removed at any moment, so what cannot be read is empty."""

import os
from collections.abc import Iterator

_CHUNK_BYTES = 16384


def read(path: str) -> bytes:
    # A round reads thousands of these, and a file object costs more than the kernel's answer.
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        data = b""
        while chunk := os.read(file, _CHUNK_BYTES):
            data += chunk
        return data
    except OSError:
        return b""
    finally:
        os.close(file)


def walk(folder: str) -> Iterator[str]:
    """The cgroup and all those below it."""
    yield folder
    try:
        if os.stat(folder).st_nlink == 2:  # it has no subfolders, so its many files need not be listed
            return
        with os.scandir(folder) as entries:
            children = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return
    for child in children:
        yield from walk(child)
