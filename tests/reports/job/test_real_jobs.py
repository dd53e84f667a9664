"""Jobs with known use, under a real slurmd."""

import time

import pytest

from tests.support.job_command import rows, text, words
from tests.support.program import eventually
from tests.support.servers.slurm import RELEASES
from tests.support.servers.slurmd import GpuLab
from tests.support.servers.slurmd_cgroups import CgroupLab

MIB = 2**20
CONF = "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherFrequency=1\n"


def ended(lab, job):
    lab.shell(f"until_count 0 squeue -h -j {job}")
    eventually(lambda: "Unknown" not in lab.shell(f"sacct -nP -o End -j {job}"))


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.server
def test_slurm_alone_while_it_runs_and_afterwards(program, release):
    with GpuLab({"g1": 1}, conf=CONF, release=release, accounting=True) as lab:
        program.configure(lab.config)
        work = "1 while (times)[0] + (times)[1] < 2; \\$x = q(x); \\$x x= 100 * 2**20; "
        work += f"mkdir q({lab.inside}/worked); sleep 1 until -e q({lab.inside}/finish)"
        job = lab.shell(f"job -c 2 --mem=400M -t 5 --wrap=\"perl -e '{work}'\"").strip()
        eventually((lab.home / "worked").exists)
        time.sleep(2)  # Slurm samples once a second
        (running,), page = rows(program, job), text(program, job)
        (lab.home / "finish").touch()
        ended(lab, job)
        (done,) = rows(program, job)
    assert [row["state"] for row in (running, done)] == ["running", "completed"] and "from sstat" in page
    for row in (running, done):
        assert 1.9 <= row["cpus_used"] * row["run_seconds"] < 3.5 and 25 <= row["memory_efficiency_percent"] < 32
        assert (row["cpus"], row["memory_bytes"], row["time_limit_seconds"], row["advice"]) == (2, 400 * MIB, 300, [])


@pytest.mark.system
def test_with_real_cgroups(program, database):
    with CgroupLab(accounting=True) as lab:
        program.configure(f'interval = "1s"\n{database.config}{lab.usage_config}')
        program.start()
        job = lab.start_workload("-c 4 --mem=600")
        job.do("hold", 200)
        job.do("cache", 250)
        seconds = job.do("burn", 8)
        job.do("sleep", 4)
        (running,) = rows(program, job.id)
        job.finish()
        ended(lab, job.id)
        (done,), page = rows(program, job.id), words(text(program, job.id))

        killed = lab.start_workload("--mem=100")
        killed.do("overrun", 300)
        eventually(lambda: rows(program, killed.id)[0]["oom_kills"] == 1)
        killed.finish()
        ended(lab, killed.id)
        oom = text(program, killed.id)
    for row in (running, done):
        assert row["cpus_used"] * row["run_seconds"] == pytest.approx(seconds, rel=0.25)
        assert 200 * MIB <= row["memory_peak_bytes"] < 220 * MIB
    assert "Memory 600 MB 2" in page and "InfluxDB has no" not in page
    assert "ran out of memory with 100 MB: try --mem=512M" in oom and "killed for lack of memory" in oom
