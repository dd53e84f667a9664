"""Real jobs with known use, under a real slurmd, in the kernel's cgroups."""

import time

import pytest

from tests.support.program import eventually, parse, select
from tests.support.servers.slurmd_cgroups import ROOT, CgroupLab

pytestmark = pytest.mark.system

MIB = 2**20


@pytest.fixture(scope="module")
def lab():
    with CgroupLab() as made:
        yield made


@pytest.fixture
def once(lab, program, database):
    """Runs a round as cron does. Gives its stored points, by job."""
    program.configure(f'interval = "1s"\n{database.config}{lab.usage_config}')

    def run():
        time.sleep(1)  # a point of the same second would replace the last
        since = int(time.time())
        done = program.run("--once")
        assert (done.returncode, done.stderr) == (0, "")
        return {row["job_id"]: row for row in database.query(f"SELECT * FROM job_usage WHERE time >= {since}s")}

    yield run
    lab.cancel_all()


def about(mib):
    return pytest.approx(mib * MIB, abs=8 * MIB)


def test_a_node_that_has_run_no_job_is_no_fault(once):
    assert once() == {}


def test_cpu_time(lab, once):
    busy, idle = lab.start_workload("-c 3 --mem=100"), lab.start_workload("--mem=100 --array=4")
    began, first, read = time.monotonic(), once(), time.monotonic()
    seconds, burnt, second, ended = busy.do("burn", 3), time.monotonic(), once(), time.monotonic()
    assert [(row["job"], row["cpus"]) for row in first.values()] == [(str(busy.id), 3), (f"{idle.id}_4", 1)]
    assert second[busy.id]["cpu_seconds"] == pytest.approx(seconds, abs=0.3)
    assert 3 / (ended - began) <= second[busy.id]["cpus_used"] <= 3.3 / (burnt - read)
    assert second[idle.id]["cpus_used"] < 0.05


def test_memory_is_without_the_page_cache(lab, once):
    job = lab.start_workload("--mem=400")
    base = once()[job.id]["memory"]
    job.do("hold", 100)
    job.do("share", 40)
    job.do("cache", 200)
    (with_cache,) = ROOT.glob(f"memory/slurm_{lab.node}/*/job_{job.id}/memory.usage_in_bytes")
    assert int(with_cache.read_text()) > 340 * MIB
    full = once()[job.id]
    assert (full["memory"] - base, full["memory_limit"]) == (about(140), 400 * MIB)
    job.do("free", 0)
    freed = once()[job.id]
    assert (freed["memory"] - base, freed["memory_peak"]) == (about(0), full["memory"])


def test_an_oom_kill(lab, once):
    job = lab.start_workload("--mem=100")
    assert once()[job.id]["oom_kills"] == 0
    job.do("overrun", 300)
    assert once()[job.id]["oom_kills"] == 1


def test_the_daemon_sees_each_oom_kill(lab, program):
    job = lab.start_workload("--mem=100")
    program.configure(f'interval = "1s"\n{lab.usage_config}')
    daemon = program.start()

    def counts():
        return [line.fields["oom_kills"] for line in select(parse(daemon.stdout), "job_usage")]

    for kills in range(3):
        eventually(lambda kills=kills: counts()[-2:] == [kills, kills], f"{kills} kills", 20)
        job.do("overrun", 300)
    lab.cancel_all()


def test_a_requeued_job_starts_afresh(lab, once):
    job = lab.start_workload("--mem=300")
    job.do("hold", 150)
    before = once()[job.id]
    # Slurm refuses to start it again within the second of its end.
    lab.shell(f"scontrol requeue {job.id}; until_count 1 squeue -h -j {job.id} -t pending; sleep 2")
    lab.shell(f"scontrol update job={job.id} StartTime=now")
    job.do("burn", before["cpu_seconds"] + 0.5)
    after = once()[job.id]
    assert (before["memory_peak"] - after["memory_peak"], after.get("cpus_used")) == (about(150), None)
    job.finish()
    eventually(lambda: once() == {}, "the job's points to end")
