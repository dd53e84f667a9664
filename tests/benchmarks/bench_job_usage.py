"""The cost of [gpu] and [job_usage] together, on a node with 8 stand-in GPUs and 128 jobs.

The cgroups are ordinary folders first. As root on a host with cgroup v1, a real slurmd then makes real ones.
"""

import os
import tempfile
import time
from pathlib import Path

import psutil

from tests.benchmarks.bench_gpu import cpu_seconds
from tests.support.program import Program, eventually
from tests.support.servers import slurmd_cgroups
from tests.support.servers.influxdb import InfluxDB
from tests.support.servers.slurm import Lab
from tests.support.standins.cgroups import MIB, Cgroups
from tests.support.standins.nvml import Builds, Gpus

JOBS, GPUS = 128, 8
SECONDS = 180  # three rounds at the default interval
SUBMIT = f"""\
job --mem=100 --gres=gpu:1 --array=1-{GPUS} --wrap='exec sleep 900'
job --mem=100 --array=1-{JOBS - GPUS} --wrap='exec sleep 900'
until_count {JOBS} squeue -h -t running
"""
CLUSTER = f"""\
GresTypes=gpu
NodeName=c1 CPUs={JOBS} RealMemory=64000 Gres=gpu:a100:{GPUS}
PartitionName=gpu Nodes=c1 Default=YES
---
{SUBMIT}"""


def measure(title, folder, gpus, server, config, node, cgroup_dir):
    (folder / "alone").mkdir(parents=True)
    program, alone, database = Program(folder), Program(folder / "alone"), server.new_database()
    alone.configure(server.new_database().config + "[gpu]\n[gpu.jobs]\ncollect = false")
    program.configure(f'{database.config}{config}[gpu]\nnode_name = "{node}"\n[gpu.jobs]\ncgroup_dir = "{cgroup_dir}"')
    try:
        running = program.start(env=gpus.env | {"STATE_DIRECTORY": program.state_dir})
        daemon = psutil.Process(running.pid)
        baseline = psutil.Process(alone.start(env=gpus.env | {"STATE_DIRECTORY": alone.state_dir}).pid)
        eventually((alone.state_dir / "health.json").exists, "the first round")
        for name in ("job-usage", "gpu-jobs-node"):
            eventually((program.state_dir / f"{name}.json").exists, "the first round")
        time.sleep(5)  # for the first write, which imports the HTTP client
        before = {process: cpu_seconds(process) for process in (daemon, baseline)}
        time.sleep(SECONDS)
        share, base = ((cpu_seconds(process) - start) / SECONDS for process, start in before.items())
        memory = [process.memory_full_info() for process in [daemon, *daemon.children(recursive=True)]]
    finally:
        program.close()
        alone.close()
    rows = database.query("SELECT job, cpus_used, memory FROM job_usage")
    assert len({row["job"] for row in rows if None not in row.values()}) == JOBS, running.stderr
    assert database.query("SELECT last(allocated) FROM gpu_jobs_all")[0]["last"] == GPUS, running.stderr
    rss, pss = (sum(getattr(one, kind) for one in memory) / 1e6 for kind in ("rss", "pss"))
    print(f"{GPUS} GPUs and {JOBS} jobs, {title}, writing to InfluxDB, over {SECONDS} s")
    print(f"  the daemon and its children: {share:.2%} of a core (budget 0.5%)")
    print(f"  at the same time, a daemon that reads only the GPUs: {base:.2%} of a core")
    print(f"  memory of {len(memory)} processes: {rss:.1f} MB RSS, {pss:.1f} MB PSS (budget 60 MB)", flush=True)


def gpu_jobs(lab):
    """Their ids, in the order of their GPUs."""
    return lab.shell("squeue -h -r -j 1 -o '%K %A' | sort -n | cut -d' ' -f2").split()


def with_folders(folder, gpus, server):
    tree, waited = Cgroups(folder / "cgroup"), {"cpu": 1, "memory": 1, "io": 1}
    with Lab(CLUSTER) as lab:
        for job in map(int, lab.shell("squeue -h -o %A").split()):
            tree.start(job, ("extern", "batch", "0"), os.getpid(), os.getppid(), cpu=9, anon=MIB, waited=waited)
        config = f"{lab.config}collect = false\n{tree.config}"
        measure("three steps each, in folders like cgroup v2", folder / "v2", gpus, server, config, "c1", tree.root)


def with_real_cgroups(folder, gpus, server):
    conf = "JobAcctGatherFrequency=30\nPrologFlags=Contain\n"
    with slurmd_cgroups.CgroupLab(gpus=GPUS, conf=conf) as lab:
        lab.shell(f"scontrol update PartitionName=gpu OverSubscribe=FORCE:{JOBS}\n{SUBMIT}")
        steps = f"memory/slurm_{lab.node}/*/job_*/step_batch/task_0"
        eventually(lambda: len(list(slurmd_cgroups.ROOT.glob(steps))) == JOBS, "the jobs to start")
        tasks = [next(slurmd_cgroups.ROOT.glob(steps.replace("job_*", f"job_{job}"))) for job in gpu_jobs(lab)]
        gpus.cards([{"processes": [(int((task / "cgroup.procs").read_text()), 1024 * MIB)]} for task in tasks])
        title = "two steps each, in real cgroups v1"
        measure(title, folder / "v1", gpus, server, lab.usage_config, lab.node, slurmd_cgroups.ROOT)


def main():
    with tempfile.TemporaryDirectory() as scratch, InfluxDB(Path(scratch, "influxdb")) as server:
        folder = Path(scratch)
        gpus = Gpus(folder / "gpus", Builds(folder / "builds"), "gpu*")
        gpus.cards([{"processes": [(os.getpid(), 1024 * MIB)]}] * GPUS)
        with_folders(folder, gpus, server)
        if slurmd_cgroups.available():
            with_real_cgroups(folder, gpus, server)
        else:
            print("real cgroups were not measured: that needs root and cgroup v1")
