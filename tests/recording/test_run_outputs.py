"""`monitor run` with --out, --json and --keep-stdout."""

import json
import os
import pty
import shlex
import shutil
import subprocess

import pytest

from tests.compatibility.test_release_0_1_0 import RELEASE
from tests.recording.recordings import bundle_of
from tests.support.program import COMMAND

pytestmark = pytest.mark.slow


@pytest.fixture
def shell(gpus, tmp_path):
    def run(script, **options):
        command = ["bash", "-c", f'run() {{ "$0" monitor run "$@"; }}; {script}', COMMAND]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.run(command, cwd=tmp_path, env=os.environ | gpus.env, timeout=120, **options)

    return run


def test_out_holds_the_run_and_its_report(program, gpus, tmp_path):
    done = program.run("monitor", "run", "--out", "a/b", "true", env=gpus.env | {"GPU_MONITOR_DATA_ROOT": "root"})
    bundle = bundle_of(done.stdout)
    assert bundle.parent == tmp_path / "a/b" and (bundle / "report.html").exists()
    assert not (tmp_path / "root").exists() and not (tmp_path / "gpu_monitor_data").exists()
    assert bundle_of(program.run("monitor", "finalize", "--out", "a/b").stdout) == bundle


def test_out_keeps_the_recordings_that_it_holds(program, gpus, tmp_path):
    def files():
        return {path: path.read_bytes() for path in (tmp_path / "runs").glob("*/*")}

    shutil.copytree(RELEASE / "recordings", tmp_path / "runs")
    first = bundle_of(program.run("monitor", "run", "--out", "runs", "true", env=gpus.env).stdout)
    before = files()
    second = bundle_of(program.run("monitor", "run", "--out", "runs", "false", env=gpus.env).stdout)
    assert first != second and first / "report.html" in before and files().items() > before.items()


def test_a_command_that_succeeds_after_a_signal_is_not_called_cancelled(shell):
    done = shell("""run --json - sh -c 'trap "exit 0" USR1; kill -USR1 $PPID; while :; do sleep 0.1; done'""")
    (row,) = json.loads(done.stdout)
    assert (row["exit_status"], row["state"]) == (0, None)


def test_the_summary_as_json(program, gpus, tmp_path):
    gpus.cards([{"utilization": 40}, {"temperature": None}])
    command = ["sh", "-c", "exit 3", "s3cret"]
    done = program.run("monitor", "run", "--json", "new/run.json", *command, env=gpus.env)
    text = (tmp_path / "new/run.json").read_text()
    (row,) = json.loads(text)
    assert (done.returncode, row["exit_status"], row["state"], row["advice"]) == (3, 3, "failed", [])
    assert row["report"] == str(bundle_of(done.stdout) / "report.html")
    assert row["gpus"][0]["utilization_pct"] == {"mean": 40, "median": 40, "p95": 40, "peak": 40}
    assert row["gpus"][1]["temperature_c"] is None
    assert [row[key] for key in ("slurm_job", "request", "command_usage", "cpu_efficiency_percent")] == [None] * 4
    assert "s3cret" not in text


@pytest.mark.parametrize(
    ("script", "before"),
    [
        ("run --json - printf own", "own\n"),
        ("{ echo earlier; run --json /dev/fd/3 true 3>&1 >/dev/null; } >log; cat log", "earlier\n"),
        ("run --keep-stdout --json >(cat) true", ""),
        ("mkfifo pipe; cat pipe & run --keep-stdout --json pipe true; wait", ""),
        ("ln -s real link; run --keep-stdout --json link true; cat real", ""),
    ],
)
def test_json_goes_to_a_stream(shell, script, before):
    text = shell(script).stdout.decode()
    assert text.startswith(before) and json.loads(text.removeprefix(before))[0]["exit_status"] == 0


def test_json_is_written_when_the_bundle_cannot_be(program, gpus, tmp_path):
    block = 'cd "my runs"; touch gpu_monitor_bundle_$(cat current_run_id)'
    done = program.run("monitor", "run", "--out", "my runs", "--json", "run.json", "sh", "-c", block, env=gpus.env)
    (row,) = json.loads((tmp_path / "run.json").read_text())
    assert (done.returncode, row["report"], len(row["gpus"])) == (0, None, 1)
    next((tmp_path / "my runs").glob("gpu_monitor_bundle_*")).unlink()
    assert program.run(*shlex.split(done.stderr.split("`")[1])[1:]).returncode == 0


def test_json_that_cannot_be_written_leaves_the_status_and_the_bundle(program, gpus):
    done = program.run("monitor", "run", "--json", "/dev/full", "sh", "-c", "exit 7", env=gpus.env)
    assert (done.returncode, "cannot write /dev/full (No space left on device)" in done.stderr) == (7, True)
    assert (bundle_of(done.stdout) / "report.html").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "file/runs"], "--out: cannot write in"),
        (["--out", ""], "--out is empty"),
        (["--json", "file/run.json"], "--json: cannot write 'file/run.json'"),
        (["--json", "."], "Is a directory"),
        (["--json", "new/"], "Is a directory"),
        (["--json", "/dev/fd/9"], "Bad file descriptor"),
        (["--json", "-", "--keep-stdout"], "give --json a file"),
    ],
)
def test_a_bad_destination_is_refused_before_the_command_runs(program, gpus, tmp_path, options, message):
    (tmp_path / "file").touch()
    done = program.run("monitor", "run", *options, "touch", "ran", env=gpus.env)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "ran").exists()


def test_keep_stdout_adds_nothing(shell):
    done = shell(r"run --keep-stdout printf 'a\377\0'")
    assert (done.stdout, b"Report generated" in done.stderr) == (b"a\xff\0", True)


def test_with_keep_stdout_a_pipe_behaves_as_without_us(shell):
    assert shell("run --keep-stdout yes | head -1; echo ${PIPESTATUS[0]}").stdout == b"y\n141\n"
    # The command goes on only after its reader has seen the end.
    command = "exec >&-; timeout 60 sh -c 'until [ -e seen ]; do sleep 0.1; done'"
    script = f'"$0" monitor run --keep-stdout sh -c {shlex.quote(command)} | {{ cat; touch seen; }}'
    assert shell(f"set -o pipefail; {script}").returncode == 0


def test_with_keep_stdout_the_command_has_the_terminal(shell):
    master, slave = pty.openpty()
    try:
        shell("run --keep-stdout readlink /proc/self/fd/1; printf end", stdout=slave)
        screen = b""
        while not screen.endswith(b"end"):
            screen += os.read(master, 4096)
        assert screen.decode() == f"{os.ttyname(slave)}\r\nend"
    finally:
        os.close(master)
        os.close(slave)
