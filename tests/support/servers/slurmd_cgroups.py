"""A lab whose real slurmd puts its jobs in the kernel's real cgroups. It needs root: mark its tests `system`."""

import os
import secrets
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.program import eventually
from tests.support.servers.slurmd import GpuLab

ROOT = Path("/sys/fs/cgroup")
CONF = """\
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
JobAcctGatherType=jobacct_gather/cgroup
JobAcctGatherFrequency=1
"""
WORKLOAD = Path(__file__).with_name("workload.py")


def available():
    """Only v1: under v2, slurmd would change the cgroup that it was started in."""
    return not os.geteuid() and os.access(ROOT / "memory/tasks", os.W_OK)


class CgroupLab(GpuLab):
    """One node, `node`. Its name is random, and Slurm puts it in its cgroups' names, so they are the lab's own."""

    def __init__(self, *, gpus=1, conf="", **options):
        if not available():
            pytest.skip("needs root, and a host with the controllers of cgroup v1")
        self.node = f"lab{secrets.token_hex(4)}"
        super().__init__({self.node: gpus}, conf=CONF + conf, **options)

    def _cgroup_conf(self):
        return "CgroupPlugin=cgroup/v1\nConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n"

    def __exit__(self, *_):
        try:
            super().__exit__()
        finally:
            eventually(self._remove_cgroups, "the lab's cgroups to empty")

    def _remove_cgroups(self):
        tops = list(ROOT.glob(f"*/slurm_{self.node}"))
        for folder, _, _ in (found for top in tops for found in os.walk(top, topdown=False)):
            with suppress(OSError):
                os.rmdir(folder)
        return not any(top.exists() for top in tops)

    @property
    def usage_config(self):
        """The sections that an exporter on the node needs. More keys of `[job_usage]` may follow."""
        return f'{self.config}collect = false\n[job_usage]\nnode_name = "{self.node}"\n'

    def start_workload(self, options=""):
        """Submit a job that does what it is told, and wait until it runs."""
        folder = self.home / f"workload-{secrets.token_hex(4)}"
        folder.mkdir()
        command = shlex.join(["exec", sys.executable, "-I", str(WORKLOAD), str(folder)])
        job = Workload(int(self.shell(f"job {options} --wrap={shlex.quote(command)}")), folder)
        job.do("sleep", 0)
        return job


class Workload:
    def __init__(self, id, folder):
        self.id = id
        self._folder = folder
        self._tasks = 0

    def do(self, task, amount):
        """Run a function of workload.py. Returns the job's CPU seconds so far, by its own count."""
        self._tasks += 1
        draft, done = self._folder / "draft", self._folder / f"{self._tasks}.done"
        draft.write_text(f"{task} {amount}")
        draft.rename(done.with_suffix(".task"))
        return float(eventually(lambda: done.exists() and done.read_text(), f"job {self.id} to {task}"))

    def finish(self):
        """Let the job end with exit status 0."""
        (self._folder / "finish").touch()
