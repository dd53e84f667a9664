"""Which job details are queried from the controller, and how often."""

from exporter.sources.slurm.settings import SlurmSettings
from tests.collectors.gpu_jobs.scene import T0, Scene, assigned, gres
from tests.support.program import one


def test_each_job_is_queried_once_and_again_when_requeued(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, gres(0))
    scene.start(2, "", asks=0)
    scene.rounds(0, 120)
    assert scene.asked == ["show job 1"]
    scene.start(1, gres(1), at=T0 + 150)
    assert assigned(scene.round(180)) == {0: ("", None, "free"), 1: ("1", "GPU-1", "quiet")}
    assert scene.asked == ["show job 1"] * 2


def test_an_exclusive_job_holds_gpus_that_it_did_not_ask_for(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, gres(0, 1), asks=0)
    assert one(scene.round(0), "gpu_jobs_user")["allocated"] == 2


def test_queries_are_limited(tmp_path):
    scene = Scene(tmp_path, 5, max_questions=2)
    for at in range(5):
        scene.start(1 + at, gres(at))
    assert [one(scene.round(60 * at), "gpu_jobs_all")["jobs_unanswered"] for at in range(4)] == [3, 1, 0, 0]
    assert len(scene.asked) == 5


def test_a_source_with_the_detail_needs_no_query(tmp_path):
    scene = Scene(tmp_path, slurm=SlurmSettings(source="rest", url="http://127.0.0.1:1"))
    scene.start(1, gres(1), detail=True)
    assert assigned(scene.round(0)) == {1: ("1", "GPU-1", "quiet")}
    assert scene.asked == []


def test_a_job_that_slurm_will_not_show_is_queried_rarely(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, gres(0))
    scene.replies.clear()
    assert assigned(scene.rounds(0, 540)) == {0: ("", None, "unknown")}
    assert len(scene.asked) == 1
    scene.start(1, gres(0))
    assert assigned(scene.round(600)) == {0: ("1", "GPU-0", "quiet")}


def test_a_failing_controller_is_retried_with_backoff_and_cached_jobs_stay_attributed(tmp_path):
    scene = Scene(tmp_path)
    scene.start(1, gres(0))
    scene.round(0)
    scene.start(2, gres(1))
    scene.error = "scontrol did not answer"
    for minute in range(1, 31):
        assert assigned(scene.round(60 * minute))[0][0] == "1"
        assert scene.failure == scene.error
    assert 3 <= scene.asked.count("show job 2") <= 7
    scene.error = None
    assert assigned(scene.rounds(1860, 2400))[1][0] == "2"
    assert scene.failure is None
