"""The daemon as a process, with `command` thermometers for sources."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.program import COMMAND, eventually, parse, select


def room(name, script="echo 21", more=""):
    return f'[[room]]\nname = "{name}"\nsource = "command"\ncommand = ["sh", "-c", "{script}"]\n{more}\n'


def rounds(daemon, name):
    return len(select(parse(daemon.stdout), "room_temperature", room=name))


def test_sighup_takes_a_good_config_and_keeps_the_old_one_after_a_bad(program):
    program.configure('interval = "1s"\n' + room("old"))
    daemon = program.start()
    eventually(lambda: rounds(daemon, "old"))

    program.configure('intervall = "1s"\n' + room("new"))
    daemon.popen.send_signal(signal.SIGHUP)
    eventually(lambda: "keeping the old config" in daemon.stderr)
    assert "did you mean interval?" in daemon.stderr
    so_far = rounds(daemon, "old")
    eventually(lambda: rounds(daemon, "old") > so_far + 1)

    program.configure('interval = "1s"\n' + room("new"))
    daemon.popen.send_signal(signal.SIGHUP)
    eventually(lambda: rounds(daemon, "new"))
    so_far = rounds(daemon, "old")
    eventually(lambda: rounds(daemon, "new") > 2)
    assert rounds(daemon, "old") == so_far
    assert daemon.stop() == 0


def test_sighup_sends_to_the_new_database(program, influxdb):
    first, second = influxdb.new_database(), influxdb.new_database()
    program.configure('interval = "1s"\n' + first.config + room("a"))
    daemon = program.start()
    eventually(lambda: first.query("SELECT * FROM room_temperature"))
    program.configure('interval = "1s"\n' + second.config + room("a"))
    daemon.popen.send_signal(signal.SIGHUP)
    eventually(lambda: second.query("SELECT * FROM room_temperature"))
    assert daemon.stop() == 0


@pytest.mark.parametrize(
    ("arguments", "number", "status"),
    [
        ((), signal.SIGTERM, 0),
        ((), signal.SIGINT, 0),
        (("--once",), signal.SIGTERM, 143),
        (("status",), signal.SIGTERM, 143),
        (("check",), signal.SIGTERM, 143),
    ],
)
def test_a_signal_ends_it_and_its_hung_child(program, tmp_path, arguments, number, status):
    program.configure(
        room(
            "a",
            f"trap '' TERM; echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; sleep 600",
            'timeout = "9m"',
        )
    )
    daemon = program.start(*arguments)
    eventually((tmp_path / "pid").exists)
    assert daemon.stop(number) == status
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
    assert "Traceback" not in daemon.stderr


def test_a_storm_of_reloads_does_not_keep_it_from_stopping_in_order(program, tmp_path):
    pids = tmp_path / "pids"
    program.configure(room("a", f"echo $$ >> {pids}; exec sleep 100", 'timeout = "9m"'))
    daemon = program.start()
    eventually(pids.exists)
    for _ in range(30):
        daemon.popen.send_signal(signal.SIGHUP)
        time.sleep(0.01)
    assert daemon.stop() == 0
    assert not any(psutil.pid_exists(int(pid)) for pid in pids.read_text().split())


def start_slowly(program, *arguments):
    """Returns while it is reading its config, from a pipe."""
    path = program.folder / "config.toml"
    os.mkfifo(path)
    daemon = program.start(*arguments)

    def writing_end():
        with suppress(OSError):  # no reader yet
            return os.fdopen(os.open(path, os.O_WRONLY | os.O_NONBLOCK), "w")

    pipe = eventually(writing_end)
    path.unlink()
    return daemon, pipe


def test_sigterm_during_start_up_is_status_0(program):
    daemon, pipe = start_slowly(program)
    with pipe:
        daemon.popen.terminate()
    assert (daemon.popen.wait(30), daemon.stderr) == (0, "")


def test_sighup_during_start_up_is_a_reload(program):
    daemon, pipe = start_slowly(program)
    with pipe:
        program.configure(room("new"))
        daemon.popen.send_signal(signal.SIGHUP)
        pipe.write(room("old"))
    eventually(lambda: rounds(daemon, "new"))


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGUSR1])
def test_signals_meant_for_a_daemon_never_cost_a_cron_run_its_round(program, number):
    run, pipe = start_slowly(program, "--once")
    with pipe:
        run.popen.send_signal(number)
        pipe.write(room("a"))
    eventually(lambda: run.popen.send_signal(number) or run.popen.returncode is not None)
    assert (run.popen.returncode, rounds(run, "a")) == (0, 1)


def test_it_ends_when_its_reader_does(program):
    with subprocess.Popen([COMMAND, "--demo"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as daemon:
        daemon.stdout.close()
        assert (daemon.wait(60), daemon.stderr.read()) == (0, b"")


def test_systemd_hears_of_readiness_life_and_stopping_and_children_do_not_speak_for_us(program):
    program.configure('interval = "1s"\n' + room("a", "echo ${NOTIFY_SOCKET:-21}"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0cluster-exporter-test-{os.getpid()}")
        systemd.settimeout(60)
        daemon = program.start(
            env={"NOTIFY_SOCKET": f"@cluster-exporter-test-{os.getpid()}", "WATCHDOG_USEC": 3_000_000}
        )
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        eventually(lambda: rounds(daemon, "a"))
        daemon.popen.terminate()
        eventually(lambda: systemd.recv(99) == b"STOPPING=1")


def test_cron_mails_when_a_failure_starts_and_when_it_ends(program, database, tmp_path):
    program.configure(database.config + room("hall", f"cat {tmp_path}/reading"))
    runs = [program.run("--once") for _ in range(3)]
    (tmp_path / "reading").write_text("21\n")
    runs += [program.run("--once") for _ in range(2)]
    assert [(run.returncode, len(run.stderr.splitlines())) for run in runs] == [(1, 1), (1, 0), (1, 0), (0, 1), (0, 0)]
    assert "room hall: back to normal" in runs[3].stderr
