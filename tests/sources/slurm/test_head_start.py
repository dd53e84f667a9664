"""`--once` starts Slurm's clients before it imports the rest. None may outlive it, or start for no round."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compatibility.test_release_0_1_0 import CELLAR
from tests.sources.slurm.test_failures import ANSWER, HANG
from tests.support.program import one, parse

CLIENTS = 7
# The real command. At its first import of the daemon it waits for the clients, and then does something.
INTERRUPTED = """
import os, pathlib, sys, time
from exporter.core.errors import ConfigError

class AtImport:
    def find_spec(self, name, *_):
        if name == "exporter.agent.daemon":
            end = time.monotonic() + 30
            while sum(len(path.read_text().split()) for path in pathlib.Path().glob("*.pids")) < {clients}:
                assert time.monotonic() < end, "the clients have not started"
                time.sleep(0.01)
            assert "exporter.collectors.slurm.collector" not in sys.modules
            {action}

sys.meta_path.insert(0, AtImport())
from exporter.cli.main import main
main()
"""


def install(program, script, more=""):
    for name in ("scontrol", "squeue", "sdiag"):
        (path := program.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
    return program.configure(f'[slurm]\nbin_dir = "."\n{more}')


def started(program):
    return [pid for path in program.folder.glob("*.pids") for pid in path.read_text().split()]


def once(program, script, action):
    code = INTERRUPTED.format(clients=CLIENTS, action=action)
    command = [sys.executable, "-c", code, "--config", install(program, script), "--once"]
    return subprocess.run(command, cwd=program.folder, capture_output=True, text=True, timeout=60)


def test_the_round_reads_the_clients_that_started_early_and_starts_no_more(program):
    done = once(program, f'echo $$ >> "$0.pids"{ANSWER}', "pass")
    assert (done.returncode, done.stderr, len(started(program))) == (0, "", CLIENTS)
    assert one(parse(done.stdout), "ncpus_allocated", partition="all") == {"value": 64}


@pytest.mark.parametrize(
    ("action", "status"),
    [
        (f"os.kill(os.getpid(), {signal.SIGTERM})", 128 + signal.SIGTERM),
        (f"os.kill(os.getpid(), {signal.SIGINT})", 128 + signal.SIGINT),
        ("raise ConfigError('found late')", 2),
    ],
    ids=["SIGTERM", "SIGINT", "error"],
)
def test_a_run_that_ends_before_its_round_leaves_no_client(program, action, status):
    done = once(program, HANG, action)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (status, "", False)
    assert len(started(program)) == CLIENTS
    assert not [pid for pid in started(program) if Path("/proc", pid).exists()]


@pytest.mark.parametrize(
    ("more", "options", "status"),
    [
        ('[influxdb]\ndatabase = "a"\nurl = "http://127.0.0.1:1"\nusername = "u"\npassword_file = "absent"', (), 2),
        (CELLAR, ("--only", "room"), 0),
        (f"collect = false\n{CELLAR}", (), 0),
    ],
    ids=["missing secret", "--only", "collect = false"],
)
def test_no_client_starts_if_slurm_will_not_be_collected(program, more, options, status):
    """The child's start is what is recorded, since a client that is ended at once might leave no trace."""
    code = (
        "import sys; sys.addaudithook(lambda event, args: event == 'subprocess.Popen' and print(args, file=sys.stderr))"
        "\nfrom exporter.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, "--config", install(program, ANSWER, more), "--once", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "squeue" in done.stderr) == (status, False)
