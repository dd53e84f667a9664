import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pytest

import exporter
from exporter.recording.record.cards import CardReader
from exporter.recording.record.host import HostReader
from exporter.recording.storage.columns import CPU_HEADER
from tests.support.program import eventually
from tests.support.standins.nvml import Load

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "examples" / "energy_of_a_block.py"


def test_the_example(gpus, monkeypatch, tmp_path):
    gpus.play(0, [Load(1, 90, 360, 2**30)])
    gpus.activate(monkeypatch)
    done = subprocess.run([sys.executable, EXAMPLE], cwd=tmp_path, capture_output=True, text=True, check=True)
    seconds, energy = map(float, re.fullmatch(r"(.*) s\n(.*) Wh\nGPU 0: at most 1024 MiB\n", done.stdout).groups())
    assert seconds >= 2
    assert energy == pytest.approx(seconds / 10, rel=0.25)
    assert EXAMPLE.read_text().partition("\n\n")[2] in (REPOSITORY / "docs" / "recording.md").read_text()


def test_the_energy_of_a_block_shorter_than_an_interval(gpus, monkeypatch):
    gpus.cards(3)
    gpus.activate(monkeypatch)
    threads = threading.active_count()
    with exporter.record(interval=3600, gpus=[0, 2]) as recording:
        for index in range(3):
            gpus.set(index, energy=gpus[index]["energy"] + 1800 * (index + 1))
        with pytest.raises(RuntimeError, match="when the `with` block has ended"):
            _ = recording.summary
    summary = recording.summary
    assert isinstance(summary, exporter.Summary)
    assert (summary.energy_wh, summary.energy_complete) == (pytest.approx(2), True)
    assert {index: gpu.energy_wh for index, gpu in summary.gpus.items()} == {0: 0.5, 2: 1.5}
    assert (summary.host, recording.bundle, gpus.open_sessions) == (None, None, 0)
    eventually(lambda: threading.active_count() <= threads, "the threads to end")


def test_an_exception_passes_and_the_bundle_is_kept(gpus, monkeypatch, tmp_path):
    gpus.activate(monkeypatch)
    with pytest.raises(KeyError), exporter.record(root=tmp_path / "runs") as recording:
        raise KeyError
    assert (recording.bundle / "report.html").exists()
    assert recording.summary.gpus[0].statistics["power_w"].peak == 312.46


def test_with_no_gpu_the_block_runs(gpus, no_gpu, monkeypatch):
    gpus.activate(monkeypatch)
    with exporter.record(backend="gpu,cpu", interval=0.1) as recording:
        time.sleep(0.3)
    assert (recording.summary.energy_wh, recording.summary.energy_complete, recording.summary.gpus) == (None, False, {})
    assert recording.summary.command.statistics["command_rss_mb"].peak > 10


@pytest.mark.parametrize("arguments", [{"interval": 0}, {"backend": "tpu"}, {"gpus": [5]}, {"gpus": []}])
def test_bad_arguments(gpus, monkeypatch, arguments):
    gpus.activate(monkeypatch)
    with pytest.raises(ValueError, match=r"interval|tpu|GPU"), exporter.record(**arguments):
        pytest.fail("the block ran")
    assert gpus.open_sessions == 0


def test_importing_the_package_loads_nothing_else():
    script = "import sys; before = set(sys.modules); import exporter; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "exporter\n"
    assert [getattr(exporter, name).__name__ for name in exporter.__all__] == exporter.__all__


@pytest.fixture
def changed(gpus, tmp_path):
    def run(*arguments):
        command = [sys.executable, Path(__file__).with_name("host_program.py"), *arguments]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=os.environ | gpus.env))

    return run


def test_the_host_programs_global_state_stays_as_it_was(changed):
    assert {key: value for key, value in changed().items() if key not in ("levels", "logged")} == {}


@pytest.mark.parametrize("level", [[], ["DEBUG"]])
def test_the_host_programs_log_keeps_its_levels_and_gets_no_messages(changed, level):
    assert changed(*level) == {}


@pytest.mark.parametrize(("kind", "method"), [(HostReader, "row"), (CardReader, "try_read")])
def test_an_unexpected_error_costs_only_its_samples(gpus, monkeypatch, caplog, kind, method):
    real, calls, ending = getattr(kind, method), [], threading.Event()

    def flaky(*arguments):
        calls.append(None)
        if len(calls) in (1, 3, 4) or ending.is_set():
            raise OSError(24, "Too many open files")
        return real(*arguments)

    gpus.activate(monkeypatch)
    monkeypatch.setattr(kind, method, flaky)
    with exporter.record(interval=0.02, backend="gpu,cpu") as recording:
        eventually(lambda: len(calls) > 8, "more samples", seconds=20)
        ending.set()
    assert min(recording.summary.host.samples, recording.summary.gpus[0].samples) >= 2
    assert caplog.text.count("Too many open files") == 1


def test_a_recording_without_a_root_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with exporter.record(backend="cpu"):
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())


def test_a_forked_child_that_leaves_the_block_leaves_the_recording_alone(tmp_path):
    script = """if True:
        import os, exporter
        with exporter.record(backend="cpu", interval=3600) as recording:
            if child := os.fork():
                os.waitpid(child, 0)
        if child:
            print(recording.summary.host.samples)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2\n"


def test_host_cpu_is_the_busy_share_since_the_row_before(monkeypatch):
    zero = psutil.cpu_times()._make([0] * len(psutil.cpu_times()))
    times = iter([zero._replace(user=100), zero._replace(user=102, guest=1, system=1, idle=6, iowait=1)])
    monkeypatch.setattr(psutil, "cpu_times", lambda: next(times))
    host, column = HostReader(1, None), CPU_HEADER.split(",").index("host_cpu_pct")
    assert [host.row(0, elapsed).split(",")[column] for elapsed in (0, 1)] == ["", "30.0"]
