"""The advice on recordings of an hour, which `finalize` gives as `run` does."""

import signal

import pytest

from exporter.recording.analysis.devices import analyse
from exporter.recording.analysis.use import advice_for
from exporter.recording.record.request import from_environment
from exporter.recording.record.state import end_state
from exporter.recording.storage import manifest
from tests.recording.recordings import STARTED, advice, bundle_of, sample, write

HOUR = 3600
REQUEST = {"nodes": 1, "cpus": 16, "memory_mb": 65536, "gpus": 2, "time_limit": 12 * HOUR, "on_node": True}
USAGE = {"started": STARTED - 2, "cpu_seconds": 1.5 * HOUR, "cpus_peak": 3, "memory_peak_mb": 8192}
GPUS = "It used 1 of 2 GPUs: make the program use them all"
ALL = [
    f"{GPUS}, or try --gpus-per-node=1.",
    "On average it used 1.5 of 16 CPUs: try --ntasks=1 --cpus-per-task=3.",
    "Peak memory was 8 of 64 GB: try --mem=10G.",
    "It needed 1 h of 12 h: try --time=01:30:00, since a shorter job can start sooner.",
]
SLOW = "Its GPU worked 10% of the time: look for slow data loading, or other work between the kernels."


def one_of_two(gpu, _second):
    return sample(0, 0, 60) if gpu else sample(90, 60000)


def recording(root, load=one_of_two, request=(), usage=(), **run):
    job = {"slurm_job": "42", "request": REQUEST | dict(request), "job_usage": USAGE | dict(usage)}
    return write(root, HOUR, load, **{"gpus": 2, "command": "train", "state": "completed", **job, **run})


def given(folder):
    return advice_for(analyse(folder, manifest.load(folder)))


def test_the_summary_ends_with_it_and_the_report_has_it_as_text(program, tmp_path):
    recording(tmp_path / "runs", slurm_job="<b>42")
    done = program.run("monitor", "finalize", "--out", "runs")
    heading = "Advice, if this command is all that job <b>42 runs"
    assert "\n- ".join([f"{heading}:", *ALL]) + "\n\nReport generated" in done.stderr
    assert advice(bundle_of(done.stdout)) == [heading, *ALL]
    assert "<b>42" not in (bundle_of(done.stdout) / "report.html").read_text()


def test_outside_a_job_it_names_no_flag(tmp_path):
    assert given(write(tmp_path, HOUR, one_of_two, gpus=2, state="completed")) == [f"{GPUS}."]


@pytest.mark.parametrize(
    "change",
    [
        {"request": {"partial": True}},
        {"request": {"nodes": 2}},
        {"request": {"nodes": 2, "in_step": True}},
        {"request": {"nodes": None}},
        {"request": {"on_node": False}},
        {"request": {"started": STARTED - HOUR}},
        {"usage": {"started": STARTED - HOUR}},
        {"usage": {"other_cpu_seconds": HOUR}},
        {"usage": {"launcher": True}},
        {"job_usage": None},
        {"state": "failed"},
        {"state": None},
    ],
    ids=str,
)
def test_a_part_of_a_job_or_of_a_run_is_not_held_against_the_request(tmp_path, change):
    assert given(recording(tmp_path, **change)) == []


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        ({"partial": True, "gpus": 1}, [SLOW]),
        ({"nodes": 2, "in_step": True, "gpus": 1}, [SLOW]),
        ({"nodes": 2, "gpus": 1}, []),  # it may have started its work on both nodes
        ({"on_node": False, "gpus": 1}, []),
        ({"gpus": None}, ALL[1:]),  # without cgroups, this is another job's GPU
        ({"gpus": 2}, ALL[1:]),
    ],
    ids=str,
)
def test_a_gpu_is_judged_only_if_the_recording_has_the_commands_own(tmp_path, held, expected):
    assert given(recording(tmp_path, lambda *_: sample(10, 60000), held, gpus=1)) == expected


def test_a_gpu_that_was_lost_is_not_called_unused(tmp_path):
    def load(gpu, second):
        return None if gpu and second > HOUR / 2 else one_of_two(gpu, second)

    assert given(recording(tmp_path, load)) == ALL[1:]


@pytest.mark.parametrize(
    ("interval", "burst_watts", "counter", "judged"),
    [(5, 60, True, True), (5, 300, True, False), (5, 60, False, False), (1, 60, False, True), (60, 60, True, False)],
)
def test_sparse_samples_need_the_energy_counter_to_agree(tmp_path, interval, burst_watts, counter, judged):
    def load(_gpu, second):
        return sample(0, 0, burst_watts if second % 5 == 2 else 60)

    folder = write(tmp_path, HOUR, load, counter=counter, interval=interval, state="completed")
    header, *rows = (folder / "gpu_metrics.csv").read_text().splitlines(keepends=True)
    (folder / "gpu_metrics.csv").write_text("".join([header, *rows[::interval]]))
    assert given(folder) == ["Its GPU was not used: check that the program has GPU support."] * judged


JOB = {"SLURM_JOB_ID": "42", "SLURM_JOB_CPUS_PER_NODE": "8", "SLURM_CPUS_ON_NODE": "8", "SLURM_JOB_GPUS": "2,3"}


@pytest.mark.parametrize(
    ("variables", "field", "expected"),
    [
        ({"JOB_CPUS_PER_NODE": "72(x2),36"}, "cpus", 180),
        ({"JOB_CPUS_PER_NODE": "many"}, "cpus", None),
        ({"MEM_PER_CPU": "1000"}, "memory_mb", 8000),
        ({"MEM_PER_GPU": "1000"}, "memory_mb", 2000),
        ({"MEM_PER_NODE": "0"}, "memory_mb", None),
        ({"MEM_PER_NODE": "4096", "MEM_PER_CPU": "1000"}, "memory_mb", None),
        ({"TASKS_PER_NODE": "8"}, "tasks", None),
        ({"JOB_START_TIME": "1000", "JOB_END_TIME": "4600"}, "time_limit", 3600),
        ({"JOB_START_TIME": "1000", "JOB_END_TIME": str(1000 + 365 * 86400)}, "time_limit", None),
        ({"STEP_NUM_TASKS": "1", "STEP_GPUS": "2,3"}, "partial", False),
        ({"STEP_NUM_TASKS": "2"}, "partial", True),
        ({"STEP_GPUS": "2"}, "partial", True),
        ({"CPUS_ON_NODE": "2"}, "partial", True),
        ({"HET_SIZE": "2"}, "partial", True),
        ({"PTY_PORT": "4000"}, "partial", True),
        ({"STEP_ID": "4294967290"}, "partial", True),
    ],
    ids=str,
)
def test_the_request_is_read_from_the_environment(variables, field, expected):
    env = JOB | {f"SLURM_{name}": value for name, value in variables.items()}
    assert getattr(from_environment(env), field) == expected


@pytest.mark.parametrize(
    ("status", "received", "now", "state"),
    [
        (0, [signal.SIGCHLD], 2000, "completed"),
        (3, [], 4610, "failed"),
        (-signal.SIGKILL, [], 2000, "failed"),
        (0, [signal.SIGUSR1], 2000, "cancelled"),
        (-signal.SIGTERM, [], 2000, "cancelled"),
        (0, [signal.SIGTERM], 4610, "timeout"),
        (-signal.SIGTERM, [], 9000, "cancelled"),  # its limit was raised
    ],
)
def test_how_a_command_ended(status, received, now, state):
    assert end_state(status, received, manifest.Request(started=1000, time_limit=3600), now) == state
