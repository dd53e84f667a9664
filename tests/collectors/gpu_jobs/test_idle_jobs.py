"""`gpu_jobs_idle`, which the alert on idle GPUs reads, and `gpu_job_idle`, which the dashboard lists."""

import pytest

from exporter.collectors.gpu_jobs.measurements import MAX_IDLE_JOBS
from tests.collectors.gpu_jobs.scene import T0, Scene, gres, process
from tests.support.program import one, select


def idle_jobs(lines):
    rows = select(lines, "gpu_jobs_idle")
    return {(row.tags.get("user"), int(row.tags["slot"])): tuple(row.fields.values()) for row in rows}


def test_each_job_keeps_its_slot_and_a_series_ends_with_one_zero(tmp_path):
    scene = Scene(tmp_path, cards=5, idle_after=120)
    scene.cards[4].utilization = 90
    scene.start(9, gres(0, 1))
    scene.start(8, gres(4), user="user2")
    assert idle_jobs(scene.round(0)) == {}
    scene.start(7, gres(2), at=T0 + 30)
    scene.start(6, gres(3), at=T0 + 30, user="user2")
    slots = {("user1", 1): (9, 2, 300), ("user1", 2): (7, 1, 240), ("user2", 1): (6, 1, 240)}
    assert idle_jobs(scene.rounds(60, 300)) == slots
    scene.end(9)
    scene.cards[3].utilization = 90
    scene.start(5, gres(0), at=T0 + 330)
    assert idle_jobs(scene.round(360)) == {("user1", 1): (0, 0, 0), ("user1", 2): (7, 1, 300), ("user2", 1): (0, 0, 0)}
    assert idle_jobs(scene.round(420)) == {("user1", 2): (7, 1, 360)}
    assert idle_jobs(scene.round(480)) == {("user1", 1): (5, 1, 120), ("user1", 2): (7, 1, 420)}


@pytest.mark.parametrize(("private_data", "totals"), [({"jobs"}, ("user",)), (set(), ("account",))])
def test_without_user_names_the_job_is_still_named(tmp_path, private_data, totals):
    scene = Scene(tmp_path, idle_after=60, totals=totals)
    scene.private_data = frozenset(private_data)
    scene.start(9, gres(0))
    assert idle_jobs(scene.rounds(0, 60)) == {(None, 1): (9, 1, 60)}


def test_a_large_array_makes_a_limited_number_of_series(tmp_path):
    scene = Scene(tmp_path, cards=MAX_IDLE_JOBS + 5, idle_after=60)
    for index in range(scene.total):
        scene.start(100 + index, gres(index))
    assert len(idle_jobs(scene.rounds(0, 60))) == MAX_IDLE_JOBS


def test_a_card_that_is_used_without_a_job_has_its_index(tmp_path):
    scene = Scene(tmp_path)
    scene.cards[1].processes = [process()]
    assert one(scene.round(0), "gpu_stray")["card_index"] == 1


@pytest.mark.parametrize("change", [{"utilization": 90}, {"utilization": None}, None], ids=["busy", "unknown", "free"])
def test_an_idle_gpu_is_listed_until_one_point_has_said_that_it_is_not(tmp_path, change):
    def listed(lines):
        return [(row.tags["idx"], row.fields["idle_for"]) for row in select(lines, "gpu_job_idle")]

    scene = Scene(tmp_path, idle_after=120)
    scene.set(0, utilization=90)
    scene.start(9, gres(0, 1))
    assert listed(scene.round(0)) == []
    assert listed(scene.rounds(60, 180)) == [("1", 180)]
    scene.set(1, **change) if change else scene.end(9)
    assert [listed(scene.round(seconds)) for seconds in (240, 300)] == [[("1", 0)], []]
