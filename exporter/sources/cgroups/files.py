"""Reads cgroup files. A cgroup can be removed at any moment, so what cannot be read is empty."""

import os
from collections.abc import Iterator

_PAGE_BYTES = 4096
_STEPS = ("step_batch", "step_extern", "step_0")
_TASKS = ("task_0", "task_special")
_USUAL = {"step": ("user", "slurm", *_TASKS), "user": _TASKS}  # by the start of the parent's name


def read(path: str) -> bytes:
    # A round reads thousands of these, and a file object costs more than the kernel's answer.
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        data = chunk = os.read(file, _PAGE_BYTES)
        while len(chunk) > _PAGE_BYTES // 2:  # the kernel fills a page with whole lines, so less is the end
            data += (chunk := os.read(file, _PAGE_BYTES))
        return data
    except OSError:
        return b""
    finally:
        os.close(file)


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def subfolders(folder: str) -> list[str]:
    """Listing a cgroup's many files would be most of a round's cost, so Slurm's usual names are tried first."""
    try:
        wanted = os.stat(folder).st_nlink - 2  # each subfolder links to its parent
        found: list[str] = []
        for name in _USUAL.get(folder.rpartition("/")[2][:4], _STEPS) if wanted > 0 else ():
            if os.access(path := f"{folder}/{name}", os.F_OK):
                found.append(path)
                if len(found) == wanted:
                    break
        if len(found) == wanted:
            return found
        with os.scandir(folder) as entries:
            return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []


def walk(folder: str) -> Iterator[str]:
    """The cgroup and all those below it."""
    yield folder
    for child in subfolders(folder):
        yield from walk(child)
