"""The pyslurm source: live wherever pyslurm imports, and everywhere on what such a run recorded (RECORD=1)."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.program import one, parse, select
from tests.support.servers.slurm import GROUPS, Lab, expected_lines
from tests.support.slurm.expected import CHECKS, collect, has, steady

RECORDED = Path(__file__).with_name("testdata") / "recorded_pyslurm"
SOURCE = 'source = "pyslurm"\n'
RECORDINGS = ("small", "awkward", "shared", "transitions")

if importlib.util.find_spec("pyslurm"):

    @pytest.mark.parametrize("cluster", RECORDINGS)
    def test_live_pyslurm_agrees_with_the_clients(program, cluster):
        check, groups = CHECKS[cluster]
        with Lab(cluster) as lab:
            lines = collect(program, lab.config + SOURCE + groups)
            check(lines, "22.05")
            unknown = ("reserved", "flags")
            assert steady(lines, unknown) == steady(collect(program, lab.config + groups), unknown)
            if os.environ.get("RECORD"):
                env = os.environ | lab.env | {"SLURM_BITSTR_LEN": "0"}
                recording = subprocess.check_output([sys.executable, "-P", RECORDED / "record.py"], env=env)
                (RECORDED / f"{cluster}-22.5.json").write_bytes(recording)


def stand_in(recording):
    return {"PYTHONPATH": RECORDED, "PYSLURM_RECORDING": recording}


@pytest.mark.parametrize("cluster", RECORDINGS)
def test_the_mapping_on_what_pyslurm_22_5_returned(program, tmp_path, cluster):
    check, groups = CHECKS[cluster]
    recording = json.loads((RECORDED / f"{cluster}-22.5.json").read_text())
    for reservation in recording["reservation"].values():
        reservation["end_time"] = 2**31  # so that it is still active
    (tmp_path / "recording").write_text(json.dumps(recording))
    check(collect(program, f"[slurm]\n{SOURCE}{groups}", env=stand_in(tmp_path / "recording")), "22.05")


@pytest.mark.parametrize("release", ["25.11.0", "25.11.2"])
def test_the_mapping_on_what_pyslurm_25_11_returned(program, release):
    """Recorded against Slurm 26.05. Without accounting, it cannot know which GPUs are in use."""
    env = stand_in(RECORDED / "small-25.11.json") | {"PYSLURM_RELEASE": release}
    lines = collect(program, f"[slurm]\n{SOURCE}{GROUPS}", env=env)
    for line in parse([f"{text} 0" for text in expected_lines()]):
        unknown = line.measurement == "utilization" and line.tags["partition"].startswith("accelerated")
        assert [found.fields for found in select(lines, line.measurement, **line.tags)] == [line.fields] * (not unknown)
    has(one(lines, "slurm_capacity", scope="cluster"), gpus_total=17, gpus_used=None, gpus_free=None)
    # A job that shows no request may have asked with --gpus. In this partition each job shows one.
    has(one(lines, "slurm_queue", scope="cluster"), running_gpus=None, pending_gpus=None, throttled_jobs=97)
    has(one(lines, "slurm_queue", partition="accelerated-long-running-jobs"), running_gpus=6, pending_gpus=4)
    has(one(lines, "slurm_account", account="physics"), running_cpus=48, running_gpus=None)
    has(one(lines, "slurm_scheduler"), jobs_submitted=110)
    has(one(lines, "slurm_snapshot"), unreadable=0, extras_failed=0, private_data=0)


@pytest.mark.parametrize(("release", "others"), [("25.11.0", None), ("25.11.2", 0)])
def test_a_request_for_each_task_is_read_and_no_tres_is_not_no_gpus(program, tmp_path, release, others):
    recording = json.loads((RECORDED / "small-25.11.json").read_text())
    recording["Config"]["__attributes__"]["accounting_storage_tres"].append("gres/gpu")
    (job,) = (job for job in recording["Jobs"].values() if job["__attributes__"]["partition"] == "staff")
    per_task = {"__attributes__": {"gres": {"gpu": {"__attributes__": {"count": 2}}}}}
    job["__attributes__"] |= {"ntasks": 3, "tres_per_task": per_task}
    (tmp_path / "recording").write_text(json.dumps(recording))
    lines = collect(program, f"[slurm]\n{SOURCE}", env=stand_in(tmp_path / "recording") | {"PYSLURM_RELEASE": release})
    has(one(lines, "slurm_queue", partition="staff"), pending_gpus=6)
    has(one(lines, "slurm_queue", partition="debug"), running_gpus=others)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("raise ModuleNotFoundError(name='pyslurm')", "pyslurm is not installed"),
        ("raise ImportError('libslurm.so.38: cannot open shared object file')", "built for another Slurm"),
        ("def node(): raise ValueError('Insane message length')", "built for another Slurm"),
        ("def node(): raise ValueError('Unable to contact slurm controller')", "check that slurmctld runs"),
        ("import os; os.kill(os.getpid(), 9)", "pyslurm ended with status -9"),
        ("import time; time.sleep(600)", "pyslurm did not answer within 5 s"),
    ],
)
def test_a_pyslurm_that_does_not_work_is_explained(program, tmp_path, module, message):
    (tmp_path / "pyslurm.py").write_text(module)
    program.configure(f'[slurm]\n{SOURCE}timeout = "{5 if "sleep" in module else 60}s"\n')
    done = program.run("--once", "--stdout", env={"PYTHONPATH": tmp_path})
    assert done.returncode == 1 and message in done.stderr
    assert not select(parse(done.stdout), "jobs")
