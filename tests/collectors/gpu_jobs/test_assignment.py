"""The right job, or no one."""

import itertools

import pytest

from exporter.sources.devices.records import Fault, NodeReading
from tests.collectors.gpu_jobs.scene import T0, Scene, assigned, gres, process
from tests.support.program import one, select


def swapped(folder, cards=2, **settings):
    scene = Scene(folder, cards, **settings)
    scene.cards[0].minor, scene.cards[1].minor = 1, 0
    return scene


def work(scene, card, job):
    scene.cards[card].utilization = 95
    scene.cards[card].processes = [*scene.cards[card].processes, process(job)]


def test_swapped_index_and_minor_without_evidence_blame_no_one(tmp_path):
    scene = swapped(tmp_path, 3, idle_after=0)
    scene.start(1, gres(0))
    scene.start(2, gres(2))
    lines = scene.round(0)
    assert assigned(lines) == {0: ("1", None, "ambiguous"), 2: ("2", "GPU-2", "idle")}
    assert "slurm_index" in one(lines, "gpu_job", idx="0")["reason"]
    totals = one(lines, "gpu_jobs_all")
    assert [totals[key] for key in ("allocated", "idle", "unknown", "ambiguous")] == [2, 1, 1, 1]


@pytest.mark.parametrize(("setting", "card"), [("minor", "GPU-1"), ("nvml", "GPU-0")])
def test_a_setting_determines_the_order(tmp_path, setting, card):
    scene = swapped(tmp_path, slurm_index=setting)
    scene.start(1, gres(0))
    assert assigned(scene.round(0)) == {0: ("1", card, "quiet")}


@pytest.mark.parametrize("card", [0, 1])
def test_one_jobs_process_determines_the_order_for_later_jobs(tmp_path, card):
    scene = swapped(tmp_path, 3)
    scene.start(1, gres(0))
    work(scene, card, 1)
    assert assigned(scene.round(0)) == {0: ("1", f"GPU-{card}", "busy")}
    scene.end(1)
    scene.cards[card].processes = []
    scene.start(2, gres(1))
    assert assigned(scene.round(60))[1] == ("2", f"GPU-{1 - card}", "quiet")


def test_evidence_against_the_setting_stops_the_blame(tmp_path):
    scene = Scene(tmp_path, 4, slurm_index="nvml")
    for card, minor in zip(scene.cards, (1, 0, 3, 2), strict=True):
        card.minor = minor
    scene.start(1, gres(0))
    scene.start(2, gres(2))
    work(scene, 1, 1)
    assert assigned(scene.round(0)) == {0: ("1", "GPU-1", "busy"), 2: ("2", None, "ambiguous")}


def test_no_order_and_no_use_of_the_cards_ever_blames_the_wrong_job(tmp_path):
    cases = itertools.product(itertools.permutations(range(3)), ("nvml", "minor"), (True, False), range(8), (2, 3))
    for number, (minors, truth, known, working, jobs) in enumerate(cases):
        scene = Scene(tmp_path / str(number), 3)
        card_of = {job: job if truth == "nvml" else minors.index(job) for job in range(jobs)}
        for card, minor in zip(scene.cards, minors, strict=True):
            card.minor = minor if known else None
        for job, card in card_of.items():
            scene.start(10 + job, gres(job), detail=True)
            if working >> job & 1:
                work(scene, card, 10 + job)
        lines = scene.round(0)
        assert not select(lines, "gpu_stray")
        assert assigned(lines).keys() == card_of.keys()
        for job, (label, uuid, _) in assigned(lines).items():
            assert label == str(10 + job)
            assert uuid == f"GPU-{card_of[job]}" or (uuid is None and not working >> job & 1)


def test_a_job_with_the_whole_node_needs_no_order(tmp_path):
    scene = Scene(tmp_path)
    for card in scene.cards:
        card.minor = card.processes = None
    scene.start(1, "gpu:a100(CNT:2)")
    assert assigned(scene.round(0)) == {0: ("1", "GPU-0", "quiet"), 1: ("1", "GPU-1", "quiet")}


def test_without_indices_a_part_of_a_node_is_only_counted(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, "gpu:a100(CNT:1)")
    work(scene, 1, None)
    lines = scene.round(0)
    assert not select(lines, "gpu_job") and not select(lines, "gpu_stray")
    assert one(lines, "gpu_jobs_user", user="user1")["unknown"] == 1


def test_a_card_that_slurm_does_not_manage_shifts_the_indices(tmp_path):
    scene = Scene(tmp_path, 3, slurm_index="nvml")
    scene.total = 2
    scene.start(1, gres(0))
    assert assigned(scene.round(0)) == {0: ("1", None, "ambiguous")}


@pytest.mark.parametrize("change", [{"mig": True, "utilization": None}, {"utilization": None}, {"lost": True}])
def test_unknown_is_never_idle(tmp_path, change):
    scene = Scene(tmp_path, idle_after=0)
    for key, value in change.items():
        setattr(scene.cards[0], key, value)
    scene.start(1, gres(0))
    fields = one(scene.rounds(0, 120), "gpu_job")
    assert (fields["state"], fields["idle"], fields["seen_seconds"], fields["idle_seconds"]) == ("unknown", 0, 0, 0)
    assert fields["reason"] and "idle_for" not in fields


def test_a_node_that_was_not_read_still_has_its_jobs(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, gres(0, 1))
    lines = scene.round(0, reading=NodeReading("g1", T0, fault=Fault.UNREACHABLE))
    assert assigned(lines) == {0: ("1", None, "unknown"), 1: ("1", None, "unknown")}


@pytest.mark.parametrize("held", ["shard:a100:2(0/4,2/4)", "shard:2(IDX:1)", "mps:50(IDX:1)", gres(1)])
def test_a_shared_gpu_blames_no_one(tmp_path, held):
    scene = Scene(tmp_path, idle_after=0)
    scene.start(1, held)
    scene.start(2, held, user="user2")
    work(scene, 1, 1)
    lines = scene.round(0)
    assert assigned(lines) == {1: ("", None, "shared")}
    assert not select(lines, "gpu_jobs_user") and not select(lines, "gpu_stray")


def test_a_job_on_another_jobs_card_leaves_both_unblamed(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, gres(0))
    scene.start(2, gres(1))
    work(scene, 1, 1)
    assert assigned(scene.round(0)) == {0: ("1", None, "ambiguous"), 1: ("2", None, "shared")}


def test_a_process_on_a_free_card_is_reported_and_closed(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, "", asks=0)
    work(scene, 1, 1)
    stray = one(scene.round(0), "gpu_stray", uuid="GPU-1")
    assert (stray["processes"], stray["pid"], stray["job"]) == (1, 4242, "1")
    scene.cards[1].processes = []
    assert one(scene.round(60), "gpu_stray")["processes"] == 0
    assert not select(scene.round(120), "gpu_stray")


def test_a_job_that_has_just_begun_or_ended_is_reported_only_when_seen_twice(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, gres(0))
    work(scene, 0, None)
    scene.round(0)
    scene.end(1)
    work(scene, 1, 2)
    assert not select(scene.round(60), "gpu_stray")
    assert one(scene.round(120), "gpu_jobs_all")["stray"] == 2


def test_the_gpu_of_a_hidden_job_is_allocated_and_not_reported_as_stray(tmp_path):
    scene = Scene(tmp_path)
    scene.hidden = [gres(0)]
    work(scene, 0, None)
    lines = scene.round(0)
    assert assigned(lines) == {0: ("", None, "unknown")}
    assert not select(lines, "gpu_stray")


@pytest.mark.parametrize(("setting", "card", "state"), [("auto", None, "ambiguous"), ("nvml", "GPU-2", "quiet")])
def test_on_a_node_of_two_models_the_index_is_trusted_only_if_the_config_says_so(tmp_path, setting, card, state):
    """Without AutoDetect, Slurm numbers big, small, big, small as 0, 2, 1, 3."""
    scene = Scene(tmp_path, 4, slurm_index=setting)
    for reading, model in zip(scene.cards, ["big", "small"] * 2, strict=True):
        reading.model = model
    scene.start(1, gres(2))
    assert assigned(scene.round(0)) == {2: ("1", card, state)}
    if setting == "auto":
        scene.cards[1].processes = [process(1)]
        assert assigned(scene.round(60)) == {2: ("1", "GPU-1", "quiet")}
