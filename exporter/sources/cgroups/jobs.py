"""Slurm's jobs as cgroups show them. A job's name there is its id, or from Slurm 26.05 on its SLUID."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_FOLDER = r"(?:job_(\d{1,10})|(s[0-9A-HJKMNP-TV-Z]{13}))"
# A user may make any folder under a cgroup of their own, so only Slurm's place near the root counts.
_V1 = r"/slurm(?:_[^/\n]+)?/uid_\d+"
_V2 = r"(?:/(?!user\.slice/)[^/\n]+)*?/(?:[^/\n]+_)?slurmstepd\.scope"
_PATH = re.compile(rf"^\d+:[^:\n]*:(?:{_V1}|{_V2})/{_FOLDER}(?:/|$)", re.MULTILINE)


def job_of(cgroup: str) -> str | None:
    """The job of a process, from the text of its /proc/PID/cgroup."""
    match = _PATH.search(cgroup)
    return match[1] or match[2] if match else None


def job_of_local(pid: int) -> str | None:
    """The job of one of this host's processes."""
    try:
        return job_of(Path(f"/proc/{pid}/cgroup").read_text(errors="replace"))
    except OSError:
        return None


def _folders(root: Path, node: str) -> Iterator[tuple[str, Path]]:
    """Each cgroup of a job of this node, with the job's name."""
    node = glob.escape(node)
    v2 = [f"{slices}{scope}slurmstepd.scope/*" for slices in ("*/", "*/*.slice/") for scope in ("", f"{node}_")]
    # Every process of a job is in the freezer's tree; sites that track them otherwise may still confine devices.
    v1 = [f"{tree}/slurm{suffix}/uid_*/*" for tree in ("freezer", "devices") for suffix in ("", f"_{node}")]
    for path in [path for pattern in v2 + v1 for path in glob.glob(pattern, root_dir=root)]:
        if match := re.fullmatch(_FOLDER, os.path.basename(path)):
            yield match[1] or match[2], root / path


def jobs_in(root: Path, node: str) -> dict[str, set[int]]:
    """The processes of each of this node's jobs. A folder that a dead job left behind has none, and is left out."""
    jobs: dict[str, set[int]] = {}
    for job, folder in _folders(root, node):
        if pids := _pids(folder):
            jobs.setdefault(job, set()).update(pids)
    return jobs


def frozen_jobs(root: Path, node: str) -> set[str]:
    """The jobs with a frozen step, which is how proctrack/cgroup suspends a job."""
    frozen = set()
    for job, folder in _folders(root, node):
        with suppress(OSError):  # a step that has just ended
            files = [*folder.glob("step_*/freezer.state"), *folder.glob("step_*/user/cgroup.freeze")]
            if any(file.read_text().strip() in ("FROZEN", "FREEZING", "1") for file in files):
                frozen.add(job)
    return frozen


def _pids(job: Path) -> set[int]:
    pids: set[int] = set()
    for folder, _, _ in os.walk(job):
        with suppress(OSError, ValueError):  # a step that has just ended
            pids.update(map(int, Path(folder, "cgroup.procs").read_bytes().split()))
    return pids
