"""`import` from a real slurmdbd: interruptions, the daemon beside it, and what InfluxDB refuses."""

import signal
import time

import pytest

from exporter.agent.importer.progress import Progress
from exporter.core.times import DAY, HOUR, hour_start
from tests.support.program import eventually
from tests.support.servers.launch import free_port
from tests.support.slurm.history import config
from tests.support.standins.influx import FaultProxy

OCTOBER = ("import", "--since", "2025-10-01", "--until", "2025-11-01")


def hours(database):
    return [row["time"] // 10**9 for row in database.query("SELECT * FROM slurm_accounting")]


def test_it_goes_on_where_it_was_interrupted_and_only_one_runs(history, program, database):
    program.configure(config(history, database))
    first = program.start(*OCTOBER, "--pause", "1s")
    eventually(lambda: first.stderr.count("%: back to"))
    second = program.run(*OCTOBER)
    assert second.returncode == 1 and "another import is running" in second.stderr
    assert first.stop(signal.SIGINT) == 130 and "Run it again to go on from there" in first.stderr

    database.query("DROP MEASUREMENT slurm_usage")
    last_hour = "SELECT * FROM slurm_usage WHERE time = '2025-10-31T23:00:00Z'"
    assert "An earlier run had stored" in program.run(*OCTOBER).stdout
    assert len(hours(database)) == 31 * 24 and not database.query(last_hour), "the newest hours were done"
    assert "An earlier run" not in program.run(*OCTOBER).stdout
    assert database.query(last_hour)


def test_a_daemon_that_starts_later_goes_on_from_its_end(history, program, database):
    program.configure(config(history, database, 'delay = "5h"\nsince = "1m"'))
    start = hour_start(time.time() - 8 * HOUR)
    assert program.run("import", "--since", time.strftime("%F %R", time.gmtime(start))).returncode == 0
    program.configure(config(history, database, 'delay = "1h"\nsince = "1m"'))
    assert program.run("--once").returncode == 0
    assert hours(database)[:7] == list(range(start, start + 7 * HOUR, HOUR))


def test_it_runs_beside_the_daemon(history, program, database):
    program.configure(config(history, database, 'since = "2025-10-01"\ninterval = "1s"\ntimeout = "4s"'))
    daemon = program.start()
    assert program.run("import", "--since", "2025-10-01", "--until", "2025-10-04").returncode == 0
    eventually(lambda: len(hours(database)) > 3 * 24, seconds=120)
    assert daemon.stop() == 0
    jobs = database.query("SELECT job FROM slurm_job WHERE time > '2025-10-02' AND time < '2025-10-03'")
    assert [row["job"] for row in jobs] == ["102", "101"]


def test_a_short_retention_is_refused_before_anything_is_sent(history, program, database):
    database.query(f"ALTER RETENTION POLICY autogen ON {database.name} DURATION 30d")
    program.configure(config(history, database))
    done = program.run("import", "--since", "40d")
    assert done.returncode == 1 and "the retention policy keeps points for 30 d" in done.stderr
    assert hours(database) == []


def test_a_retention_that_the_server_does_not_tell_ends_it_at_the_first_refusal(history, program, database):
    database.query(f"ALTER RETENTION POLICY autogen ON {database.name} DURATION 2d SHARD DURATION 1h")
    with FaultProxy(database.server) as proxy:
        proxy.rule = lambda request: (403, {"error": "not authorized"}) if request.path == "/query" else None
        program.configure(config(history, database).replace(database.server.url, proxy.url))
        done = program.run("import", "--since", "20d")
    assert done.returncode == 1 and "lengthen the retention" in done.stderr
    assert hours(database)[0] < time.time() - DAY


def test_points_that_are_taken_and_not_kept_are_noticed(history, program, database):
    """As by InfluxDB 3."""
    with FaultProxy(database.server) as proxy:
        proxy.rule = lambda request: (204, b"") if request.path == "/write" else None
        program.configure(config(history, database).replace(database.server.url, proxy.url))
        assert "but does not show them" in program.run("import", "--since", "3h").stderr
    program.configure(config(history, database))
    assert "but does not show them" not in program.run("import", "--since", "3h").stderr


@pytest.mark.parametrize("lost", ['job="117"', " 1760263200000000000"], ids=["a job", "an hour's usage"])
def test_what_influxdb_acknowledges_and_drops_is_sent_again(history, program, database, lost):
    dropped = []

    def drop_once(request):
        if request.path == "/write" and not dropped and any(lost in line for line in request.lines):
            dropped.extend(line for line in request.lines if lost in line)
            database.write([line for line in request.lines if line not in dropped])
            return 204, b""
        return None

    with FaultProxy(database.server) as proxy:
        proxy.rule = drop_once
        program.configure(config(history, database).replace(database.server.url, proxy.url))
        done = program.run("import", "--since", "2025-10-11", "--until", "2025-10-14")
    assert dropped and "Stored 3 jobs" in done.stdout and "does not show" not in done.stderr
    assert [row["job"] for row in database.query("SELECT job FROM slurm_job")] == ["116", "117", "118"]
    assert len(hours(database)) == 3 * 24


def test_with_influxdb_down_it_fails_and_marks_nothing_as_done(history, program, database):
    program.configure(config(history, database).replace(str(database.server.port), str(free_port())))
    done = program.run("import", "--since", "3h")
    assert done.returncode == 1 and "refused" in done.stderr
    assert not (program.state_dir / "import.json").exists()


@pytest.mark.parametrize(
    ("done", "missing"),
    [
        ([], [(10, 90)]),
        ([(60, 90), (40, 60)], [(10, 40)]),
        ([(0, 20), (40, 50), (80, 200)], [(50, 80), (20, 40)]),
        ([(0, 5), (100, 200)], [(10, 90)]),
        ([(0, 50), (50, 100)], []),
    ],
)
def test_what_is_left(context, done, missing):
    progress = Progress(context.state, "here")
    for part in done:
        progress.add(*part)
    assert progress.missing(10, 90) == missing
    assert Progress(context.state, "another database").missing(10, 90) == [(10, 90)]


def test_it_writes_and_reads_back_each_measurement_in_its_own_place(history, program, database):
    database.query(f"ALTER RETENTION POLICY autogen ON {database.name} DURATION 2h SHARD DURATION 1h")
    database.query(f"CREATE RETENTION POLICY kept ON {database.name} DURATION INF REPLICATION 1")
    program.configure(config(history, database, 'delay = "0s"') + '[influxdb.long_term]\nretention_policy = "kept"\n')
    for window in (("--since", "2025-10-11", "--until", "2025-10-14"), ("--since", "5h")):
        done = program.run("import", *window)
        assert (done.returncode, "does not show" in done.stderr) == (0, False), done.stderr
    raw, kept = ({row["_name"] for row in database.query(f"SELECT * FROM {one}./.*/")} for one in ("autogen", "kept"))
    assert kept == {"slurm_job", "slurm_usage", "slurm_usage_user", "slurm_accounting"}
    assert raw - {"slurm_usage_current"} == {"slurm_accounting_current"}
