"""The rollup task and the `rollup` command, on a real InfluxDB."""

import time
from contextlib import closing

import pytest

from exporter.agent.config import load
from exporter.agent.rollups.task import rollup_tasks
from exporter.core.context import Context
from exporter.core.errors import Failure
from exporter.core.points import encode
from exporter.core.times import DAY, HOUR, hour_start
from tests.support.long_term import rounds
from tests.support.program import one, parse
from tests.support.servers.launch import free_port
from tests.support.standins.collectors import one_round
from tests.support.standins.influx_releases import THREE, InfluxDB2, on, server  # noqa: F401

T0 = 1_700_002_800
LATER = 20 * 60  # than an hour's end, so that it has settled


def room(start, end, value, name="a", tags=""):
    """A sensor that the exporter of the same name reads each minute."""
    readings = [f"room_temperature,room={name}{tags} value={value} {at * 10**9}" for at in range(start, end, 60)]
    return readings + [line.replace(" ok=", f"{tags} ok=") for line in rounds(start, end, host=name)]


def means(places):
    return {(row["room"], (row["time"] - T0) / HOUR): row["value"] for row in places.rollups("room_temperature")}


@pytest.fixture
def cron(places, tmp_path):
    """Runs the task as a new process would, and gives its point."""

    def run(now, config=places.config, lines=None):
        (tmp_path / "config.toml").write_text(config + "rollups = true\n")
        (task,) = rollup_tasks(load(tmp_path / "config.toml"), Context.open(tmp_path / "state", once=True))
        lines = [] if lines is None else lines
        with closing(task.collector):
            for point in one_round(task.collector, now):
                lines += encode([point])
        return one(parse(lines), "exporter_rollup") if lines else None

    return run


def test_each_hour_is_rolled_up_once_it_has_settled(places, cron):
    places.write(room(T0, T0 + HOUR, 20) + room(T0 + HOUR, T0 + 3 * HOUR, 22))
    progress = cron(T0 + 2 * HOUR + 300)
    assert (progress["since"], progress["until"], progress["raw_since"]) == (T0, T0 + HOUR, T0)
    assert means(places) == {("a", 0): 20}
    assert cron(T0 + 2 * HOUR + 360) is None, "most runs ask InfluxDB nothing"
    assert cron(T0 + 2 * HOUR + LATER)["until"] == T0 + 2 * HOUR
    assert means(places) == {("a", 0): 20, ("a", 1): 22}


@pytest.mark.parametrize("hours", [3, 70], ids=["hours", "more than the two days that are searched each hour"])
def test_a_backlog_that_arrives_late_is_rolled_up(places, cron, hours):
    """Exporter b loses the network in the middle of the first hour."""
    end = T0 + hours * HOUR
    places.write(room(T0, end + HOUR, 20) + room(T0, T0 + 1800, 10, "b"))
    cron(end + LATER)
    assert (means(places)["b", 0], len(means(places))) == (10, hours + 1)
    places.write(room(T0 + 1800, end + HOUR, 30, "b"))
    cron(end + HOUR + LATER)
    assert [means(places)["b", hour] for hour in range(hours + 1)] == [20] + [30] * hours


def test_an_hour_whose_raw_points_have_expired_keeps_its_rollups(places, cron):
    places.write(room(T0, T0 + 1800, 10) + room(T0 + 1800, T0 + HOUR, 30))
    cron(T0 + HOUR + LATER)
    places.expire(keep=room(T0 + 1800, T0 + 2 * HOUR, 30))
    cron(T0 + 2 * HOUR + LATER)
    assert means(places) == {("a", 0): 20, ("a", 1): 30}


def test_an_outage_loses_no_hour_and_keeps_the_dashboards_informed(places, cron):
    places.write(room(T0, T0 + 3 * HOUR, 20))
    cron(T0 + HOUR + LATER)
    lines, down = [], places.config.replace(places.settings.url, f"http://127.0.0.1:{free_port()}")
    with pytest.raises(Failure):
        cron(T0 + 2 * HOUR + LATER, down, lines)
    assert one(parse(lines), "exporter_rollup")["until"] == T0 + HOUR
    cron(T0 + 3 * HOUR + LATER)
    assert list(means(places)) == [("a", 0), ("a", 1), ("a", 2)]


def test_each_cluster_has_its_own_rollups(places, cron):
    places.write(room(T0, T0 + HOUR, 20) + room(T0, T0 + HOUR, 30, tags=",cluster=b"))
    cron(T0 + HOUR + LATER, 'cluster = "b"\n' + places.config)
    assert [(row["cluster"], row["value"]) for row in places.rollups("room_temperature")] == [("b", 30)]


def test_events_of_one_moment_are_all_copied(places, cron):
    jobs = [f'slurm_job,account=a,partition=p,state=failed job="{id}",cpus=1i {T0 * 10**9 + id}' for id in (7, 8)]
    places.write([*jobs, *rounds(T0, T0 + HOUR)])
    cron(T0 + HOUR + LATER)
    copies = places.database.query("SELECT job, state FROM long_term.slurm_job")
    assert [(row["time"] - T0 * 10**9, row["job"], row["state"]) for row in copies] == [
        (7, "7", "failed"),
        (8, "8", "failed"),
    ]


def test_a_later_format_is_left_alone(places, cron):
    places.write(room(T0, T0 + 2 * HOUR, 20))
    places.database.query("SELECT ok * 2 AS version, host INTO long_term.exporter_rollup_hour FROM exporter_collector")
    with pytest.raises(Failure, match="format version 2"):
        cron(T0 + 2 * HOUR + LATER)
    assert means(places) == {}


@pytest.mark.parametrize(("keys", "makes"), [("", 0), ("[gpu]", 0), ("[slurm]", 1), ("rollups = false\n[slurm]", 0)])
def test_the_exporter_that_reads_slurm_makes_the_rollups(tmp_path, context, keys, makes):
    text = '[influxdb]\nurl = "http://127.0.0.1:1"\ndatabase = "a"\n[influxdb.long_term]\nretention_policy = "b"\n'
    (tmp_path / "config.toml").write_text(text + keys)
    assert len(rollup_tasks(load(tmp_path / "config.toml"), context)) == makes


@on(InfluxDB2, *THREE)
def test_the_same_rollups_on_influxdb_2_and_3(server, cron):  # noqa: F811
    server.write("cluster", room(T0, T0 + 1800, 10) + room(T0 + 1800, T0 + 2 * HOUR, 30))
    server.create("cluster/long_term")
    config = server.config("cluster") + 'org = "hpc"\n[influxdb.long_term]\nbucket = "cluster/long_term"\n'
    assert cron(T0 + HOUR + LATER, config)["source"] == '"cluster"."long_term".'
    cron(T0 + 2 * HOUR + LATER, config)
    rows = server.buckets["cluster/long_term"].query("SELECT value, max_value FROM room_temperature")
    assert [(row["value"], row["max_value"]) for row in rows] == [(20, 30), (30, 30)]


def test_the_command_rolls_up_what_is_stored_and_then_has_nothing_to_do(program, places):
    start = hour_start(time.time()) - 5 * HOUR
    places.write(line for line in room(start, start + 2 * HOUR, 21) if line.startswith("room"))
    program.configure(places.config)
    done = program.run("rollup", "--since", "4h", env={"TZ": "UTC"})
    assert done.returncode == 0 and len(places.rollups("room_temperature")) == 1
    done = program.run("rollup", env={"TZ": "UTC"})
    assert f"cover {time.strftime('%Y-%m-%d %H:%M', time.gmtime(start))}" in done.stdout
    assert [(row["time"], row["value"]) for row in places.rollups("room_temperature")] == [
        (start, 21),
        (start + HOUR, 21),
    ]
    assert places.database.query("SELECT last(since) FROM exporter_rollup")[0]["last"] == start


def test_the_command_says_what_it_lacks(program, database):
    program.configure(database.config)
    done = program.run("rollup")
    assert done.returncode == 2 and "[influxdb.long_term]" in done.stderr
    program.configure(database.config + '[influxdb.long_term]\nretention_policy = "long_term"\n')
    database.write(room(int(time.time()) - DAY, int(time.time()) - DAY + 60, 20))
    done = program.run("rollup")
    assert done.returncode == 1 and "cluster-exporter check" in done.stderr
