"""A hung job is stalled, and no working job is."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from exporter.core.deadline import Deadline
from exporter.sources.devices.nvidia.smi_csv import parse_gpus
from exporter.sources.devices.records import Activity, Summary
from exporter.sources.devices.registry import local_reader
from tests.collectors.gpu_jobs.scene import HUNG, STOPPED, T0, WORKING, Scene, gres, process, record
from tests.support.program import one, select

GIB = 2**30
AFTER = 300


@pytest.fixture
def scene(tmp_path):
    made = Scene(tmp_path, stalled_after=AFTER, idle_after=120)
    made.set(0, 1, **HUNG)
    made.start(1, gres(0, 1))
    return made


def values(lines, field):
    return [line.fields.get(field) for line in select(lines, "gpu_job")]


def test_a_hung_job_is_stalled_after_half_an_hour_and_all_of_that_counts(tmp_path):
    scene = Scene(tmp_path)
    scene.set(0, 1, **HUNG)
    scene.start(1, gres(0, 1))
    assert values(scene.rounds(0, 1740), "stalled") == [0, 0]
    lines = scene.round(1800)
    expected = HUNG | {"state": "busy", "idle": 0, "stalled": 1, "stalled_for": 1800, "stalled_seconds": 1800}
    assert one(lines, "gpu_job", idx="1").items() >= expected.items()
    assert one(lines, "gpu_jobs_user").items() >= {"busy": 2, "stalled": 2, "stalled_seconds": 3600}.items()
    assert one(scene.round(1860), "gpu_jobs_all")["stalled_seconds"] == 120
    scene.end(1)
    lines = scene.round(1920)
    assert one(lines, "gpu_job_summary", idx="0").items() >= {"stalled_seconds": 1860, "uuid": "GPU-0"}.items()
    assert (values(lines, "stalled"), one(lines, "gpu_jobs_user")["stalled"]) == ([0, 0], 0)


@pytest.mark.parametrize(
    "work",
    [
        pytest.param({"power_draw": 380}, id="compute-bound"),
        pytest.param({"memory_utilization": 70}, id="memory-bound"),
        pytest.param({"summaries": {"utilization": Summary(60, 100, 60)}}, id="bursts of kernels"),
        pytest.param({"summaries": {"power_draw": Summary(85, 350, 60)}}, id="a burst of power"),
        pytest.param({"summaries": {"memory_utilization": Summary(1, 60, 60)}}, id="a burst of traffic"),
        pytest.param(STOPPED | {"summaries": {"utilization": Summary(2, 100, 60)}}, id="a slow rank"),
        pytest.param({"clock_reasons": 0x8}, id="slowed down"),
        pytest.param({"power_draw": 65, "power_limit": 70}, id="a small card"),
        pytest.param({"activity": Activity(sm_activity=70)}, id="SMs"),
        pytest.param({"activity": Activity(tensor_activity=5)}, id="tensors"),
        pytest.param({"activity": Activity(dram_activity=10)}, id="DRAM"),
        pytest.param({"activity": Activity(nvlink_rx=5e9)}, id="NVLink"),
        pytest.param(STOPPED | {"activity": Activity(pcie_rx=5e9)}, id="loading"),
        pytest.param({"utilization": None}, id="unknown"),
        pytest.param({"memory_utilization": None}, id="no memory traffic known"),
        pytest.param({"power_limit": None}, id="no limit known"),
        pytest.param({"power_draw": 0}, id="a dead sensor"),
        pytest.param({"processes": [process(2)]}, id="shared"),
    ],
)
def test_one_card_that_may_be_working_clears_the_whole_job(scene, work):
    scene.set(1, **work)
    lines = scene.rounds(0, AFTER + 60)
    assert values(lines, "stalled") == [0, 0]
    assert not any(values(lines, "stalled_seconds"))


@pytest.mark.parametrize("source", ["nvml", "nvidia-smi", "the cron line in the docs"])
def test_every_source_gives_the_evidence(scene, gpus, monkeypatch, source):
    gpus.cards([HUNG] * 2)
    gpus.activate(monkeypatch)
    if source.startswith("nv"):
        with closing(local_reader(source)) as reader:
            scene.cards = reader.read(Deadline(60)).cards
    else:
        (query,) = re.findall(r"--query-gpu=\S+", (Path(__file__).parents[3] / "docs/gpus.md").read_text())
        scene.cards = parse_gpus("g1", T0, gpus.nvidia_smi(query, "--format=csv").decode()).cards
    assert values(scene.rounds(0, AFTER), "stalled") == [1, 1]


def test_the_activity_of_a_kernel_that_spins_is_no_veto(scene):
    scene.set(0, 1, activity=Activity(100, 15, 0, 0.1, 2e6, 2e6, 0, 0))
    fields = one(scene.rounds(0, AFTER), "gpu_job", idx="0")
    assert (fields["stalled"], fields["sm_activity"], fields["tensor_activity"]) == (1, 15, 0)


def test_without_the_evidence_stalled_time_is_absent(scene):
    scene.set(1, power_limit=None)
    assert values(scene.rounds(0, 60), "stalled_seconds") == [0, None]


@pytest.mark.parametrize(("watts", "stalled"), [(80, 1), (300, 0)])
def test_the_energy_counter_shows_work_between_the_readings(scene, watts, stalled):
    for seconds in range(0, AFTER + 1, 60):
        scene.set(0, energy=seconds * watts)
        lines = scene.round(seconds)
    assert values(lines, "stalled") == [stalled] * 2


def test_a_rank_that_has_stopped_is_idle_and_those_that_wait_for_it_are_stalled(scene):
    scene.set(1, **STOPPED)
    lines = scene.rounds(0, AFTER)
    assert (values(lines, "stalled_seconds"), values(lines, "idle_seconds")) == ([AFTER, 0], [0, AFTER])


def test_an_idle_job_is_not_stalled(scene):
    scene.set(0, 1, **STOPPED)
    assert values(scene.rounds(0, AFTER), "stalled") == [0, 0]


@pytest.mark.parametrize("sign", [WORKING, STOPPED, {"utilization": None}])
def test_one_sign_of_life_restarts_the_wait(scene, sign):
    scene.rounds(0, AFTER)
    scene.set(1, **sign)
    assert values(scene.round(AFTER + 60), "stalled") == [0, 0]
    scene.set(1, **HUNG)
    assert values(scene.rounds(AFTER + 120, 2 * AFTER + 60), "stalled") == [0, 0]
    assert values(scene.round(2 * AFTER + 120), "stalled_seconds") == [2 * AFTER] * 2


def test_a_gap_and_a_new_job_restart_the_wait(scene):
    scene.rounds(0, 120)
    assert values(scene.rounds(600, 780), "stalled") == [0, 0]
    scene.end(1)
    scene.start(2, gres(0, 1), at=T0 + 800)
    assert values(scene.rounds(840, 1020), "stalled") == [0, 0]


def test_work_in_a_round_without_a_job_list_counts(scene):
    scene.rounds(0, 120)
    scene.set(1, **WORKING)
    scene.round(180, snapshot_age=60)
    scene.set(1, **HUNG)
    assert values(scene.rounds(240, AFTER + 60), "stalled") == [0, 0]


def test_an_exporter_that_reads_part_of_a_job_never_calls_it_stalled(scene):
    scene.replies[1] = record(1, {"g[1-2]": gres(0, 1)})
    lines = scene.rounds(0, AFTER)
    assert (values(lines, "stalled"), values(lines, "waiting_since")) == ([0, 0], [T0, T0])
    assert one(lines, "gpu_jobs_all")["stalled_seconds"] == 0


def test_a_component_of_a_heterogeneous_job_is_never_stalled(scene):
    scene.replies[1] = record(1, {"g1": gres(0, 1)}, ids="HetJobId=1 HetJobOffset=0 ")
    lines = scene.rounds(0, AFTER)
    assert (values(lines, "job"), values(lines, "stalled")) == (["1+0"] * 2, [0, 0])


def test_stalled_time_counts_in_the_period_that_it_was_in(scene, monkeypatch):
    monkeypatch.setattr("exporter.collectors.gpu_jobs.tracker.PERIOD_SECONDS", 120)
    lines = [line for seconds in range(0, 481, 60) for line in scene.round(seconds)]
    periods = [line.fields for line in select(lines, "gpu_job_summary", idx="0")]
    assert [(period["seen_seconds"], period["stalled_seconds"]) for period in periods] == [(AFTER, AFTER), (120, 120)]


def test_a_period_has_its_utilization_and_the_peak_of_its_own_memory(scene):
    for seconds, utilization, peak in ((0, 10, 70), (60, 40, 9), (120, 80, 5)):  # 70 is the previous job's
        summaries = {"memory_used": Summary(GIB, peak * GIB, 60)}
        scene.set(0, utilization=utilization, memory_used=GIB, memory_total=80 * GIB, summaries=summaries)
        fields = one(scene.round(seconds), "gpu_job", idx="0")
    assert fields["utilization_seconds"] / fields["seen_seconds"] == 60
    assert (fields["memory_peak"], fields["memory_total"]) == (9 * GIB, 80 * GIB)
