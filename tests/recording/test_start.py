import json
import os
import signal
import subprocess
import time
from datetime import datetime

import pandas as pd
import pytest

from tests.recording import recordings
from tests.recording.recordings import finalize, headline, rows
from tests.support.program import COMMAND, eventually
from tests.support.standins.nvml import LOST, MIB, Load


def started(program, *args, env):
    running = program.start("monitor", "start", *args, env=env)
    eventually(lambda: "Data dir" in running.stdout)
    return running, running.stdout.split()[1]


def test_folders_and_first_columns_are_the_scripts(program, gpus, tmp_path):
    gpus.cards([{}, {"memory_used": 81919 * MIB}, {}])
    root = tmp_path / "root"
    env = gpus.env | {"RESOURCE_MONITOR_DATA_ROOT": root, "GPU_MONITOR_DATA_ROOT": "loses", "TZ": "EST5"}
    running, run_id = started(program, "1,2", "1", env=env)
    assert running.stop(signal.SIGINT) == 0
    assert (root / "current_run_id").read_text() == f"{run_id}\n"
    header, first, second, *_ = (
        line.split(",")[:6] for line in (root / run_id / "gpu_metrics.csv").read_text().split()
    )
    assert ",".join(header) == "timestamp_iso,timestamp_epoch,gpu_index,memory_used_mb,memory_total_mb,memory_util_pct"
    assert (first[2:], second[2:]) == (["1", "81919", "81920", "99"], ["2", "20480", "81920", "25"])
    assert first[0].endswith("-05:00")
    assert datetime.fromisoformat(first[0]).timestamp() == int(first[1]) == pytest.approx(time.time(), abs=120)
    assert finalize(program, root, "-b", "gpu") == root / f"gpu_monitor_bundle_{run_id}"


def test_scripted_load_gives_the_known_figures(program, gpus, tmp_path):
    """The expected values follow from the script and the moments of the samples, however late those were."""
    gpus.set(0, utilization=0, power_draw=0, memory_used=0)
    running, run_id = started(program, "all", "0.05", env=gpus.env)
    steps = [
        Load(1, 20, 100, 10240 * MIB),
        Load(4, 80, 300, 40960 * MIB),
        Load(1, 100, 400, 61440 * MIB),
        Load(1, 0, 0),
    ]
    began = gpus.play(0, steps, start=time.time() + 0.2)
    time.sleep(6.4)
    running.stop()
    root = tmp_path / "gpu_monitor_data"
    bundle = finalize(program, root)
    assert float(headline(bundle)["energy"].split()[0]) == pytest.approx((100 + 1200 + 400) / 3600, rel=0.01)
    zero = json.loads((root / run_id / "run.json").read_text())["started"]
    frame = pd.read_csv(bundle / "gpu_metrics.csv")
    moments = frame["elapsed_s"] + zero - began
    watts = pd.cut(moments, [-999, 0, 1, 5, 6, 999], labels=[0, 100, 300, 400, 0], ordered=False).astype(float)
    # A row is stamped when its read has ended, so the first after a step may have the value from before it.
    watts = watts.mask(frame["power_w"] == watts.shift(), watts.shift())
    (row,) = rows(bundle, "gpu-statistics")
    assert float(row[9]) == pytest.approx(watts.mean(), rel=0.01)
    assert (row[2:5], row[6:9], row[10:13]) == (["80", "100", "100"], ["40.0", "60.0", "60.0"], ["300", "400", "400"])


def test_a_card_that_is_lost_leaves_a_gap_and_a_note(program, gpus, tmp_path):
    gpus.cards(2)
    running, run_id = started(program, "all", "0.1", env=gpus.env)
    gpus.set(1, error=LOST)
    log = tmp_path / "gpu_monitor_data" / run_id / "errors.log"
    eventually(lambda: log.exists() and log.read_text().count("is lost") > 5)
    running.stop()
    assert running.stderr.count("is lost") == 1
    bundle = finalize(program, log.parents[1])
    assert ["GPU 1", "No data"] in [row[:2] for row in rows(bundle, "periods")]
    assert headline(bundle)["energy"].startswith("at least")
    assert (bundle / "errors.log").exists()


def test_finalize_takes_the_run_of_its_own_job(program, gpus, tmp_path):
    jobs = {job: started(program, env=gpus.env | {"SLURM_JOB_ID": job})[1] for job in ("1", "2")}
    program.run("monitor", "run", "true", env=gpus.env | {"SLURM_JOB_ID": "1"})
    for job, run_id in jobs.items():
        done = program.run("monitor", "finalize", env={"SLURM_JOB_ID": job})
        assert recordings.bundle_of(done.stdout).name == f"gpu_monitor_bundle_{run_id}"


def test_the_bundle_lines_are_safe_to_eval(tmp_path):
    root = tmp_path / os.fsdecode(b"it's $(touch ran) `touch ran`; \xff")
    folder = recordings.write(root, 3, lambda *_: recordings.sample())
    script = 'eval "$("$0" monitor finalize)"; printf %s: "$GPU_MONITOR_BUNDLE_DIR" "$RESOURCE_MONITOR_BUNDLE_DIR"'
    env = os.environ | {"GPU_MONITOR_DATA_ROOT": str(root)}
    done = subprocess.run(["sh", "-ec", script, COMMAND], cwd=tmp_path, env=env, capture_output=True, check=True)
    assert os.fsdecode(done.stdout) == f"{root}/gpu_monitor_bundle_{folder.name}:" * 2
    assert not (tmp_path / "ran").exists()


def test_with_no_gpu_only_the_cpu_backend_starts(program, no_gpu, tmp_path):
    done = program.run("monitor", "start", env=no_gpu)
    assert (done.returncode, "compute node" in done.stderr) == (1, True)
    assert not (tmp_path / "gpu_monitor_data").exists()
    started(program, "-b", "cpu", env=no_gpu)[0].stop()
    bundle = finalize(program, tmp_path / "gpu_monitor_data")
    assert [path.name for path in bundle.glob("*.csv")] == ["cpu_metrics.csv"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["start", "7"], 2, "this host has no GPU 7; its GPUs are: 0"),
        (["start", "all", "soon"], 2, "the interval: 'soon' is not a duration"),
        (["start", "-b", "tpu"], 2, "'tpu' is not a backend"),
        (["finalize"], 1, "has no runs"),
        (["finalize", "run_1"], 1, "has no run named run_1"),
        (["finalize", "../elsewhere"], 2, "is not a run id"),
    ],
)
def test_bad_usage_names_the_cause(program, gpus, words, status, message):
    done = program.run("monitor", *words, env=gpus.env)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr


@pytest.mark.parametrize(("umask", "mode"), [(0o002, 0o664), (0o077, 0o600)])
def test_a_recordings_files_follow_the_umask_and_leave_no_draft(tmp_path, umask, mode):
    subprocess.run([COMMAND, "monitor", "run", "-b", "cpu", "true"], cwd=tmp_path, umask=umask, check=True)
    files = [path for path in (tmp_path / "gpu_monitor_data").rglob("*") if path.is_file()]
    assert {path.name for path in files} == {
        "current_run_id",
        "cpu_metrics.csv",
        "run.json",
        "report.html",
        "README.txt",
    }
    assert {path.stat().st_mode & 0o777 for path in files} == {mode}
