"""Jobs on a node that has MIG instances."""

import pytest
from msgspec.structs import replace

from exporter.sources.devices.records import Activity, MigInstance
from tests.collectors.gpu_jobs.scene import Scene, assigned, gres, process
from tests.support.program import one

SMALL, LARGE = "1g.10gb", "3g.40gb"


def node(folder, *profiles, whole=0, **settings):
    """Whole cards, and then one with idle instances, whose GPU instances are 7, 8 and so on."""
    scene = Scene(folder, whole + 1, idle_after=120, **settings)
    instances = [
        MigInstance(at, f"MIG-{at}", profile, 7 + at, 2**30, 10 * 2**30, Activity(0, 0, continuous=True))
        for at, profile in enumerate(profiles)
    ]
    scene.set(whole, mig=True, utilization=None, instances=instances)
    scene.total = whole + len(profiles)
    return scene


def holding(profile, idx):
    return f"gpu:{profile}:1(IDX:{idx})"


def run(scene, job, gpu_instance):
    scene.cards[-1].processes.append(replace(process(job), gpu_instance=gpu_instance))


def test_processes_show_which_instance_is_busy_and_which_is_idle(tmp_path):
    scene = node(tmp_path, SMALL, SMALL, SMALL)
    scene.cards[0].instances[2].activity = Activity(90, 60, continuous=True)
    for job, gpu_instance in ((1, 9), (2, 7)):
        scene.start(job, holding(SMALL, job - 1))
        run(scene, job, gpu_instance)
    scene.round(0)
    scene.round(60, snapshot_age=60)
    lines = scene.round(120)
    assert assigned(lines) == {0: ("1", "MIG-2", "busy"), 1: ("2", "MIG-0", "idle")}
    busy, idle = (one(lines, "gpu_job", idx=idx) for idx in "01")
    assert (busy["utilization"], busy["sm_activity"], busy["memory_total"]) == (90, 60, 10 * 2**30)
    assert (idle["idle_seconds"], idle["instant_idle_seconds"]) == (120, 0)
    assert not busy.keys() & {"energy", "power_draw", "stalled_seconds"}  # the card's power is not the instance's


def test_a_job_without_a_process_is_matched_only_if_its_profile_leaves_one_choice(tmp_path):
    scene = node(tmp_path, SMALL, SMALL, LARGE)
    scene.start(1, holding(SMALL, 1))
    scene.start(2, holding(LARGE, 0))
    assert assigned(scene.rounds(0, 120)) == {0: ("2", "MIG-2", "idle"), 1: ("1", None, "ambiguous")}


def test_a_moment_of_activity_counts_as_a_single_sample(tmp_path):
    scene = node(tmp_path, SMALL)
    scene.cards[0].instances[0].activity = Activity(0)
    scene.start(1, holding(SMALL, 0))
    assert one(scene.rounds(0, 120), "gpu_job")["instant_idle_seconds"] == 120


@pytest.mark.parametrize("profiles", [[SMALL], [SMALL, SMALL]])
def test_an_instance_without_gpm_is_unknown(tmp_path, profiles):
    scene = node(tmp_path, *profiles)
    for instance in scene.cards[0].instances:
        instance.activity = None
    scene.start(1, holding(SMALL, 0))
    assert assigned(scene.rounds(0, 120)) == {0: ("1", None, "unknown")}


def test_compute_instances_that_share_their_counters_are_not_told_apart(tmp_path):
    scene = node(tmp_path, f"1c.{LARGE}", f"2c.{LARGE}")
    scene.cards[0].instances[1].gpu_instance = 7
    for job in (1, 2):
        scene.start(job, holding(LARGE, job - 1))
        run(scene, job, 7)
    assert {state for _, _, state in assigned(scene.rounds(0, 120)).values()} == {"ambiguous"}


@pytest.mark.parametrize(("idx", "card"), [(0, "GPU-0"), (1, "GPU-1"), (2, "GPU-0"), (3, "GPU-1")])
def test_a_whole_card_is_found_whether_slurm_counts_it_before_or_after_the_instances(tmp_path, idx, card):
    scene = node(tmp_path, SMALL, SMALL, whole=2)
    scene.start(1, gres(idx))
    assert assigned(scene.rounds(0, 120)) == {idx: ("1", card, "idle")}


def test_a_whole_card_whose_index_fits_two_numberings_is_ambiguous(tmp_path):
    scene = node(tmp_path, SMALL, whole=2)
    scene.start(1, gres(1))
    assert assigned(scene.round(0)) == {1: ("1", None, "ambiguous")}


def test_a_type_that_also_names_instances_does_not_get_a_job_blamed_for_a_free_card(tmp_path):
    scene = node(tmp_path, SMALL, SMALL, whole=1)
    scene.start(1, gres(2))
    scene.set(1, processes=None)
    assert assigned(scene.rounds(0, 120)) == {2: ("1", None, "ambiguous")}
    scene.gres = f"gpu:a100:1,gpu:{SMALL}:2"
    assert assigned(scene.round(180)) == {2: ("1", "GPU-0", "quiet")}


def test_nothing_is_inferred_if_slurm_counts_other_gpus(tmp_path):
    scene = node(tmp_path, SMALL, whole=1)
    scene.total = 3
    scene.start(1, holding(SMALL, 0))
    assert assigned(scene.round(0)) == {0: ("1", None, "ambiguous")}
