"""Ordinary folders, laid out as Slurm lays out its cgroups, with files in the formats of the kernel's manuals."""

import shutil
import tempfile
from pathlib import Path

MIB = 2**20
V1_NO_LIMIT = 9223372036854771712
# Slurm 22.05 and 24.11 differ only in their default version. Debian's builds put the node's name in the top folder.
LAYOUTS = {
    "v1": "slurm/uid_1000",
    "v1 with the node's name": "slurm_{node}/uid_1000",
    "v2": "system.slice/slurmstepd.scope",
    "v2 with the node's name": "system.slice/{node}_slurmstepd.scope",
    "v2 in a nested slice": "hpc.slice/hpc-jobs.slice/slurmstepd.scope",
}


def _write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (draft := folder / ".draft").write_text(f"{text}\n")
        draft.replace(folder / name)  # a daemon never reads half a file


class Cgroups:
    def __init__(self, root, layout="v2", node="c1", trees=("freezer", "memory", "cpuacct", "cpuset")):
        self.root, self.node = root, node
        self.v1 = layout.startswith("v1")
        top = LAYOUTS[layout].format(node=node)
        self._tops = {tree: root / tree / top for tree in trees} if self.v1 else {"v2": root / top}
        for folder in self._tops.values():
            (folder.parent if self.v1 else folder / "system").mkdir(parents=True)

    @property
    def config(self):
        return f'[job_usage]\nnode_name = "{self.node}"\ncgroup_dir = "{self.root}"\n'

    def folders(self, job):
        """`job` is an id or a SLUID."""
        return {tree: top / (f"job_{job}" if isinstance(job, int) else job) for tree, top in self._tops.items()}

    def start(self, job, steps=("batch",), pid=4242, stepd=4241, **usage):
        for tree, folder in self.folders(job).items():
            _write(folder, {"cgroup.procs": ""} | ({} if self.v1 else {"cgroup.events": "populated 1\nfrozen 0"}))
            for step in (folder / f"step_{step}" for step in steps):
                if self.v1:
                    _write(step if tree in ("freezer", "cpuset") else step / "task_0", {"cgroup.procs": pid})
                else:
                    _write(step / "slurm", {"cgroup.procs": stepd})
                    _write(step / "user", {"cgroup.procs": "", "cgroup.freeze": 0})
                    _write(step / "user/task_0", {"cgroup.procs": pid})
        self.use(job, **usage)

    def use(self, job, cpu=0, anon=0, shmem=0, cache=0, limit=None, kills=0, cpuset="", waited=None):
        """`cpu` and `waited` are in seconds. In v1 the kills are those of the batch step's task."""
        folders = self.folders(job)
        if not self.v1:
            stat = f"anon {anon}\nfile {cache + shmem}\nshmem {shmem}\nanon_thp {anon // 2}\ninactive_anon {anon}"
            files = {
                "cpu.stat": f"usage_usec {round(cpu * 1e6)}\nuser_usec {round(cpu * 7e5)}\nsystem_usec 1",
                "memory.stat": stat,
                "memory.current": anon + shmem + cache,
                "memory.max": limit or "max",
                "memory.events": f"low 0\nhigh 0\nmax 90\noom {kills + 5}\noom_kill {kills}\noom_group_kill 0",
                "cpuset.cpus": cpuset,
                "cpuset.cpus.effective": cpuset or "0-63",
            }
            for resource, seconds in (waited or {}).items():
                line = "avg10=1.00 avg60=2.00 avg300=3.00 total="
                files[f"{resource}.pressure"] = f"some {line}{round(seconds * 1e6)}\nfull {line}7"
            _write(folders["v2"], files)
            return
        control = "oom_kill_disable 0\nunder_oom 0\noom_kill {}"
        totals = f"total_cache {cache + shmem}\ntotal_rss {anon}\ntotal_rss_huge {anon // 2}\ntotal_shmem {shmem}"
        trees = {
            "cpuacct": {"cpuacct.usage": round(cpu * 1e9)},
            "cpuset": {"cpuset.cpus": cpuset},
            "memory": {
                "memory.stat": f"cache 0\nrss 0\nrss_huge 0\nshmem 0\n{totals}",
                "memory.usage_in_bytes": anon + shmem + cache,
                "memory.limit_in_bytes": limit or V1_NO_LIMIT,
                "memory.oom_control": control.format(0),
            },
        }
        for tree in trees.keys() & folders.keys():
            _write(folders[tree], trees[tree])
        if kills:
            _write(folders["memory"] / "step_batch/task_0", {"memory.oom_control": control.format(kills)})

    def end(self, job):
        # Moved and not removed, so that a later cgroup gets another inode number, as it does in the kernel.
        for folder in self.folders(job).values():
            shutil.move(folder, Path(tempfile.mkdtemp(dir=self.root.parent)))
