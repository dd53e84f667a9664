"""Which readings lead to a message, and what it says of them."""

import pytest

from tests.collectors.gpu_jobs.scene import HUNG, STOPPED, T0, WORKING, Scene, gres, record
from tests.reports.notify.conftest import BUSY, HOUR

IDLE_3H = {"idle_for": 3 * HOUR}
HUNG_3H = BUSY | {"stalled_for": 3 * HOUR, "stalled_seconds": 0}


def test_the_message_has_the_evidence_and_the_commands(site):
    """The readings are from 03:12:50."""
    site.job(name="train")
    site.read(BUSY, 3, node="g1", held=4)
    site.read(2, 0.5, node="g2", held=4)
    assert site.send() == ["Job 1 is not using 2 of its 4 GPUs"]
    assert site.smtp.recipients == ["user1@example.org"]
    assert "Job 1 (train) GPUs g1 (IDX 1), g2 (IDX 0) Since 2023-11-15 01:12 UTC (2 h) Lost 5 GPU-hours" in site.text
    assert "cluster-exporter job 1 " in site.text and "scancel 1 " in site.text


@pytest.mark.parametrize(
    ("gpus", "options", "reason"),
    [
        ([BUSY, BUSY], {}, "none of its GPUs is idle"),
        ([{"state": "quiet"}], {}, "none of its GPUs is idle"),
        ([0.99], {}, "idle for 59 min 24 s, and the limit is 1 h"),
        ([3, {"state": "unknown", "reason": "not read"}], {}, "GPU 1 of g1 is unknown (not read)"),
        ([3, IDLE_3H | {"state": "ambiguous"}], {}, "GPU 1 of g1 is ambiguous"),
        ([IDLE_3H | {"state": "shared"}], {}, "GPU 0 of g1 is shared"),
        ([1.01, 0.99], {}, "GPU 1 of g1 has been idle for 59 min"),
        ([3], {"held": 2}, "it holds 2 GPUs, and InfluxDB has fresh readings of only 1"),
        ([3], {"age": 361}, "no fresh reading"),
        ([3], {"age": -361}, "no fresh reading"),
        ([IDLE_3H | {"job_start": T0 - 9}], {}, "no fresh reading"),
        ([{"idle_for": 1.9 * HOUR, "samples": 1}], {}, "the limit is 2 h, since it is sampled only once a round"),
        ([{"idle_for": 1.9 * HOUR, "samples": None}], {}, "the limit is 2 h"),
        ([{"idle_for": 1.9 * HOUR, "idle_seconds": 6840, "instant_idle_seconds": 6000}], {}, "the limit is 2 h"),
        ([BUSY | {"stalled_for": 1.9 * HOUR, "samples": 1}], {}, "seemed hung for 1 h 54 min, and the limit is 2 h"),
    ],
)
def test_no_message_rests_on_weak_evidence(site, gpus, options, reason):
    site.job()
    site.read(*gpus, **options)
    assert site.send() == []
    assert "Job 1 of user1 is not chosen: " in (said := site.explain()) and reason in said


def test_only_the_newest_reading_counts(site):
    site.idle_job()
    site.read({"state": "free", "job": ""}, age=10)
    assert site.send() == []


def test_a_long_interval_makes_older_readings_count(site):
    site.job()
    site.read(3, age=1100)
    assert (
        site.send() == []
        and "no reading of an allocated GPU without a cluster tag from the last 6 min" in site.last.out
    )
    (config := site.folder / "config.toml").write_text('interval = "10m"\n' + config.read_text())
    assert site.send() == ["Job 1 is not using its GPU"]


def test_single_samples_count_after_twice_as_long_and_are_named(site):
    site.configure(site.command())
    site.job()
    site.read({"idle_for": 2 * HOUR, "samples": 1})
    assert site.send() == ["Job 1 is not using its GPU"]
    assert "single samples" in site.text and site.commanded[0]["single_samples"]


def test_a_few_single_samples_do_not_weaken_many_sampled_rounds(site):
    site.job()
    site.read({"idle_for": 1.5 * HOUR, "idle_seconds": 1.5 * HOUR, "instant_idle_seconds": 60})
    assert site.send() == ["Job 1 is not using its GPU"]


@pytest.mark.parametrize(
    ("node", "head", "told"),
    [
        (IDLE_3H, IDLE_3H | {"samples": 9}, 1),
        (IDLE_3H, {"state": "ambiguous", "samples": None}, 1),
        ({"state": "unknown", "samples": None}, IDLE_3H | {"samples": 9}, 1),
        (IDLE_3H, {"state": "shared", "samples": None}, 0),
        (IDLE_3H, BUSY | {"samples": 1}, 0),
        ({"state": "quiet"}, IDLE_3H | {"samples": 100}, 0),
        ({"idle_for": 900}, IDLE_3H | {"samples": 100}, 0),
        ({"idle_for": 1.5 * HOUR}, {"idle_for": 1.2 * HOUR, "samples": 1}, 1),
        (HUNG_3H, HUNG_3H | {"samples": 100}, 1),
        (HUNG_3H | {"stalled_for": 0}, HUNG_3H | {"samples": 100}, 0),
        (HUNG_3H, BUSY | {"samples": 1}, 1),  # that view lacks the evidence
    ],
)
def test_two_views_of_one_gpu(site, node, head, told):
    site.job()
    site.read(node)
    site.read(head, view="head", age=5)
    assert len(site.send()) == told


@pytest.mark.parametrize("state", ["suspended", "completing", "completed", "pending"])
def test_a_job_that_does_not_run_is_left_alone(site, state):
    site.idle_job(state=state)
    assert site.send() == []
    assert f"Slurm says that it is {state}" in site.explain()


def test_a_job_that_slurm_does_not_show_is_pointed_out(site):
    site.read(3)
    assert site.send() == [] and "does not show job 1" in site.last.err and "PrivateData" in site.last.err
    assert site.notify("--explain", "1").status == 1


def test_a_site_may_leave_jobs_alone_that_use_some_gpus(site):
    site.configure("partly_idle = false")
    for job, gpus in {"1": [3, BUSY], "2": [3, 3]}.items():
        site.job(job)
        site.read(*gpus, job=job)
    assert site.send() == ["Job 2 is not using its GPUs"]


def play(site, node, cards, nodes, label_ids=""):
    """The exporter's own rounds over 80 minutes. A change of the cards at minute 30 may follow their first state."""
    scene = Scene(site.folder / node, len(cards), node=node, view="node")
    held = gres(*range(len(cards)))
    scene.start(1, held)
    scene.replies[1] = record(1, dict.fromkeys(nodes, held), ids=label_ids)
    for minute in range(0, 81, 2):
        for at, states in enumerate(cards):
            scene.set(at, **states[-1 if minute >= 30 else 0])
        site.database.write(scene.lines(60 * minute))
    site.now = T0 + 81 * 60


@pytest.mark.parametrize(
    ("cards", "subjects"),
    [
        ({"g1": [[HUNG], [STOPPED]]}, ["Job 1 may be hung"]),
        ({"g1": [[HUNG], [WORKING]]}, []),
        ({"g1": [[WORKING, HUNG]]}, []),
        ({"g1": [[HUNG]], "g2": [[HUNG]]}, ["Job 1 may be hung"]),
        ({"g1": [[HUNG]], "g2": [[STOPPED]]}, ["Job 1 may be hung"]),
        ({"g1": [[HUNG]], "g2": [[WORKING]]}, []),
        ({"g1": [[HUNG]], "g2": [[WORKING, HUNG]]}, []),
        ({"g1": [[STOPPED]], "g2": [[STOPPED]]}, ["Job 1 is not using its GPUs"]),
    ],
)
def test_what_the_exporters_of_the_nodes_store(site, cards, subjects):
    """These are single samples, so the limits are an hour."""
    site.configure('idle_for = "30m"\nstalled_for = "30m"')
    site.job()
    for node, some in cards.items():
        play(site, node, some, cards)
    assert site.send() == subjects
    assert not subjects or "Since 2023-11-14 22:13 UTC (1 h 20 min) Lost 2.7 GPU-hours" in site.text


def test_a_component_of_a_heterogeneous_job_may_wait_for_another(site):
    site.configure('stalled_for = "30m"')
    site.job("1+0")
    for node in ("g1", "g2"):
        play(site, node, [[HUNG]], ("g1", "g2"), "HetJobId=1 HetJobOffset=0 ")
    assert site.send() == []
    assert "it does not seem hung" in site.explain("1+0")
