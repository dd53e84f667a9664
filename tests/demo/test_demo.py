from functools import partial

import pytest

from exporter.core.points import encode
from exporter.demo import cluster, jobs, setup
from tests.support.program import one, parse, select
from tests.support.servers.launch import free_port
from tests.support.standins.collectors import one_round


def test_it_needs_nothing_and_leaves_nothing(program, database, tmp_path):
    program.configure(database.config)  # in the variable, so not an explicit --config
    (tmp_path / "tmp").mkdir()
    done = program.run("--demo", "--once", env={"PATH": "", "TMPDIR": tmp_path / "tmp"})
    assert (done.returncode, done.stderr) == (0, "")
    lines = parse(done.stdout)
    assert {line.tags["cluster"] for line in lines} == {"demo"}
    assert {"jobs", "nodes", "gpu_temperature", "gpu_job", "room_temperature"} <= {line.measurement for line in lines}
    assert database.query("SHOW MEASUREMENTS") == []
    assert (program.state_dir.exists(), list((tmp_path / "tmp").iterdir())) == (False, [])


def test_its_replies_say_what_its_model_holds_and_change_over_time(context, tmp_path):
    tasks = setup.tasks(setup.config(None, tmp_path), context)
    seen = set()
    for moment in range(1_800_000_000, 1_800_090_000, 3001):
        lines = parse(encode(point for task in tasks for point in one_round(task.collector, moment)))
        value, running = partial(one, lines), jobs.running(moment)
        assert value("ncpus_allocated", partition="all")["value"] == sum(job.cpus for job in running)
        assert value("slurm_snapshot")["unreadable"] == 0
        assert value("gpu_jobs_all")["unknown"] == sum(job.node == cluster.MIG_NODE for job in running)
        assert value("gpu_jobs_all")["allocated"] == sum(len(job.gpus) for job in running)
        assert value("gpu_jobs_all")["busy"] == sum(len(job.busy) for job in running if job.node != cluster.MIG_NODE)
        seen.add(value("jobs", partition="all", state="running")["value"])
    assert len(seen) > 3


def test_only_picks_its_parts(program):
    lines = parse(program.run("--demo", "--once", "--only", "room").stdout)
    assert {line.tags["collector"] for line in select(lines, "exporter_collector")} == {"room"}


def test_it_sends_with_an_explicit_config_again_and_again(program, database):
    path = program.configure('cluster = "real"\n' + database.config + "[slurm]\n")
    assert [program.run("--demo", "--once", "--config", path).returncode for _ in range(2)] == [0, 0]
    assert {row["value"] for row in database.query('SHOW TAG VALUES WITH KEY = "cluster"')} == {"demo"}


@pytest.mark.parametrize(
    "line", ["jobs,partition=a value=1i", "cpu,cluster=zbox value=1", "old value=1 1000000000000000000"]
)
def test_it_refuses_a_database_with_real_points(program, database, line):
    database.write([line, "jobs,cluster=demo,partition=a value=1i"])
    done = program.run("--demo", "--once", "--config", program.configure(database.config))
    assert (done.returncode, "give the demo a database of its own" in done.stderr) == (2, True)
    assert database.query("SELECT * FROM room_temperature") == []


def test_it_refuses_a_database_that_it_cannot_look_into_yet(program):
    path = program.configure(f'[influxdb]\nurl = "http://127.0.0.1:{free_port()}"\ndatabase = "d"\n')
    daemon = program.run("--demo", "--config", path)
    assert (daemon.returncode, "cannot reach" in daemon.stderr) == (1, True)
