"""The worker that calls pyslurm. It answers each query with the JSON that slurmrestd would send."""

from typing import Any

import msgspec

from exporter.core.worker_channel import Channel
from exporter.sources.slurm.pyslurm import legacy, modern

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


def _reply(pyslurm: Any, query: str) -> bytes:
    key, older_class = _QUERIES[query]
    read = getattr(legacy if hasattr(pyslurm, older_class) else modern, query)
    return msgspec.json.encode({key: read(pyslurm)})


def main() -> None:
    channel = Channel()
    try:
        import pyslurm
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "pyslurm"
        channel.fail("missing" if missing else "unloadable", f"{type(error).__name__}: {error}")
        return
    for query in channel.requests():
        try:
            channel.reply(_reply(pyslurm, query))
        except Exception as error:
            channel.fail("query", f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
