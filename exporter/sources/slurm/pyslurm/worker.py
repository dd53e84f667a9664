"""The child that calls pyslurm. For each query it prints a line: `reply` and JSON as slurmrestd's, or an error."""

import os
from typing import IO, Any

import msgspec

from exporter.sources.slurm.pyslurm import legacy, modern
from exporter.sources.slurm.source import ESSENTIAL, EXTRAS

# Each query's key in slurmrestd's reply, and its older class. Where a release still has that, it tells more.
_QUERIES = {
    "nodes": ("nodes", "node"),
    "partitions": ("partitions", "partition"),
    "jobs": ("jobs", "job"),
    "config": ("slurm_conf", "config"),
    "diag": ("statistics", "statistics"),
    "licenses": ("licenses", "licenses"),
    "reservations": ("reservations", "reservation"),
}


def _line(pyslurm: Any, query: str) -> bytes:
    key, older_class = _QUERIES[query]
    try:
        read = getattr(legacy if hasattr(pyslurm, older_class) else modern, query)
        return b"reply " + msgspec.json.encode({key: read(pyslurm)})
    except Exception as error:
        return b"error " + _words(error)


def _words(error: Exception) -> bytes:
    return " ".join(f"{type(error).__name__}: {error}".split()).encode(errors="replace")


def serve(out: IO[bytes]) -> None:
    try:
        import pyslurm
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "pyslurm"
        out.write((b"missing " if missing else b"unloadable ") + _words(error) + b"\n")
        return
    for query in ESSENTIAL + EXTRAS:
        out.write(_line(pyslurm, query) + b"\n")
        out.flush()


if __name__ == "__main__":
    with open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # pyslurm prints
        serve(replies)
