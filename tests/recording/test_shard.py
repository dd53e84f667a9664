import json
import os
import pty
import select
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from tests.recording.recordings import bundle_of
from tests.support.program import COMMAND, eventually

SLEEPER = 'sleep 600 & echo $! > "$SHARD_OUT/draft"; mv "$SHARD_OUT/draft" "$SHARD_OUT/pid"; wait'
FLAKY = 'echo {seeds} on {gpu} >> attempts; [ ! -e "fail-{first}" ]'


def arguments(script, *options, items="0-9"):
    return ["shard", "--range", items, "--out", "out", *options, "--", "sh", "-c", script]


def attempts(folder):
    path = folder / "attempts"
    lines = sorted(path.read_text().splitlines()) if path.exists() else []
    path.unlink(missing_ok=True)
    return lines


def sleepers(folder, count):
    paths = eventually(lambda: len(found := list(folder.glob("out/*/pid"))) == count and found)
    return [int(path.read_text()) for path in paths]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_shard_gets_its_share_and_then_they_are_merged(program, gpus, tmp_path):
    gpus.cards(3)
    script = "echo $CUDA_VISIBLE_DEVICES $SHARD_GPU $SHARD_SEEDS $SHARD_TARGET $SHARD_OUT\n"
    script += "echo {gpu} {seeds} {target} {out} >&2"
    done = program.run(*arguments(script, "--target", "8", "--merge", "echo merging"), env=gpus.env)
    assert done.returncode == 0, done.stderr
    out = tmp_path / "out"
    for number, share in enumerate(["0-3 3", "4-6 3", "7-9 2"]):
        line = f"{number} {share} {out}/shard_{number}\n"
        assert (out / "logs" / f"shard_{number}.log").read_text() == f"{number} {line}{line}"
        assert (out / f"shard_{number}").is_dir()
    assert done.stdout.startswith(f"merging {out}/shard_0 {out}/shard_1 {out}/shard_2 {out} 8\n")
    assert "[shard 2] GPU 2, seeds 7-9: done" in done.stderr
    assert bundle_of(done.stdout).parent == out / "gpu_monitor_data"


def test_in_a_job_shards_get_only_the_jobs_gpus(program, gpus, tmp_path):
    gpus.cards(4)
    env = gpus.env | {"SLURM_JOB_ID": "42", "CUDA_VISIBLE_DEVICES": f"{gpus.uuid(3)},{gpus.uuid(1)}"}
    refused = program.run(*arguments(FLAKY, "--gpus", "0"), env=env)
    assert (refused.returncode, "this job has no GPU 0; its GPUs are: 3, 1" in refused.stderr) == (2, True)
    assert program.run(*arguments(FLAKY), env=env).returncode == 0
    assert attempts(tmp_path) == [f"0-4 on {gpus.uuid(3)}", f"5-9 on {gpus.uuid(1)}"]


def test_resume_runs_only_those_that_failed_even_on_fewer_gpus(program, gpus, tmp_path):
    gpus.cards(3)
    failures = [tmp_path / "fail-4", tmp_path / "fail-7"]
    for path in failures:
        path.touch()
    merge = ["--merge", "sh -c 'echo merge >> attempts'"]
    done = program.run(*arguments(FLAKY, *merge), env=gpus.env)
    assert done.returncode == 1
    assert f"shard 1 (4-6) failed: exit status 1; see {tmp_path}/out/logs/shard_1.log" in done.stderr
    assert "2 of 3 shards failed" in done.stderr
    assert attempts(tmp_path) == ["0-3 on 0", "4-6 on 1", "7-9 on 2"]
    for path in failures:
        path.unlink()
    assert program.run(*arguments(FLAKY, *merge, "--resume", "--gpus", "0"), env=gpus.env).returncode == 0
    assert attempts(tmp_path) == ["4-6 on 0", "7-9 on 0", "merge"]
    assert program.run(*arguments(FLAKY, *merge, "--resume"), env=gpus.env).returncode == 0
    assert attempts(tmp_path) == []


def test_resume_with_changed_arguments(program, gpus, tmp_path):
    gpus.cards(2)
    assert program.run(*arguments(FLAKY, "--merge", "sh -c 'exit 4'"), env=gpus.env).returncode == 4
    attempts(tmp_path)
    for words, message in [
        (arguments(FLAKY), "contains an earlier run"),
        (arguments(FLAKY, "--resume", items="0-19"), "was started with --range 0-9, not --range 0-19"),
        (arguments(FLAKY, "--resume", "--target", "5"), "not --range 0-9 --target 5"),
    ]:
        done = program.run(*words, env=gpus.env)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    shutil.rmtree(tmp_path / "out" / "shard_1")
    done = program.run(*arguments(f"{FLAKY} # fixed", "--resume"), env=gpus.env)
    assert (done.returncode, "the command has changed" in done.stderr) == (0, True)
    assert attempts(tmp_path) == ["5-9 on 1"]


def test_the_timeout_is_each_shards_own_and_starts_are_staggered(program, gpus, tmp_path):
    gpus.cards(2)
    script = f"trap 'exit 0' TERM; [ {{gpu}} = 1 ] && exit; {SLEEPER}"
    done = program.run(*arguments(script, "--timeout", "2s", "--stagger", "3s"), env=gpus.env)
    first, second = json.loads((bundle_of(done.stdout) / "run.json").read_text())["shards"]
    assert (done.returncode, first["outcome"], second["outcome"]) == (1, "timed out after 2.0 s", "done")
    assert second["start"] - first["start"] > 2.9
    assert gone(*sleepers(tmp_path, 1))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, -signal.SIGINT)])
def test_a_signal_stops_them_all(program, gpus, tmp_path, number, status):
    gpus.cards(2)
    running = program.start(*arguments(SLEEPER, "--merge", "touch merged {out}"), env=gpus.env)
    pids = sleepers(tmp_path, 2)
    assert running.stop(number) == status
    assert all(map(gone, pids))
    assert running.stderr.count("failed: stopped") == 2
    assert (bundle_of(running.stdout) / "report.html").exists()
    assert not (tmp_path / "merged").exists()


@pytest.mark.parametrize("whole_job", [False, True])
def test_a_warning_from_slurm_reaches_each_shard_once_and_the_run_goes_on(program, gpus, tmp_path, whole_job):
    gpus.cards(2)
    counter = """if True:
        import os, signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        open(os.environ["SHARD_OUT"] + "/ready", "w").close()
        signal.sigwait([signal.SIGUSR1])
        sys.exit(bool(signal.sigtimedwait([signal.SIGUSR1], 1)))"""
    options = ["--range", "0-1", "--out", "out", "--merge", "touch merged {out}"]
    running = program.start("shard", *options, sys.executable, "-c", counter, env=gpus.env)
    eventually(lambda: len(list(tmp_path.glob("out/*/ready"))) == 2)
    for process in psutil.Process(running.pid).children() if whole_job else ():
        process.send_signal(signal.SIGUSR1)
    assert running.stop(signal.SIGUSR1) == 0, running.stderr
    assert (tmp_path / "merged").exists()
    assert gpus.calls["nvmlInitWithFlags"] == 1


def test_a_shard_that_ignores_term_is_killed(program, gpus, tmp_path):
    running = program.start(*arguments(f"trap '' TERM; {SLEEPER}"), env=gpus.env)
    (pid,) = sleepers(tmp_path, 1)
    assert running.stop() == 143
    assert gone(pid)


def test_shards_that_outlive_a_killed_run_are_not_started_twice(program, gpus, tmp_path):
    running = program.start(*arguments(SLEEPER), env=gpus.env)
    (pid,) = sleepers(tmp_path, 1)
    try:
        running.stop(signal.SIGKILL)
        done = program.run(*arguments("true", "--resume"), env=gpus.env)
        assert (done.returncode, "shards are still running" in done.stderr) == (1, True)
    finally:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: program.run(*arguments("true", "--resume"), env=gpus.env).returncode == 0)


def test_a_terminal_shows_each_shards_last_line_as_text(gpus, tmp_path):
    master, slave = pty.openpty()
    script = r"printf '10%%\r\033[31m[bold]55%%\033[0m'; sleep 600"
    env = os.environ | gpus.env | {"TERM": "xterm", "COLUMNS": "100"}
    popen = subprocess.Popen([COMMAND, *arguments(script)], cwd=tmp_path, env=env, stdout=slave, stderr=slave)
    screen = bytearray()

    def shows(text):
        while select.select([master], [], [], 0)[0]:
            screen.extend(os.read(master, 65536))
        return text in screen

    try:
        eventually(lambda: shows(b" [bold]55%") and shows(b"running") and shows(b"97 %"))
    finally:
        popen.terminate()
        eventually(lambda: shows(b"BUNDLE_DIR") and popen.poll() is not None)
        os.close(master)
        os.close(slave)


def test_without_a_driver_only_named_gpus_are_used(program, no_gpu, tmp_path):
    done = program.run(*arguments(FLAKY), env=no_gpu)
    assert (done.returncode, "compute node" in done.stderr) == (1, True)
    assert program.run(*arguments(FLAKY, "--gpus", "4-7", items="5-6"), env=no_gpu).returncode == 0
    assert attempts(tmp_path) == ["5-5 on 4", "6-6 on 5"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (arguments("true", items="9-0"), 2, "'9-0' is not a range"),
        (arguments("echo {target}"), 2, "{target} needs --target"),
        (arguments("true", "--merge", "cat {shards}/x > all"), 2, "it runs without a shell"),
        (arguments("true", "--gpus", "0,0"), 2, "must name each GPU once"),
        (["shard", "--range", "0-1", "--out", "out", "no-such-command"], 1, "no-such-command: command not found"),
    ],
)
def test_bad_usage_names_the_cause(program, gpus, words, status, message):
    done = program.run(*words, env=gpus.env)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
