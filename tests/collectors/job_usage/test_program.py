"""The installed command with [job_usage] alone. The cgroups are ordinary folders, and there is no Slurm."""

import json
import time

import pytest

from tests.support.program import eventually, one, parse, select
from tests.support.standins.cgroups import MIB, Cgroups


@pytest.fixture
def tree(tmp_path):
    return Cgroups(tmp_path / "cgroup")


def test_cron_stores_each_job_by_its_id_without_slurm(program, tree, database):
    program.configure(f'interval = "1s"\n{database.config}{tree.config}')
    tree.start(7, cpu=1, anon=9 * MIB)
    first = program.run("--once")
    tree.use(7, cpu=2, anon=MIB)
    second = program.run("--once")
    assert (first.returncode, second.returncode, second.stderr) == (0, 0, "")
    assert "new jobs have no `job` field, because scontrol was not found: set bin_dir" in first.stderr
    last = database.query("SELECT * FROM job_usage")[-1]
    assert (last["job_id"], last["memory"], last["memory_peak"], "job" in last) == (7, MIB, 9 * MIB, False)


def test_check_and_status_save_nothing(program, tree):
    program.configure(tree.config)
    assert "ok      job_usage: no job is running on this node" in program.run("check").stdout
    tree.start(7)
    tree.start(8)
    assert "ok      job_usage: 2 jobs on c1" in program.run("check").stdout
    status = program.run("status", "--json")
    assert (status.returncode, json.loads(status.stdout)["errors"]) == (0, {})
    assert not list(program.state_dir.glob("job-usage*.json"))


@pytest.mark.parametrize("command", ["--once", "check", "status"])
@pytest.mark.parametrize(
    ("folder", "message"),
    [(".", "start slurmd with ProctrackType=proctrack/cgroup"), ("absent", "set job_usage.cgroup_dir")],
)
def test_a_host_without_slurms_cgroups_is_told_why(program, tmp_path, command, folder, message):
    program.configure(f'[job_usage]\ncgroup_dir = "{tmp_path / folder}"\n')
    done = program.run(command)
    assert done.returncode == 1 and message in done.stdout + done.stderr


def test_cgroups_that_count_nothing_are_explained(program, tmp_path):
    tree = Cgroups(tmp_path / "cgroup", "v1", trees=("freezer", "memory"))
    tree.start(7, anon=MIB)
    program.configure(f'interval = "1s"\n{tree.config}')
    done = program.run("--once")
    assert "count no CPU time: set JobAcctGatherType=jobacct_gather/cgroup" in done.stderr
    assert set(one(parse(done.stdout), "job_usage")) == {"job_id", "memory", "memory_peak", "oom_kills"}


def test_the_daemon_sees_a_peak_between_its_rounds(program, tree):
    tree.start(7, anon=MIB)
    program.configure(f'interval = "2s"\n{tree.config}sample_interval = "0.1s"\n')
    daemon = program.start()

    def points():
        return [line.fields for line in select(parse(daemon.stdout), "job_usage")]

    def next_round():
        seen = len(points())
        eventually(lambda: len(points()) > seen)

    def spike(size):
        """Whether the daemon saw it. A busy host may run the round during the spike, or no sample."""
        next_round()
        tree.use(7, anon=size)
        time.sleep(0.5)
        tree.use(7, anon=MIB)
        next_round()
        return points()[-1]["memory_peak"] == size and all(point["memory"] != size for point in points())

    assert any(spike(size * MIB) for size in range(100, 105))
    assert daemon.stop() == 0
