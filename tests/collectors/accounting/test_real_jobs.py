"""Jobs that really run, under a real slurmd."""

import time

import pytest

from tests.support.program import eventually
from tests.support.servers.slurm import RELEASES
from tests.support.servers.slurmd import GpuLab
from tests.support.slurm.history import config, report

CONF = "JobAcctGatherType=jobacct_gather/linux\nJobAcctGatherFrequency=1\nAccountingStorageTRES=gres/gpu\n"
# Two seconds of CPU time, however busy this host is, and then 100 MiB for three seconds.
WORK = "perl -e '1 while (times)[0] + (times)[1] < 2; \\$x = q(x); \\$x x= 100 * 2**20; sleep 3'"


@pytest.fixture(scope="module", params=RELEASES)
def lab(request):
    with GpuLab({"g1": 2}, conf=CONF, release=request.param, accounting=True) as made:
        yield made


def sacct(lab, columns, *options):
    lines = lab.shell(f"sacct -aDXnP -o {columns} {' '.join(options)}", SLURM_TIME_FORMAT="%s").splitlines()
    return [line.split("|") for line in lines]


def collect(program, lab, *jobs):
    """Once slurmdbd has the ends of these jobs."""
    lab.shell(f"until_count 0 squeue -h -j {','.join(jobs)}")
    eventually(lambda: ["Unknown"] not in sacct(lab, "End", "-j", ",".join(jobs)))
    time.sleep(1.1)  # a round reads up to the second before its own
    done = program.run("--once")
    assert (done.returncode, done.stderr) == (0, "")


def test_finished_and_running_jobs(lab, program, database):
    program.configure(config(lab, database, "delay = 0"))
    worker = lab.shell(f'job -c 2 --mem=400M --gres=gpu:1 -t 5 --wrap="{WORK}"').strip()
    failing = lab.shell("for _ in 1 2 3; do job --wrap='exit 1'; done").split()
    sleeper = lab.shell("job -c 3 --wrap='sleep 600'").strip()
    collect(program, lab, worker, *failing)

    stored = {row["job"]: row for row in database.query("SELECT * FROM slurm_job")}
    assert {job: (row["state"], row["exit_code"]) for job, row in stored.items()} == {
        worker: ("completed", 0),
        **dict.fromkeys(failing, ("failed", 1)),
    }
    row, ((elapsed,),) = stored[worker], sacct(lab, "ElapsedRaw", "-j", worker)
    assert (row["cpus"], row["gpus"], row["time_limit"], row["run_time"]) == (2, 1, 300, int(elapsed))
    assert 2 <= row["cpu_time"] < 3.5 and 25 <= row["memory_efficiency"] < 32 and "energy" not in row
    assert row["cpu_efficiency"] == pytest.approx(100 * row["cpu_time"] / 2 / int(elapsed), abs=0.01)

    # Slurm's own count, up to the moment that the round read.
    (marker,) = database.query("SELECT * FROM slurm_accounting_current") or [{"time": time.time() // 3600 * 3.6e12}]
    until = marker["time"] / 10**9
    held = sum(
        int(cpus) * ((until if end == "Unknown" else int(end)) - int(start))
        for cpus, start, end in sacct(lab, "AllocCPUS,Start,End")
    )
    (total,) = report(program, "--since", "10m", "--by", "partition").values()
    assert (total["jobs"], total["jobs_failed"]) == (4, 3)
    assert total["gpu_hours"] * 3600 == pytest.approx(int(elapsed), abs=0.01)
    (total,) = report(program, "--since", "2h").values()
    assert total["cpu_hours"] * 3600 == pytest.approx(held, abs=0.01)
    lab.shell(f"scancel {sleeper}")


def test_a_finished_job_that_is_requeued_is_stored_once_for_each_run(lab, program, database):
    """22.05 gives the first run a new state and a new end."""
    program.configure(config(lab, database, "delay = 0"))
    job = lab.shell("job --wrap='exit 3'").strip()
    collect(program, lab, job)
    lab.shell(f"scontrol requeue {job}; until_count 1 squeue -h -j {job} -t pending; scancel {job}")
    eventually(lambda: len(sacct(lab, "End", "-j", job)) == 2)
    collect(program, lab, job)
    stored = database.query(f"SELECT * FROM slurm_job WHERE job = '{job}'")
    assert [row["state"] for row in stored] == ["failed", "cancelled"]
