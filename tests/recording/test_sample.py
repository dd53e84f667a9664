import signal
import time

import pandas as pd
import pytest

from tests.support.program import eventually
from tests.support.standins.nvml import HANG, LOST, UNKNOWN

COLUMNS = [
    *("timestamp", "index", "name", "utilization.gpu [%]", "utilization.memory [%]", "memory.used [MiB]"),
    *("memory.total [MiB]", "temperature.gpu", "power.draw [W]"),
]


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def wait_for_rows(path, count):
    eventually(lambda: len(lines(path)) > count, f"{count} rows")


@pytest.mark.parametrize(("reader", "number"), [("env", signal.SIGINT), ("smi_env", signal.SIGTERM)])
def test_pandas_reads_it_as_it_reads_nvidia_smi(program, gpus, tmp_path, reader, number):
    gpus.cards([{}, {"utilization": 3, "power_draw": None}])
    out = tmp_path / "new" / "folder" / "gpu.csv"
    running = program.start("sample", out, env=getattr(gpus, reader) | {"SAMPLE_INTERVAL": "0.1"})
    wait_for_rows(out, 6)
    assert running.stop(number) == 0
    assert running.stderr == ""
    assert out.read_text().endswith("\n")
    frame = pd.read_csv(out, skipinitialspace=True)
    assert list(frame.columns) == COLUMNS
    assert pd.to_datetime(frame["timestamp"], format="%Y/%m/%d %H:%M:%S.%f").is_monotonic_increasing
    assert {line.partition(", ")[2] for line in lines(out)[1:]} == {
        "0, NVIDIA A100-SXM4-80GB, 97 %, 41 %, 20480 MiB, 81920 MiB, 61, 312.46 W",
        "1, NVIDIA A100-SXM4-80GB, 3 %, 41 %, 20480 MiB, 81920 MiB, 61, [N/A]",
    }
    assert not (tmp_path / "state").exists()


def test_plain_numbers_that_do_not_drift(program, gpus, tmp_path):
    out = tmp_path / "gpu.csv"
    running = program.start("sample", out, "0.25", "--no-units", env=gpus.env | {"SAMPLE_INTERVAL": "1h", "TZ": "UTC"})
    wait_for_rows(out, 16)
    running.stop()
    frame = pd.read_csv(out, skipinitialspace=True)
    assert frame["power.draw [W]"].mean() == pytest.approx(312.46)
    moments = pd.to_datetime(frame["timestamp"])
    assert abs(moments.iloc[-1].timestamp() - time.time()) < 60
    # A loaded machine makes some rows late, but in each half some are on their boundary.
    lateness = moments.dt.microsecond % 250_000 / 1e6
    assert max(lateness[:8].min(), lateness[8:].min()) < 0.06


def test_a_long_interval_has_its_first_row_at_once(program, gpus, tmp_path):
    program.start("sample", "gpu.csv", "1d", env=gpus.env)
    wait_for_rows(tmp_path / "gpu.csv", 1)


def test_failed_reads_are_logged_and_sampling_goes_on(program, gpus, tmp_path):
    gpus.cards(2)
    out, log = tmp_path / "gpu.csv", tmp_path / "gpu.stderr.log"
    running = program.start("sample", out, "0.05", env=gpus.env)
    wait_for_rows(out, 2)
    gpus.set(1, error=LOST)
    gpus.set(0, temperature=UNKNOWN)
    eventually(lambda: f"GPU 1 ({gpus.uuid(1)}) is lost" in "".join(lines(log)))
    eventually(lambda: "GPU 0: cannot read temperature" in "".join(lines(log)))
    eventually(lambda: lines(out)[-1].endswith("[N/A], 312.46 W"))
    gpus.set(1, error=None, utilization=11)
    eventually(lambda: ", 11 %" in out.read_text())
    assert running.stop() == 0


def test_it_ends_while_the_driver_hangs(program, gpus, tmp_path):
    running = program.start("sample", "gpu.csv", "0.05", env=gpus.env)
    wait_for_rows(tmp_path / "gpu.csv", 1)
    gpus.set(0, temperature=HANG)
    time.sleep(0.3)
    assert running.stop() == 0


def test_a_second_run_continues_the_file_under_one_header(program, gpus, tmp_path):
    out = tmp_path / "gpu.csv"
    for _ in range(2):
        before = max(len(lines(out)), 1)
        running = program.start("sample", out, "0.05", env=gpus.env)
        wait_for_rows(out, before + 1)
        running.stop()
    assert out.read_text().count("timestamp") == 1
    mixed = program.run("sample", out, "--no-units", env=gpus.env)
    assert (mixed.returncode, "was started without --no-units" in mixed.stderr) == (2, True)


def test_another_file_is_left_alone(program, gpus, tmp_path):
    (tmp_path / "results.csv").write_text("loss\n0.1\n")
    done = program.run("sample", "results.csv", env=gpus.env)
    assert (done.returncode, "was not written by `sample`" in done.stderr) == (2, True)
    assert (tmp_path / "results.csv").read_text() == "loss\n0.1\n"


def test_with_no_gpu_it_says_where_to_run_it(program, no_gpu, tmp_path):
    done = program.run("sample", "gpu.csv", env=no_gpu)
    assert (done.returncode, "compute node" in done.stderr) == (1, True)
    assert not (tmp_path / "gpu.csv").exists()


@pytest.mark.parametrize("interval", ["0", "fast", "nan", "0,5", "2d"])
def test_a_bad_interval_is_named(program, interval):
    done = program.run("sample", "gpu.csv", env={"SAMPLE_INTERVAL": interval})
    assert (done.returncode, "$SAMPLE_INTERVAL: " in done.stderr) == (2, True)
