import json
import os
import pty
import re
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from tests.recording.recordings import bundle_of, finalize, headline, rows
from tests.support.program import COMMAND, eventually
from tests.support.standins.nvml import HANG

pytestmark = pytest.mark.slow

# Notes each signal, and ends a while after the first.
COUNTER = """
import os, signal, sys, time
number = int(sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, [number])
if sys.argv[2:]:
    os.setpgid(0, 0)
open("ready", "w").close()
count = int(signal.sigwait([number]) == number)
while signal.sigtimedwait([number], 1):
    count += 1
sys.exit(10 + count)
"""


def test_input_output_and_status_pass_through(program, gpus, tmp_path):
    script = 'cat; printf "$RESOURCE_MONITOR_DATA_ROOT $GPU_MONITOR_INTERVAL $PWD"; echo trouble >&2; exit 3'
    done = program.run("monitor", "run", "--", "sh", "-c", script, env=gpus.env, input="typed\n")
    bundle = bundle_of(done.stdout)
    assert done.returncode == 3
    assert done.stdout.splitlines() == [
        "typed",
        f"{tmp_path}/gpu_monitor_data 5 {tmp_path}",
        f"GPU_MONITOR_BUNDLE_DIR={bundle}",
        f"RESOURCE_MONITOR_BUNDLE_DIR={bundle}",
    ]
    assert done.stderr.startswith("trouble\n")
    assert f"Report generated: {bundle}/report.html\nArchive path: {bundle}\n" in done.stderr
    assert re.search(r"GPU 0 +Utilization, % +97 +97 +97 +97", done.stderr)
    assert re.fullmatch(r"gpu_monitor_bundle_run_\d{8}_\d{6}", bundle.name)
    assert {path.name for path in bundle.iterdir()} == {"gpu_metrics.csv", "report.html", "README.txt", "run.json"}
    assert headline(bundle)["exit-status"] == "3"
    assert len(pd.read_csv(bundle / "gpu_metrics.csv")) >= 2  # though it was shorter than an interval
    assert not (tmp_path / "state").exists()
    assert gpus.open_sessions == 0


def test_other_descriptors_and_ignored_signals_are_inherited(gpus, tmp_path):
    script = """trap '' HUP; "$0" monitor run sh -c 'kill -HUP $$; echo alive >&7' 7>seven"""
    subprocess.run(["sh", "-c", script, COMMAND], cwd=tmp_path, env=os.environ | gpus.env, check=True)
    assert (tmp_path / "seven").read_text() == "alive\n"


@pytest.mark.parametrize(
    ("command", "status", "shown"),
    [
        (["sh", "-c", "kill -KILL $$"], 137, "137 (SIGKILL)"),
        (["sh", "-c", "kill -INT $$"], -signal.SIGINT, "130 (SIGINT)"),
        (["no-such-command"], 127, "127"),
        (["/"], 126, "126"),
    ],
)
def test_a_command_that_is_killed_or_cannot_start_leaves_a_bundle(program, gpus, command, status, shown):
    done = program.run("monitor", "run", "--", *command, env=gpus.env)
    assert done.returncode == status
    assert headline(bundle_of(done.stdout))["exit-status"] == shown


@pytest.mark.parametrize(
    ("number", "send", "own_group"),
    [
        (signal.SIGINT, os.kill, []),
        (signal.SIGUSR1, os.kill, []),
        (signal.SIGTERM, os.killpg, []),
        (signal.SIGTERM, os.killpg, ["own group"]),
    ],
)
def test_a_signal_reaches_the_command_once(gpus, tmp_path, number, send, own_group):
    command = [COMMAND, "monitor", "run", "--", sys.executable, "-c", COUNTER, str(int(number)), *own_group]
    popen = subprocess.Popen(command, cwd=tmp_path, env=os.environ | gpus.env, start_new_session=True)
    eventually((tmp_path / "ready").exists)
    send(popen.pid, number)
    assert popen.wait(60) == 11


def test_the_command_has_the_terminal_and_gets_ctrl_c_once(gpus, tmp_path):
    master, slave = pty.openpty()
    script = f"assert input() == 'hello' and __import__('os').isatty(1)\n{COUNTER}"
    command = ["setsid", "--ctty", COMMAND, "monitor", "run", "--", sys.executable, "-c", script, "2"]
    popen = subprocess.Popen(command, cwd=tmp_path, env=os.environ | gpus.env, stdin=slave, stdout=slave, stderr=slave)
    try:
        os.write(master, b"hello\n")
        eventually((tmp_path / "ready").exists)
        os.write(master, b"\x03")
        assert popen.wait(60) == 11
    finally:
        os.close(master)
        os.close(slave)
    assert list(tmp_path.glob("gpu_monitor_data/gpu_monitor_bundle_*/report.html"))


def test_it_runs_with_no_device_to_watch(program, no_gpu):
    done = program.run("monitor", "run", "echo", "--help", "me", env=no_gpu)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "--help me")
    assert "running the command without GPU metrics" in done.stderr
    bundle = bundle_of(done.stdout)
    assert "No GPU was recorded" in (bundle / "report.html").read_text()
    assert pd.read_csv(bundle / "gpu_metrics.csv").empty


def test_a_root_that_cannot_be_made_is_replaced(program, gpus, tmp_path):
    (tmp_path / "file").touch()
    env = gpus.env | {"GPU_MONITOR_DATA_ROOT": "file/root", "TMPDIR": tmp_path}
    done = program.run("monitor", "run", "true", env=env)
    assert (done.returncode, "cannot record in" in done.stderr) == (0, True)
    assert (bundle_of(done.stdout) / "report.html").exists()


def test_a_full_disk_harms_neither_the_command_nor_the_rows(program, gpus, tmp_path):
    gpus.cards(8)
    (gpus.folder / "calls").symlink_to(os.devnull)
    # A limit on the size of files fails a write halfway, as a full disk does.
    script = """ulimit -f 4; exec "$0" monitor run --interval 0.02 sh -c 'read -r _; echo finished; exit 5'"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    popen = subprocess.Popen(["sh", "-c", script, COMMAND], cwd=tmp_path, env=os.environ | gpus.env, text=True, **pipes)
    assert "lines are dropped until it is writable" in popen.stderr.readline()
    time.sleep(0.2)
    stdout, stderr = popen.communicate("\n", 60)
    assert (popen.returncode, stdout) == (5, "finished\n")
    assert "Traceback" not in stderr
    assert "monitor finalize run_" in stderr
    (recorded,) = tmp_path.glob("gpu_monitor_data/run_*/gpu_metrics.csv")
    assert recorded.read_text().endswith(",none\n")
    assert len(rows(finalize(program, tmp_path / "gpu_monitor_data"), "gpu-statistics")) == 8


def test_log_lines_show_every_gpu(program, gpus):
    gpus.cards(3)
    env = gpus.env | {"GPU_MONITOR_INTERVAL": 0.1, "GPU_MONITOR_LOG_INTERVAL": 0.3, "GPU_MONITOR_DEVICES": "0,2"}
    running = program.start("monitor", "run", "sleep", "600", env=env)
    eventually(lambda: running.stderr.count("\n") >= 4)
    assert running.stop() == 143
    logged = re.findall(r"^\[GPU\] (.*)", running.stderr, re.MULTILINE)
    assert [line.split(",")[2] for line in logged[:4]] == ["0", "2", "0", "2"]
    assert set(logged) < set((bundle_of(running.stdout) / "gpu_metrics.csv").read_text().splitlines())


def test_runs_that_share_a_root_each_get_their_own_bundle(program, gpus):
    runs = [program.start("monitor", "run", "sh", "-c", f"exit {status}", env=gpus.env) for status in range(3)]
    assert [run.popen.wait(60) for run in runs] == [0, 1, 2]
    assert [headline(bundle_of(run.stdout))["exit-status"] for run in runs] == ["0", "1", "2"]


def test_after_sigkill_finalize_makes_the_bundle(program, gpus, tmp_path):
    popen = subprocess.Popen(
        [COMMAND, "monitor", "run", "--interval", "0.05", "sleep", "600"],
        cwd=tmp_path,
        env=os.environ | gpus.env,
        start_new_session=True,
    )
    root = tmp_path / "gpu_monitor_data"
    eventually(lambda: any(path.read_text().count("\n") > 5 for path in root.glob("run_*/gpu_metrics.csv")))
    os.killpg(popen.pid, signal.SIGKILL)
    popen.wait()
    bundle = finalize(program, root)
    assert headline(bundle)["exit-status"] == "not known"
    assert rows(bundle, "gpu-statistics")[0][1:5] == ["97"] * 4
    assert json.loads((bundle / "run.json").read_text())["command"] == "sleep 600"


def test_cpu_time_of_the_whole_tree_is_counted_once(program, gpus):
    burn = "import time\nheld = bytearray(b'x') * 2**27\nwhile time.process_time() < 0.6: pass\ntime.sleep(0.3)"
    # One is waited for, and one is orphaned by its parent.
    script = '"$0" -c "$1"; ("$0" -c "$1" & sleep 0.5) | cat'
    command = ["sh", "-c", script, sys.executable, burn]
    done = program.run("monitor", "run", "-b", "gpu", "-b", "cpu", "--interval", "0.05", *command, env=gpus.env)
    bundle = bundle_of(done.stdout)
    frame = pd.read_csv(bundle / "cpu_metrics.csv")
    assert 1.1 < frame["command_cpu_s"].iloc[-1] < 1.6
    assert 128 < frame["command_rss_mb"].max() < 200
    assert frame["command_processes"].max() >= 3
    assert 0 <= frame["host_cpu_pct"].min() <= frame["host_cpu_pct"].max() <= 100
    assert [rows(bundle, f"{kind}-statistics")[0][0] for kind in ("gpu", "host", "command")] == [
        "GPU 0",
        "Host",
        "Command",
    ]


@pytest.mark.parametrize("words", [["start"], ["finalize"], ["run", "touch", "ran"]])
def test_an_unknown_backend_is_refused(program, tmp_path, words):
    done = program.run("monitor", words[0], "--backend", "tpu", *words[1:])
    assert (done.returncode, "'tpu' is not a backend" in done.stderr) == (2, True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("streams", [">&- 2>&-", "<&- 2>&-", ">/dev/full 2>/dev/full"])
def test_unwritable_streams_do_not_change_the_status(no_gpu, tmp_path, streams):
    script = f"""unset PYTHONUNBUFFERED; "$0" monitor run -b gpu,cpu --interval 0.1 sh -c 'sleep 1; exit 7' {streams}"""
    env = os.environ | no_gpu | {"GPU_MONITOR_LOG_INTERVAL": "0.1"}
    assert subprocess.run(["sh", "-c", script, COMMAND], cwd=tmp_path, env=env).returncode == 7
    assert list(tmp_path.glob("gpu_monitor_data/gpu_monitor_bundle_*/report.html"))


def test_a_command_that_removes_the_root_still_leaves_a_bundle(program, gpus):
    done = program.run("monitor", "run", "--interval", "1d", "rm", "-r", "gpu_monitor_data", env=gpus.env)
    bundle = bundle_of(done.stdout)
    assert headline(bundle)["exit-status"] == "0"
    assert "was removed meanwhile" in (bundle / "report.html").read_text()


def test_a_signal_while_the_driver_opens_keeps_the_command_from_starting(program, gpus, tmp_path):
    gpus.set_node(init=HANG)
    running = program.start("monitor", "run", "touch", "ran", env=gpus.env)
    eventually(lambda: gpus.calls["nvmlInitWithFlags"])
    running.popen.terminate()
    gpus.set_node(init=0)
    assert running.popen.wait(60) == 143
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("given", [{}, {"LC_CTYPE": "C"}])
def test_the_command_has_the_callers_locale(tmp_path, given):
    command = [COMMAND, "monitor", "run", "-b", "cpu", "env"]
    done = subprocess.run(command, cwd=tmp_path, env=given, capture_output=True, text=True, check=True)
    assert dict(re.findall(r"^(LC_\w+)=(.*)", done.stdout, re.MULTILINE)) == given


@pytest.mark.parametrize("words", ["monitor run true", "shard --range 0-1 --out out true"])
def test_a_current_folder_that_is_gone_is_named(tmp_path, words):
    script = f'mkdir gone; cd gone; rmdir ../gone; "$0" {words}'
    done = subprocess.run(["sh", "-c", script, COMMAND], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "the current folder has been removed" in done.stderr) == (2, True), done.stderr
