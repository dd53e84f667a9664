"""`--demo --history`."""

import subprocess
import time
from itertools import pairwise

import pytest

from exporter.demo import history, setup
from tests.support.program import COMMAND, parse, select


def rounds(database):
    return [
        row["time"] // 10**9 for row in database.query("SELECT ok FROM exporter_collector WHERE collector = 'slurm'")
    ]


def test_it_fills_the_past_and_then_only_what_is_missing(program, database):
    path, began = program.configure(database.config), time.time()
    done = program.run("--demo", "--once", "--history", "20m", "--config", path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    first = rounds(database)
    assert began - 1500 <= first[0] <= time.time() - 1200
    *past, live = first
    assert {later - earlier for earlier, later in pairwise(past)} == {60}
    assert began - 62 <= past[-1] <= live
    assert (
        min(row["value"] for row in database.query("SELECT value FROM room_temperature WHERE time < now() - 15m")) > 15
    )

    sums = f"SELECT sum(allocated_seconds) FROM gpu_jobs_all WHERE time >= {first[0]}s AND time <= {first[-1]}s"
    before = database.query(sums)
    assert program.run("--demo", "--once", "--history", "40m", "--config", path).returncode == 0
    assert [stamp for stamp in rounds(database) if first[0] <= stamp <= first[-1]] == first
    assert rounds(database)[0] <= time.time() - 2400
    assert database.query(sums) == before


def test_five_minutes_that_have_a_round_get_no_other(program, database):
    start = int(time.time() - 600) // 300 * 300
    database.write([f"exporter_collector,cluster=demo,collector=slurm ok=1i {(start + 7) * 10**9}"])
    done = program.run("--demo", "--once", "--history", "20m", "--config", program.configure(database.config))
    assert done.returncode == 0
    assert [stamp - start for stamp in rounds(database) if -60 <= stamp - start <= 300] == [-60, 7, 300]


def test_older_rounds_are_five_minutes_apart_and_without_a_config_they_are_printed(
    context, tmp_path, capfd, monkeypatch
):
    monkeypatch.setattr(history, "_RECENT", 600)
    list(history.fill(setup.config(None, tmp_path), context, 2400))
    stamps = sorted({line.time // 10**9 for line in select(parse(capfd.readouterr().out), "exporter_collector")})
    steps = [later - earlier for earlier, later in pairwise(stamps)]
    assert (set(steps[:5]), set(steps[7:])) == ({300}, {60})


@pytest.mark.parametrize(("sink", "status", "error"), [("| head -1", 0, ""), ("> /dev/full", 1, "cannot print")])
@pytest.mark.slow
def test_it_stops_when_nothing_takes_its_lines(sink, status, error):
    command = ["bash", "-o", "pipefail", "-c", f"{COMMAND} --demo --history 30d {sink}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, error in done.stderr, bool(done.stderr)) == (status, True, bool(error))


def test_a_database_that_is_missing_stops_it_at_the_first_write(program, influxdb):
    path = program.configure(f'[influxdb]\nurl = "{influxdb.url}"\ndatabase = "missing"\n')
    done = program.run("--demo", "--once", "--history", "30d", "--config", path)
    assert (done.returncode, "could not be stored" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("--history 1d", "only with --demo"),
        ("--demo --history 1d status", "with no command"),
        ("--demo --history 1d --only room", "no --only"),
        ("--demo --history 31d", "30d at most"),
        ("--demo --history 0", "longer than 0"),
        ("--demo --history week", "is not a duration"),
    ],
)
def test_bad_usage(program, words, error):
    done = program.run(*words.split())
    assert (done.returncode, error in done.stderr) == (2, True)
