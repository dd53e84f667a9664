"""The folders under a data root: creating one for a run, and finding the one to finalize."""

import itertools
import logging
import os
import socket
import time
from contextlib import suppress
from pathlib import Path

from exporter.core.errors import ConfigError, Failure, excerpt
from exporter.core.files import replacing
from exporter.core.text import decode_text
from exporter.recording.storage import manifest
from exporter.recording.storage.manifest import Manifest

log = logging.getLogger(__name__)

_CURRENT = "current_run_id"
_RUNS_SEARCHED = 200


def origin() -> tuple[str, str | None, int]:
    """This process's host, Slurm job and terminal session."""
    return socket.gethostname().partition(".")[0], os.environ.get("SLURM_JOB_ID") or None, os.getsid(0)


def create(root: Path) -> Path:
    """Create a unique folder, even if other runs start in the same second. Raises OSError."""
    root.mkdir(parents=True, exist_ok=True)
    name = time.strftime("run_%Y%m%d_%H%M%S")
    for number in itertools.count(1):
        folder = root / (name if number == 1 else f"{name}_{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    with suppress(OSError), replacing(root / _CURRENT, sync=False) as file:  # it may be another user's
        file.write(f"{folder.name}\n".encode())
    return folder


def find(root: Path, run_id: str | None) -> Path:
    """The run named; else the last one begun from here; else the one in current_run_id."""
    if run_id is None:
        current = _current(root)
        foreign = current and os.path.isdir(root / current) and _has_no_manifest(root / current)
        run_id = current if foreign else _own(root) or current
        if not run_id:
            raise Failure(f"{root} has no runs: give --out or set RESOURCE_MONITOR_DATA_ROOT as for the recording")
        if current and run_id != current:
            log.warning("using %s, which this job or terminal started, not the later %s", run_id, excerpt(current))
    folder = root / run_id
    if folder.parent != root or folder.name == "..":
        raise ConfigError(f"{excerpt(run_id)} is not a run id: give the name of a folder in {root}")
    if not os.path.isdir(folder):
        known = ", ".join(path.name for path in sorted(root.glob("run_*"))[-3:])
        raise Failure(f"{root} has no run named {excerpt(run_id)}" + f": the latest are {known}" * bool(known))
    return folder


def _has_no_manifest(folder: Path) -> bool:
    """True for a folder written by resource_monitor.sh, and False for another user's folder that we cannot read."""
    return os.access(folder, os.X_OK) and not os.path.exists(folder / manifest.NAME)


def _current(root: Path) -> str | None:
    try:
        return decode_text((root / _CURRENT).read_bytes()).strip()
    except OSError:
        return None


def _own(root: Path) -> str | None:
    host, job, session = origin()
    own: list[tuple[str, Manifest]] = []
    for folder in sorted(root.glob("run_*"))[-_RUNS_SEARCHED:]:
        with suppress(Failure):
            run = manifest.load(folder)
            if run and (run.host, run.slurm_job) == (host, job) and (job or run.session == session):
                own.append((folder.name, run))
    if not own:
        return None
    own.sort(key=lambda pair: pair[1].started, reverse=True)
    name, last = own[0]
    if last.command and last.duration is not None:
        # That was a `run`, which has its bundle. A `start` that overlapped it is still waiting for one.
        for earlier, run in own:
            if not run.command and (run.duration is None or run.started + run.duration > last.started):
                return earlier
    return name
