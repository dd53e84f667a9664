"""The installed command between a real Slurm and a real InfluxDB."""

import time

import pytest

from tests.support.program import eventually, one, parse, select
from tests.support.servers.slurm import GROUPS, expected_lines


@pytest.fixture
def site(program, small, database, netatmo, gpus):
    gpus.cards([{"temperature": 61, "power_draw": 312.5, "utilization": 97, "memory_utilization": 41}])

    def configure(top=""):
        gpu = '[gpu]\nsource = "nvml"\nnode_name = "a1"\n'
        program.configure(top + database.config + small.config + GROUPS + gpu + netatmo.config("hall", "Indoor"))

    return configure


def expected():
    lines = parse([f"{line} 0" for line in expected_lines()])
    assert {line.measurement for line in lines} >= {"ncpus_allocated", "nodes", "jobs"}
    return lines


def stored(database, measurement, tags):
    where = " AND ".join(f"\"{key}\" = '{value}'" for key, value in tags.items())
    return database.query(f'SELECT "value" FROM "{measurement}" WHERE {where}')


def test_once_stores_the_whole_cluster_and_prints_nothing(site, program, database, gpus):
    site()
    done = program.run("--once", env=gpus.env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    stamps = set()
    for line in expected():
        (row,) = stored(database, line.measurement, line.tags)
        assert row["value"] == line.fields["value"], line
        stamps.add(row["time"])
    assert len(stamps) == 1
    assert stored(database, "utilization", {"partition": "staff"}) == []
    card = {"gpu_temperature": 61, "gpu_power_draw": 312.5, "gpu_utilization": 97, "gpu_memory_utilization": 41}
    assert {name: stored(database, name, {"node": "a1"})[0]["value"] for name in card} == card
    assert [row["value"] for row in stored(database, "room_temperature", {"room": "hall"})] == [21.5]
    types = {row["_name"]: row["fieldType"] for row in database.query("SHOW FIELD KEYS") if row["fieldKey"] == "value"}
    assert {name for name, kind in types.items() if kind == "integer"} == {"ncpus_allocated", "nodes", "jobs"}
    health = database.query("SELECT ok FROM exporter_collector GROUP BY collector")
    assert {"slurm", "gpu", "room"} <= {row["collector"] for row in health if row["ok"] == 1}


def test_the_daemon_stores_ten_rounds_on_their_boundaries(site, program, database, gpus, netatmo):
    site('interval = "1s"\n')
    daemon = program.start(env=gpus.env)
    eventually(
        lambda: (
            len(stored(database, "jobs", {"partition": "all", "state": "pending"})) >= 10
            and len(stored(database, "gpu_temperature", {"node": "a1"})) >= 10
        ),
        "ten rounds",
        seconds=120,
    )
    assert daemon.stop() == 0
    for line in expected():
        rows = stored(database, line.measurement, line.tags)
        assert len(rows) >= 10
        assert {(row["value"], row["time"] % 10**9) for row in rows} == {(line.fields["value"], 0)}
    assert netatmo.count("/api/getstationsdata") == 1
    assert len(stored(database, "room_temperature", {"room": "hall"})) == 1
    assert (daemon.stdout, "Traceback" in daemon.stderr) == ("", False)


def test_hung_slurm_clients_cost_only_slurm_s_points(program, database, netatmo, gpus, tmp_path):
    for name in ("squeue", "scontrol", "sdiag"):
        (tmp_path / name).write_text("#!/bin/sh\ntrap '' TERM\nsleep 600\n")
        (tmp_path / name).chmod(0o755)
    gpus.cards(1)
    slurm = f'[slurm]\nbin_dir = "{tmp_path}"\ntimeout = "2s"\n'
    program.configure(database.config + slurm + "[gpu]\n" + netatmo.config("hall", "Indoor"))
    done = program.run("--once", env=gpus.env)
    assert done.returncode == 1
    assert "did not answer within 2 s" in done.stderr
    names = {row["name"] for row in database.query("SHOW MEASUREMENTS")}
    assert {"gpu_temperature", "room_temperature"} <= names
    assert not [name for name in names if name.startswith("slurm_") or name in ("jobs", "nodes", "ncpus_allocated")]
    assert [row["ok"] for row in database.query("SELECT ok FROM exporter_collector WHERE collector = 'slurm'")] == [0]


def test_stdout_neither_sends_nor_spools_and_saves_only_tokens(site, program, database, gpus):
    site()
    before = time.time_ns()
    done = program.run("--once", "--stdout", "--only", "gpu,room", env=gpus.env)
    lines = parse(done.stdout)
    assert before - 10**9 <= select(lines, "gpu_temperature")[0].time <= time.time_ns()
    assert one(lines, "room_temperature") == {"value": 21.5}
    assert not select(lines, "jobs")
    assert database.query("SHOW MEASUREMENTS") == []
    assert {path.name.partition("-")[0] for path in program.state_dir.iterdir()} == {"netatmo"}


def test_with_no_section_a_gpu_node_leaves_the_controller_alone(program, small, gpus):
    gpus.cards(1)
    on_node = parse(program.run("--once", env=small.env | gpus.env).stdout)
    assert select(on_node, "gpu_temperature")
    assert not select(on_node, "exporter_collector", collector="slurm")
    on_head = parse(program.run("--once", env=small.env).stdout)
    assert one(on_head, "jobs", partition="all", state="running") == {"value": 10}


def test_a_group_named_like_a_partition_is_a_config_error(program, small):
    program.configure(small.config + '[slurm.groups]\nbatch = ["debug"]\n')
    done = program.run("--once")
    assert done.returncode == 2
    assert "rename the group" in done.stderr
