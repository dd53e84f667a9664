"""Slurm's jobs as cgroups show them. A job's name there is its id, or from Slurm 26.05 on its SLUID."""

import os
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from exporter.sources.cgroups.files import names_in, read, subfolders, walk

UNIFIED = "v2"  # in place of a v1 controller's name

_FOLDER = r"(?:job_(\d{1,10})|(s[0-9A-HJKMNP-TV-Z]{13}))"
# A user may make any folder under a cgroup of their own, so only Slurm's place near the root counts.
_V1 = r"/slurm(?:_[^/\n]+)?/uid_\d+"
_V2 = r"(?:/(?!user\.slice/)[^/\n]+)*?/(?:[^/\n]+_)?slurmstepd\.scope"
_PATH = re.compile(rf"^\d+:[^:\n]*:(?:{_V1}|{_V2})/{_FOLDER}(?:/|$)", re.MULTILINE)
_JOB = re.compile(_FOLDER)
_V1_TOP = re.compile(r"slurm(?:_(.+))?")
_V2_TOP = re.compile(r"(?:(.+)_)?slurmstepd\.scope")
_TITLE = re.compile(rb"slurmstepd: \[(\d{1,10})\.")
# Every process of a job is in the freezer's tree; sites that track them otherwise may still confine devices.
_PROCESS_TREES = ("freezer", "devices")
_V1_TREES = ("freezer", "memory", "cpuacct", "cpuset", "devices")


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


def _tops(root: Path, trees: Sequence[str]) -> Iterator[tuple[str, str | None, str]]:
    """Each top cgroup of a slurmd: its tree, the node that it names if any, and its path."""
    parents = [f"{root}/{name}" for name in names_in(str(root)) if name not in _V1_TREES]
    parents += [f"{parent}/{name}" for parent in parents for name in names_in(parent) if name.endswith(".slice")]
    places = [(UNIFIED, _V2_TOP, parent) for parent in parents] + [(tree, _V1_TOP, f"{root}/{tree}") for tree in trees]
    for tree, pattern, parent in places:
        for match in filter(None, map(pattern.fullmatch, names_in(parent))):
            yield tree, match[1], f"{parent}/{match[0]}"


def _folders(root: Path, node: str, trees: Sequence[str] = _PROCESS_TREES) -> Iterator[tuple[str, str, str]]:
    """Each cgroup of a job of this node: the job's name, the tree and the path."""
    for tree, named, top in _tops(root, trees):
        if named not in (None, node):
            continue
        users = (f"{top}/{name}" for name in names_in(top) if name.startswith("uid_"))
        for parent in [top] if tree == UNIFIED else users:
            for match in filter(None, map(_JOB.fullmatch, names_in(parent))):
                yield match[1] or match[2], tree, f"{parent}/{match[0]}"


def nodes_in(root: Path) -> set[str | None]:
    """The nodes that have cgroups here. None stands for a slurmd that does not put its name in them."""
    return {node for _, node, _ in _tops(root, _V1_TREES)}


def job_folders(root: Path, node: str) -> dict[str, dict[str, str]]:
    """The cgroups of each of this node's jobs, by tree."""
    jobs: dict[str, dict[str, str]] = {}
    for job, tree, folder in _folders(root, node, _V1_TREES):
        jobs.setdefault(job, {})[tree] = folder
    return jobs


def inodes(root: Path, node: str) -> dict[str, int]:
    """The inode number of each job's cgroup, which differs when the cgroup is made anew."""
    found = {}
    for job, _, folder in _folders(root, node):
        with suppress(OSError):  # a job that has just ended
            found[job] = os.stat(folder).st_ino
    return found


def jobs_in(root: Path, node: str, skip: Container[str] = ()) -> dict[str, set[int]]:
    """The processes of each of this node's jobs. A folder that a dead job left behind has none, and is left out."""
    jobs: dict[str, set[int]] = {}
    for job, _, folder in _folders(root, node):
        if job not in skip and (pids := {pid for cgroup in walk(folder) for pid in _pids(cgroup)}):
            jobs.setdefault(job, set()).update(pids)
    return jobs


def frozen_jobs(root: Path, node: str, skip: Container[str] = ()) -> set[str]:
    """The jobs with a frozen step, which is how proctrack/cgroup suspends a job."""
    frozen = set()
    for job, tree, folder in _folders(root, node):
        file = "user/cgroup.freeze" if tree == UNIFIED else "freezer.state"
        steps = [] if job in skip else subfolders(folder)
        if any(read(f"{step}/{file}").strip() in (b"FROZEN", b"FREEZING", b"1") for step in steps):
            frozen.add(job)
    return frozen


def has_processes(job: str) -> bool:
    if events := read(f"{job}/cgroup.events"):
        return b"populated 1" in events
    return any(map(_pids, walk(job)))


def has_lasting_step(folders: Mapping[str, str]) -> bool:
    """Whether one of the job's steps lasts for the whole run, and so keeps the job's cgroup between the others."""
    return any(os.access(f"{job}/step_{step}", os.F_OK) for job in folders.values() for step in ("batch", "extern"))


def id_from_slurmstepd(folders: Mapping[str, str]) -> int | None:
    """The id of a job whose cgroup is named by SLUID, from a process title such as `slurmstepd: [42.batch]`."""
    pids = (pid for job in folders.values() for step in subfolders(job) for pid in _pids(f"{step}/slurm"))
    return next((int(title[1]) for pid in pids if (title := _TITLE.match(read(f"/proc/{pid}/cmdline")))), None)


def _pids(cgroup: str) -> list[int]:
    return [int(pid) for pid in read(f"{cgroup}/cgroup.procs").split() if pid.isdigit()]
