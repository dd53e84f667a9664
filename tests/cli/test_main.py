import importlib.metadata
import re
import subprocess
import sys

import pytest

from tests.support.program import COMMAND


def test_version(program):
    assert program.run("--version").stdout == f"cluster-exporter {importlib.metadata.version('cluster-exporter')}\n"


def test_every_command_has_help_with_examples(program):
    top = program.run("--help").stdout
    commands = re.findall(r"^  (\w+)  ", top.partition("Commands:")[2].partition("Examples:")[0], re.M)
    assert {"check", "status", "spool", "capture", "waste", "sample", "monitor", "shard"} <= set(commands)
    for command in commands:
        assert re.search(f"^ +.*cluster-exporter {command}", program.run(command, "--help").stdout, re.M), command


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--only slurm,gpus", "'gpus' is not one of slurm, gpu, room"),
        ("--once --only room", "the config collects none of that"),
        ("--once status", "cannot be used with status"),
        ("--demo spool", "but not with spool"),
        ("stauts", "No such command"),
    ],
)
def test_bad_usage_is_status_2(program, arguments, words):
    done = program.run(*arguments.split())
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_a_printed_round_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "exporter", "--demo", "--once"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"requests", "urllib3", "influxdb_client", "apscheduler", "rich", "numpy", "plotly", "psutil"}


@pytest.mark.parametrize("command", ["status", "check"])
def test_a_locale_without_our_characters_still_gets_the_figures(program, command):
    done = program.run("--demo", command, env={"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0})
    assert (done.returncode, bool(re.search(r"cold_aisle.* \d+(\.\d)? .C", done.stdout))) == (0, True)


def redirected(words):
    return subprocess.run(["sh", "-c", f'exec "$0" {words}', COMMAND], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("words", ["--demo", "--demo --once", "--demo status", "--demo check", "spool"])
@pytest.mark.slow
def test_output_on_a_full_disk_is_one_line_and_status_1(words):
    done = redirected(f"{words} > /dev/full")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "No space left on device" in done.stderr
    assert "report" not in done.stderr


def test_points_are_not_printed_into_whatever_takes_the_place_of_a_closed_stdout():
    done = redirected("--demo --once >&-")
    assert (done.returncode, done.stderr.count("\n"), "stdout is closed" in done.stderr) == (1, 1, True)


def test_a_closed_stderr_costs_no_point():
    done = redirected("--demo --once 2>&-")
    assert (done.returncode, "room_temperature" in done.stdout) == (0, True)
