"""Rounds in which Slurm or the GPU source has said nothing, or only a part."""

import json
import time

import pytest
from msgspec import structs

from exporter.core.errors import Failure
from exporter.sources.devices.records import Fault, NodeReading
from exporter.sources.slurm.settings import SlurmSettings
from tests.collectors.gpu_jobs.scene import T0, Scene, assigned, gres
from tests.support.program import one, parse, select


@pytest.fixture
def scene(tmp_path):
    made = Scene(tmp_path)
    made.start(1, gres(0))
    return made


def slow_slurm(folder, minutes, utilization, ends=None):
    """[slurm] at 5 minutes and [gpu] at 1. Returns the lines of all rounds that the schedule would run."""
    scene = Scene(folder, slurm=SlurmSettings(interval=300))
    scene.start(1, gres(0))
    lines = scene.round(0)
    for minute in range(1, minutes + 1):
        scene.cards[0].utilization = utilization(minute)
        if ends and minute == -(-ends // 5) * 5:
            scene.end(1)
        if minute * 60 % scene.interval == 0:
            lines += scene.round(minute * 60, snapshot_age=minute % 5 * 60)
            assert scene.failure is None
    return lines


def test_a_card_that_pauses_only_when_slurm_is_asked_is_not_idle(tmp_path):
    last = select(slow_slurm(tmp_path, 30, lambda minute: 90 * bool(minute % 5)), "gpu_job")[-1].fields
    assert (last["seen_seconds"], last["idle_seconds"]) == (1800, 0)


def test_busy_time_in_the_totals_has_every_gpu_round(tmp_path):
    totals = select(slow_slurm(tmp_path, 30, lambda minute: 90 * bool(minute % 5)), "gpu_jobs_all")
    assert sum(line.fields["busy_seconds"] for line in totals) == 24 * 60


@pytest.mark.parametrize("failed", [19, 20])
def test_one_failed_read_costs_two_steps_whether_or_not_slurm_is_asked_then(tmp_path, failed):
    scene = Scene(tmp_path, slurm=SlurmSettings(interval=300))
    scene.start(1, gres(0))
    for minute in range(61):
        reading = NodeReading("g1", T0 + minute * 60, fault=Fault.FAILED) if minute == failed else None
        lines = scene.round(minute * 60, snapshot_age=minute % 5 * 60, reading=reading)
    assert one(lines, "gpu_job")["seen_seconds"] == 3600 - 2 * 60


def test_a_list_serves_for_a_gpu_interval_though_slurm_is_asked_more_often(tmp_path):
    scene = Scene(tmp_path, slurm=SlurmSettings(interval=30))
    scene.start(1, gres(0))
    assert assigned(scene.round(0, snapshot_age=30)) == {0: ("1", "GPU-0", "quiet")}


def test_idle_time_between_two_lists_of_jobs_is_exact_to_a_gpu_round(tmp_path):
    lines = slow_slurm(tmp_path, 30, lambda minute: 0 if 2 <= minute <= 14 else 90)
    assert select(lines, "gpu_job")[-1].fields["idle_seconds"] == 12 * 60
    totals = [line.fields for line in select(lines, "gpu_jobs_all")]
    assert sum(total["idle_seconds"] for total in totals) == 12 * 60
    assert sum(total.get("energy", 0) for total in totals) == 30 * 60 * 60


def test_a_job_is_not_blamed_for_the_rounds_after_the_last_list_that_had_it(tmp_path):
    summary = select(slow_slurm(tmp_path, 20, lambda _: 0, ends=16), "gpu_job_summary")[0]
    assert (summary.fields["idle_seconds"], summary.time) == (900, (T0 + 900) * 10**9)


def test_work_in_a_round_in_which_slurm_failed_counts(scene):
    scene.rounds(0, 480)
    scene.cards[0].utilization = 90
    assert scene.round(540, snapshot_age=60) == []
    assert "Slurm" in scene.failure
    scene.cards[0].utilization = 0
    fields = one(scene.round(600), "gpu_job")
    assert (fields["state"], fields["seen_seconds"], fields["idle_seconds"]) == ("quiet", 600, 0)


def test_gpu_rounds_that_passed_while_slurm_was_slow_count_in_their_order(scene):
    scene.rounds(0, 420)
    busy = [structs.replace(card, utilization=90) for card in scene.cards]
    others = [
        NodeReading("g1", T0 + seconds, cards) for seconds, cards in ((480, busy), (540, scene.cards), (660, busy))
    ]
    fields = one(scene.round(600, others=others), "gpu_job")
    assert (fields["state"], fields["seen_seconds"], fields["idle_seconds"]) == ("quiet", 600, 0)


def test_a_gpu_source_that_fails_midway_frees_no_gpu(scene):
    def read(round):
        yield NodeReading("g0", round.time, scene.cards), None
        raise Failure("the ssh fan-out ended")

    scene.rounds(0, 60)
    lines = scene.round(120, source=read)
    assert assigned(lines) == {0: ("1", None, "unknown")}
    assert not select(lines, "gpu_job_summary")
    assert one(lines, "gpu_jobs_user", user="user1").items() >= {"allocated": 1, "unknown": 1}.items()


def test_a_gpu_source_that_fails_at_once_fails_the_round(scene):
    def read(_):
        raise Failure("cannot read the folder")

    scene.rounds(0, 60)
    assert scene.round(120, source=read) == []
    assert "GPU" in scene.failure


def test_the_last_node_that_goes_to_sleep_frees_its_gpus(scene):
    scene.rounds(0, 60)
    scene.end(1)
    assert assigned(scene.round(120, source=lambda _: [])) == {0: ("", None, "free")}


def test_a_node_whose_record_cannot_be_read_frees_no_gpu(scene):
    scene.rounds(0, 60)
    lines = scene.round(120, nodes=[], unreadable=["node g1"])
    assert assigned(lines) == {0: ("", None, "unknown")}
    assert one(lines, "gpu_jobs_all").items() >= {"allocated": 1, "unknown": 1}.items()
    scene.end(1)
    assert assigned(scene.round(180)) == {0: ("", None, "free")}


@pytest.mark.parametrize("lacking", [{"nodes": [], "unreadable": ["node g1"]}, {"jobs": [], "unreadable": ["job 1"]}])
def test_a_users_closing_zero_waits_for_a_complete_listing(scene, lacking):
    scene.rounds(0, 60)
    assert not select(scene.round(120, **lacking), "gpu_jobs_user")
    scene.end(1)
    assert one(scene.round(180), "gpu_jobs_user", user="user1")["allocated"] == 0


@pytest.mark.parametrize("private", [False, True])
def test_a_failed_query_for_the_config_leaves_the_user_names_as_they_were(scene, private):
    scene.private_data = frozenset(["usage"] * private)
    scene.rounds(0, 60)
    lines = scene.round(120, controller=None, failures={"config": "timed out"})
    users = [(line.tags["user"], line.fields["allocated"]) for line in select(lines, "gpu_jobs_user")]
    assert users == ([] if private else [("user1", 1)])


def test_the_stray_count_is_absent_where_no_process_can_be_seen(scene):
    assert one(scene.round(0), "gpu_jobs_all")["stray"] == 0
    for card in scene.cards:
        card.processes = None
    assert "stray" not in one(scene.round(60), "gpu_jobs_all")


def test_without_slurm_the_jobs_collector_reports_a_failure(program, tmp_path):
    (tmp_path / f"g1_{int(time.time())}.csv").write_text("0, GPU-0, A100, 50, 0, 0, 60\n")
    program.configure(f'[slurm]\nbin_dir = "{tmp_path}"\n[gpu]\nsource = "files"\ndirectory = "{tmp_path}"\n')
    lines = parse(program.run("--once").stdout)
    health = {line.tags["collector"]: line.fields["ok"] for line in select(lines, "exporter_collector")}
    assert health == {"slurm": 0, "gpu": 1, "jobs": 0}


def test_a_period_that_0_1_0_began_is_not_reported_as_sampled(scene, tmp_path):
    scene.rounds(0, 900)
    path = tmp_path / "gpu-jobs-head.json"
    state = json.loads(path.read_text())
    usage = state["data"]["book"]["holdings"]["g1"]["0"]
    del usage[10:], usage[1][5:]  # the fields that 0.1.0 has
    path.write_text(json.dumps(state))
    fields = one(scene.round(960), "gpu_job")
    assert fields["idle_seconds"] == 960
    assert "instant_idle_seconds" not in fields
