"""`waste` on a real InfluxDB, with points that the real collector wrote or that the test spells out."""

import csv
import io
import json
import subprocess
import time
from contextlib import closing

import pytest

from exporter.agent.config import load
from exporter.core.deadline import Deadline
from exporter.reports.waste.ranking import rank
from exporter.sources.devices.records import Summary
from exporter.store.influxdb import InfluxStore
from exporter.store.store import Window
from tests.collectors.gpu_jobs.scene import T0, Scene, gres
from tests.support.program import COMMAND
from tests.support.servers.influxdb import InfluxDB

HOUR = 3600
KWH = 3.6e6


def ranked(program, database, start, end, by="job"):
    """In hours from T0."""
    config = load(program.configure(database.config))
    with closing(InfluxStore(config.influxdb, config.cluster)) as store:
        ranking = rank(store, Window(T0 + start * HOUR, T0 + end * HOUR), by, config.interval, Deadline(60))
    return {row[0]: dict(zip(ranking.columns, row, strict=True)) for row in ranking.rows}


def hours(row):
    return row["allocated_gpu_hours"], row["seen_gpu_hours"], row["idle_gpu_hours"]


def play(scene, first, last):
    """A round every 2 minutes, from one hour to another."""
    return [line for seconds in range(int(first * HOUR), int(last * HOUR) + 1, 120) for line in scene.lines(seconds)]


def summary(job, since, until, *, now, node="g1", idx=0, view="node", tags="", seen=None, idle=0, kwh=1, **fields):
    """One period, in hours before `now`."""
    texts = {"job": job, "user": "user1", "account": "physics", "partition": "gpu"} | fields
    start, gpus, estimated = texts.pop("start", since), texts.pop("gpus", 1), texts.pop("estimated", 0)
    quoted = ",".join(key + '="' + text.replace('"', '\\"') + '"' for key, text in texts.items() if text)
    seen = since - until if seen is None else seen
    return (
        f"gpu_job_summary,node={node},idx={idx},view={view}{tags} {quoted},job_start={now - start * HOUR}i,"
        f"job_gpus={gpus}i,since={now - since * HOUR},seen_seconds={seen * HOUR},idle_seconds={idle * HOUR},"
        f"energy={kwh * KWH},energy_estimated={estimated * KWH} {(now - until * HOUR) * 10**9}"
    )


def report(program, *options):
    done = program.run("waste", "--format", "json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(autouse=True)
def _short_periods(monkeypatch):
    monkeypatch.setattr("exporter.collectors.gpu_jobs.tracker.PERIOD_SECONDS", 2 * HOUR)


@pytest.fixture
def now(program, database):
    program.configure(database.config)
    return int(time.time())


def test_a_running_job_and_the_edge_of_the_window_are_exact(program, database, tmp_path):
    scene = Scene(tmp_path / "head")
    scene.start(1, gres(0))
    lines = play(scene, 0, 1)
    scene.cards[0].utilization = 90
    database.write(lines + play(scene, 1 + 1 / 30, 3))
    database.write(lines)  # a spool may be replayed
    whole = ranked(program, database, -1, 3)["1"]
    assert hours(whole) == (3, 3, 1)
    assert whole["energy_kwh"] == whole["estimated_kwh"] == pytest.approx(0.18)
    assert hours(ranked(program, database, 0.5, 3)["1"]) == (2.5, 2.5, 0.5)
    assert hours(ranked(program, database, 1.5, 3)["1"]) == (1.5, 1.5, 0)
    assert hours(ranked(program, database, 2.5, 3)["1"]) == (0.5, 0.5, 0)
    assert ranked(program, database, 3.5, 4) == {}


def test_a_window_with_one_reading_knows_no_energy(program, database, tmp_path):
    scene = Scene(tmp_path / "head")
    scene.start(1, gres(0))
    database.write(play(scene, 0, 0.5))
    row = ranked(program, database, 0.49, 1)["1"]
    assert (*hours(row), row["energy_kwh"], row["estimated_kwh"]) == (0.01, 0, None, None, None)


def test_a_gap_and_the_time_before_the_exporter_ran_are_allocated_and_unseen(program, database, tmp_path):
    scene = Scene(tmp_path / "head")
    scene.start(1, gres(0, 1))
    lines = play(scene, 1, 2) + play(scene, 3, 4)
    scene.end(1)
    database.write(lines + play(scene, 4.1, 4.2))
    row = ranked(program, database, -1, 5)["1"]
    assert hours(row) == (8, 4, 4)
    assert (row["seen_percent"], row["idle_percent"]) == (50, 100)


def test_head_and_node_count_once_and_fill_each_others_gaps(program, database, tmp_path):
    for view, first, last in (("head", 0, 3), ("node", 1.5, 5)):
        scene = Scene(tmp_path / view, view=view)
        scene.start(1, gres(0))
        database.write(play(scene, first, last))
    row = ranked(program, database, 0, 5)["1"]
    assert hours(row) == (5, 5, 5)
    assert row["energy_kwh"] == pytest.approx(0.3)


def test_a_view_that_may_have_seen_only_what_the_other_saw_adds_nothing(program, database, now):
    node = summary("1", 2, 1, now=now, idle=1)
    database.write([node, summary("1", 2, 0, now=now, view="head", seen=1, idle=1)])
    assert hours(report(program)[0]) == (2, 1, 1)


def test_the_usage_of_a_running_job_is_found_across_shards(program, database, now):
    rows = [summary(job, since, since - 1, now=now) for job, since in (("1", 400), ("2", 200), ("3", 2))]
    database.write([row.replace("gpu_job_summary", "gpu_job") for row in rows])
    assert [row["job"] for row in report(program, "--since", "30d")] == ["3"]


def test_without_the_rounds_points_the_edge_is_shared_by_time(program, database):
    database.write([summary("1", 2, 0, now=T0, idle=1, kwh=4)])
    row = ranked(program, database, -0.5, 0)["1"]
    assert (*hours(row), row["energy_kwh"]) == (0.5, 0.5, 0.25, 1)


def test_ranks_by_job_user_and_account(program, database, now):
    database.write(
        [
            summary("1", 9, 7, now=now, idle=1, node="g10"),
            summary("1", 5, 4, now=now, idle=1, node="gpu-a"),  # requeued
            summary("2_1", 4, 1, now=now, idle=3, gpus=2, node="r7n2.ib", user="user2"),
            summary("3", 9, 8, now=now, seen=0, user=None, account=None),
            summary("4", 9, 8, now=now, tags=",cluster=demo"),
        ]
    )
    assert [(row["job"], *hours(row)) for row in report(program)] == [
        ("2_1", 6, 3, 3),
        ("1", 3, 3, 2),
        ("3", 1, 0, None),
    ]
    users = [(row["user"], row["jobs"], row["energy_kwh"]) for row in report(program, "--by", "user")]
    assert users == [("user2", 1, 1), ("user1", 1, 2), ("(hidden)", 1, 1)]
    (top,) = report(program, "--by", "account", "--top", "1")
    assert (top["account"], top["jobs"], *hours(top)) == ("physics", 2, 9, 6, 5)
    program.configure('cluster = "demo"\n' + database.config)
    assert [row["job"] for row in report(program)] == ["4"]


def test_text_stays_text_in_the_table_and_in_csv(program, database, now):
    accounts = ["=1+1", "[bold]a:smile:\x1b[2J", 'a,"b";@c', "-2"]
    database.write([summary(str(at), 2, 1, now=now, idx=at, account=text) for at, text in enumerate(accounts)])
    rows = list(csv.DictReader(io.StringIO(program.run("waste", "--format", "csv").stdout)))
    assert [row["account"] for row in rows] == ["'=1+1", "[bold]a:smile:?[2J", 'a,"b";\'@c', "'-2"]
    assert [row["account"] for row in report(program)] == accounts
    assert "[bold]a:smile:?[2J" in program.run("waste").stdout


def test_the_table_marks_estimated_energy(program, database, now):
    database.write([summary("1", 3, 1, now=now, idle=2, kwh=5, estimated=5), summary("2", 2, 1, now=now, idx=1, kwh=7)])
    rows = [line.split()[:10] for line in program.run("waste").stdout.splitlines()]
    assert ["1", "user1", "physics", "gpu", "1", "2.0", "2.0", "100%", "100%", "~5.0"] in rows
    assert ["2", "user1", "physics", "gpu", "1", "1.0", "0.0", "0%", "100%", "7.0"] in rows


def test_the_table_prints_a_short_trial_without_exponents(program, database, now):
    database.write([summary("1", 2, 1, now=now, kwh=0.00003)])
    assert program.run("waste").stdout.splitlines()[-1].split()[9] == "0.00003"


def test_it_names_the_clusters_that_have_jobs_when_its_own_has_none(program, database, now):
    assert program.run("--demo", "--once", "--config", program.configure(database.config)).returncode == 0
    done = program.run("waste")
    assert (done.returncode, done.stdout) == (0, "") and 'cluster = "demo"' in done.stderr
    program.configure('cluster = "demo"\n' + database.config)
    assert report(program)


def test_it_says_what_is_ambiguous_and_when_there_is_nothing(program, database, now, tmp_path):
    done = program.run("waste", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)) == (0, []) and "no GPU job" in done.stderr
    scene = Scene(tmp_path / "head")
    scene.cards[0].minor, scene.cards[1].minor = 1, 0
    scene.start(1, gres(0), at=now - 60)
    database.write(scene.lines(now - T0))
    done = program.run("waste")
    assert "1 allocated GPU" in done.stderr and "slurm_index" in done.stderr


def test_bad_usage(program):
    for options, words in (([], "[influxdb]"), (["--since", "week"], "7d"), (["--since", "0"], "--since")):
        done = program.run("waste", *options)
        assert done.returncode == 2 and words in done.stderr


@pytest.mark.server
def test_it_reads_with_credentials_of_its_own(program, tmp_path):
    with InfluxDB(tmp_path / "influxdb", {"INFLUXDB_HTTP_AUTH_ENABLED": "true"}) as server:
        server.query("CREATE USER admin WITH PASSWORD 'a' WITH ALL PRIVILEGES")
        server.http.auth = "admin", "a"
        database = server.new_database()
        for user, right in (("writer", "WRITE"), ("reader", "READ")):
            server.query(f"CREATE USER {user} WITH PASSWORD 'p'; GRANT {right} ON {database.name} TO {user}")
        database.write([summary("1", 2, 1, now=int(time.time()))])
        config = database.config + 'username = "writer"\npassword = "p"\n'
        program.configure(config)
        done = program.run("waste")
        assert done.returncode == 1 and "read_username" in done.stderr
        program.configure(config + 'read_username = "reader"\nread_password = "p"\n')
        assert [row["job"] for row in report(program)] == ["1"]


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_nothing_reaches_the_terminal_that_it_would_act_on(program, database, now, form):
    account = "ü\u009b2J\u202ex\x7f"
    database.write([summary("1", 2, 1, now=now, account=account)])
    shown = program.run("waste", "--format", form).stdout
    assert "2J" in shown and shown.replace("\n", "").isprintable()
    assert form != "json" or json.loads(shown)[0]["account"] == account


@pytest.mark.parametrize("form", ["table", "csv", "json"])
@pytest.mark.parametrize(
    ("redirect", "words"), [(">&-", "stdout is closed"), (">/dev/full", "No space"), ("| true", "")]
)
def test_an_output_that_takes_nothing_gets_one_line_at_most(program, database, now, form, redirect, words):
    database.write([summary("1", 2, 1, now=now)])
    script = f"{COMMAND} waste --config {program.folder}/config.toml --format {form} {redirect}"
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    assert words in done.stderr and len(done.stderr.splitlines()) == done.returncode == bool(words)


def rounds(now, first, last, reporter="head", step=1):
    """From one minute before `now` to another."""
    return [
        f"gpu_jobs_all,reporter={reporter},view=head allocated=1i {(now - 60 * minute) * 10**9}"
        for minute in range(first, last - 1, -step)
    ]


def test_it_says_where_the_data_starts(program, database, now):
    database.write([summary("1", 1, 0, now=now), *rounds(now, 13, 0)])
    start = time.strftime("%Y-%m-%d %H:%M", time.localtime(now - 13 * 60))
    table = program.run("waste", "--since", "365d").stdout
    assert table.startswith(f"Since {start}")
    assert "Rounds cover 13 min of the 365 d asked for" in table
    assert f"The data starts at {start}" in program.run("waste", "--since", "365d", "--format", "csv").stderr
    assert "Rounds cover" not in program.run("waste", "--since", "10m").stdout


def test_a_moment_has_no_rounds_only_if_no_exporter_has_one(program, database):
    database.write(
        [
            *rounds(T0, 600, 400, "g1") + rounds(T0, 100, 0, "g1"),
            *rounds(T0, 450, 300, "g2", step=5),
            *(line.replace("view=", "cluster=other,view=") for line in rounds(T0, 700, 0, "g3")),
        ]
    )
    with closing(InfluxStore(load(program.configure(database.config)).influxdb, None)) as store:
        ranking = rank(store, Window(T0 - 660 * 60, T0), "job", 60, Deadline(60))
    assert ranking.coverage == (T0 - 600 * 60, (60 + 200) * 60)


def test_a_site_that_has_changed_its_interval_has_no_gap(program, database, now):
    database.write([summary("1", 1, 0, now=now), *rounds(now, 300, 200, step=5), *rounds(now, 199, 0)])
    assert "Rounds cover" not in program.run("waste", "--since", "5h").stdout


def test_idle_time_from_single_instants_is_marked(program, database, now, tmp_path):
    scene = Scene(tmp_path / "head")
    scene.cards[1].summaries = {"utilization": Summary(0, 0, 99)}
    for id in (1, 2):
        scene.start(id, gres(id - 1), at=now - HOUR)
    database.write([line for ago in range(HOUR, -1, -120) for line in scene.lines(now - T0 - ago)])
    found = {row["job"]: (row["idle_gpu_hours"], row["instant_idle_gpu_hours"]) for row in report(program)}
    assert found == {"1": (1, 1), "2": (1, 0)}
    table = program.run("waste").stdout
    assert [line.split()[6] for line in table.splitlines() if "user1" in line] == ["*1.0", "1.0"]
    assert "one instant a round" in table


def test_the_head_nodes_idle_time_in_0_1_0_was_from_single_instants(program, database, now):
    database.write([summary("1", 2, 1, now=now, idle=1, view="head"), summary("2", 2, 1, now=now, idle=1, idx=1)])
    assert {row["job"]: row["instant_idle_gpu_hours"] for row in report(program)} == {"1": 1, "2": 0}
