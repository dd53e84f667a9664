"""`monitor run` measures real processes against their job's request."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.recording.recordings import advice
from tests.support.servers.slurmd import GpuLab

pytestmark = pytest.mark.slow

# The command, except that a run of any length gets advice.
IMPATIENT = """
from exporter.cli.main import main
from exporter.core import advice
from exporter.recording.record import job
advice._SHORTEST_RUN = job._ASK_AFTER_SECONDS = 0
main()
"""
MONITOR = shlex.join([sys.executable, "-c", IMPATIENT, "monitor", "run", "--interval", "1"])
# Ends once the recording has gained rows, so that it was sampled however slow the host is.
SAMPLED = """
import glob, time
def rows(): return sum(len(open(path).readlines()) for path in glob.glob("gpu_monitor_data/run_*/gpu_metrics.csv"))
def sampled():
    enough = rows() + 3
    while rows() < enough: time.sleep(0.1)
"""
OURS_MB = 250  # more than the interpreters of `monitor` and the command need


def python(code):
    return shlex.join([sys.executable, "-c", SAMPLED + code])


def summary(path):
    (row,) = json.loads(path.read_text())
    return row


@pytest.fixture
def in_job(gpus, tmp_path):
    """Runs a job script, and returns the summary and what run.json has on the job's usage."""

    def run(command, before="", **variables):
        job = {"JOB_ID": os.getpid(), "JOB_NUM_NODES": 1, "JOB_CPUS_PER_NODE": 16, "MEM_PER_NODE": 65536} | variables
        env = os.environ | gpus.env | {f"SLURM_{name}": str(value) for name, value in job.items()}
        script = f"{before}\n{MONITOR} --json run.json -- {command}; true"
        subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env | {"SLURMD_NODENAME": "g1"}, check=True, timeout=120)
        row = summary(tmp_path / "run.json")
        return row, json.loads(Path(row["bundle"], "run.json").read_text())["job_usage"]

    return run


def test_memory_counts_each_processes_peak_between_samples(in_job):
    spike = python("bytearray(b'x') * 300 * 2**20; sampled()")
    now = int(time.time())
    row, usage = in_job(
        shlex.join(["sh", "-c", f"{spike} & {spike}; wait"]), JOB_START_TIME=now, JOB_END_TIME=now + 7200
    )
    assert usage["memory_peak_mb"] >= 600
    assert row["memory_efficiency_percent"] == round(100 * usage["memory_peak_mb"] / 65536, 1)
    assert [sentence.split()[:2] for sentence in row["advice"]] == [
        ["On", "average"],
        ["Peak", "memory"],
        ["It", "needed"],
    ]
    assert advice(Path(row["bundle"]))[1:] == row["advice"]


def test_memory_leaves_out_the_page_cache(in_job, tmp_path):
    with (tmp_path / "data").open("wb") as file:
        file.truncate(6 * OURS_MB * 2**20)
    code = f"""
import mmap, os
file = open("data"); data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
for part in range(6):
    data[part * {OURS_MB} * 2**20 : (part + 1) * {OURS_MB} * 2**20 : 4096]
    sampled()
os._exit(0)  # a sample while Python unmaps the file could not tell that the peak was cache
"""
    assert in_job(python(code))[1]["memory_peak_mb"] < 3 * OURS_MB


def test_memory_is_unknown_if_the_largest_process_was_never_seen(gpus, tmp_path):
    """It ended before `monitor` began, and only the kernel's figure for reaped children has it."""
    large = python(f"bytearray(b'x') * {2 * OURS_MB} * 2**20")
    script = f"{large}; exec {MONITOR} --json run.json true"
    job = {"SLURM_JOB_ID": str(os.getpid()), "SLURM_JOB_NUM_NODES": "1", "SLURMD_NODENAME": "g1"}
    env = os.environ | gpus.env | job | {"SLURM_MEM_PER_NODE": "65536", "SLURM_JOB_CPUS_PER_NODE": "16"}
    subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env, check=True)
    row = summary(tmp_path / "run.json")
    assert row["memory_efficiency_percent"] is None and row["cpu_efficiency_percent"] is not None


def test_work_beside_the_command_is_told_from_its_own(in_job):
    burn = "while time.process_time() < {}: pass\n"
    beside = python(burn.format(3) + "open('done', 'w')")
    own = python(burn.format(1) + "while not glob.glob('done'): time.sleep(0.1)")
    _, usage = in_job(own, before=f"{beside} &")
    assert 0.9 <= usage["cpu_seconds"] < 2 and 2.8 <= usage["other_cpu_seconds"] < 4  # the kernel rounds down


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        (r"printf '7 1000 1:00\n%s 1000 2:00:00\n' $SLURM_JOB_ID", 7200),
        ("echo $SLURM_JOB_ID 1000 UNLIMITED", None),
        ("echo $SLURM_JOB_ID 1000 1:00; exit 1", None),
        ("sleep 600", None),
    ],
)
def test_squeue_is_asked_once_for_a_time_limit_that_is_in_no_variable(in_job, tmp_path, script, limit):
    (tmp_path / "squeue").write_text(f"#!/bin/sh\necho asked >> calls\n{script}\n")
    (tmp_path / "squeue").chmod(0o755)
    row, usage = in_job("true", before=f"PATH={tmp_path}:$PATH")
    assert (row["request"]["time_limit_s"], row["state"], usage["launcher"]) == (limit, "completed", False)
    assert (tmp_path / "calls").read_text() == "asked\n"


@pytest.fixture(scope="module")
def lab():
    # Processes are matched by job id, which must differ from those of labs that run at the same time.
    with GpuLab({"g1": 2}, conf=f"FirstJobId={5_000_000 + os.getpid()}\n") as made:
        yield made


def test_real_jobs(lab, gpus, tmp_path):
    gpus.cards(2)
    env = shlex.join(f"{name}={gpus.env[name]}" for name in ("NVML_STANDIN", "CLUSTER_EXPORTER_DRIVER_DIR"))
    monitor = f"env {env} LD_LIBRARY_PATH={gpus.env['LD_LIBRARY_PATH']} {MONITOR}"
    work = python("sampled()")
    scripts = {
        "whole": f"{monitor} --json whole.json -- {work}",
        "rank": f"srun {monitor} --json rank.json -- {work}",
        "launcher": f"{monitor} --json launcher.json -- srun {work}",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(script)
        request = f"-n 2 -c 4 --mem=32G --gres=gpu:1 -t 1-02:00:00 -D {tmp_path} -o {name}.log"
        lab.shell(f"job {request} --wrap='sh {name}'; until_count 0 squeue -h")
    rows = {name: summary(tmp_path / f"{name}.json") for name in scripts}
    for name, row in rows.items():
        limit = row["request"].pop("time_limit_s")
        assert row["request"] == {
            "nodes": 1,
            "tasks": 2,
            "cpus": 8,
            "memory_mb": 32768,
            "gpus": 1,
        }
        assert limit == 26 * 3600 or name == "rank"  # before Slurm 23.02, tasks do not all ask for it
        assert (row["state"], len(row["gpus"])) == ("completed", 1)
    cpus, memory, limit = rows["whole"]["advice"]
    assert cpus.endswith(" of 8 CPUs: try --cpus-per-task=1.") and " of 32 GB: try --mem=" in memory
    assert " of 1 d 2 h: try --time=00:15:00" in limit
    heading = f"Advice, if this command is all that job {rows['whole']['slurm_job']} runs:"
    assert f"{heading}\n- {cpus}\n- {memory}\n- {limit}\n" in (tmp_path / "whole.log").read_text()
    for name in ("rank", "launcher"):
        assert (rows[name]["advice"], rows[name]["cpu_efficiency_percent"]) == ([], None)
