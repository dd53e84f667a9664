"""Idle time, energy, summaries and totals, with a restart of the exporter before every round."""

import pytest
from msgspec import structs

from exporter.sources.devices.records import Fault, NodeReading, Summary
from exporter.sources.slurm.settings import SlurmSettings
from tests.collectors.gpu_jobs.scene import T0, Scene, assigned, gres
from tests.support.program import one, parse, select


@pytest.fixture
def scene(tmp_path):
    made = Scene(tmp_path)
    made.start(1, gres(0))
    return made


def figures(lines, *keys):
    fields = one(lines, "gpu_job", idx="0")
    return tuple(fields.get(key) for key in keys)


def test_idle_after_ten_minutes_and_then_from_the_start(scene):
    keys = "state", "idle", "idle_for", "idle_seconds", "seen_seconds"
    assert figures(scene.rounds(0, 540), *keys) == ("quiet", 0, 0, 0, 540)
    assert figures(scene.round(600), *keys) == ("idle", 1, 600, 600, 600)
    assert figures(scene.round(660), *keys) == ("idle", 1, 660, 660, 660)
    scene.cards[0].utilization = 5
    assert figures(scene.round(720), *keys) == ("busy", 0, 0, 660, 720)
    scene.cards[0].utilization = 4
    assert figures(scene.rounds(780, 1320), *keys) == ("quiet", 0, 0, 660, 1320)


def test_the_mean_counts_where_there_is_one(scene):
    scene.cards[0].summaries = {"utilization": Summary(50, 100, 60), "power_draw": Summary(200, 300, 60)}
    assert figures(scene.rounds(0, 60), "state", "utilization", "energy") == ("busy", 50, 200 * 60)


def test_a_gpu_handed_to_a_new_job_between_rounds_starts_afresh(scene):
    scene.cards[0].energy = 0
    scene.rounds(0, 900)
    scene.end(1)
    scene.start(2, gres(0), at=T0 + 930, user="user2")
    scene.cards[0].energy = 9000
    lines = scene.round(960)
    assert figures(lines, "job", "user", "state", "seen_seconds", "energy") == ("2", "user2", "quiet", 0, None)
    (summary,) = select(lines, "gpu_job_summary")
    assert (summary.fields["job"], summary.fields["idle_seconds"], summary.fields["energy"]) == ("1", 900, 0)
    assert summary.time == (T0 + 900) * 10**9


def test_an_energy_counter_that_resets_is_bridged_from_power(scene):
    for seconds, joules in ((0, 9000), (60, 9500), (120, 200), (180, 700)):
        scene.cards[0].energy = joules
        lines = scene.round(seconds)
    assert figures(lines, "energy", "energy_estimated") == (500 + 60 * 60 + 500, 60 * 60)


def test_a_gap_is_unknown_and_only_a_counter_spans_it(scene):
    scene.start(2, gres(1))
    scene.cards[0].energy = 0
    scene.rounds(0, 900)
    scene.cards[0].energy = 777
    lines = scene.round(4500)
    assert figures(lines, "state", "seen_seconds", "idle_seconds", "energy") == ("quiet", 900, 900, 777)
    assert one(lines, "gpu_job", idx="1")["energy"] == 900 * 60
    assert one(lines, "gpu_jobs_all")["allocated_seconds"] == 2 * 60


def test_a_failed_read_is_not_bridged(scene):
    scene.rounds(0, 600)
    scene.round(660, reading=NodeReading("g1", T0 + 660, fault=Fault.HUNG))
    assert figures(scene.round(720), "state", "seen_seconds") == ("quiet", 600)


def test_cron_may_be_slower_than_the_interval(scene):
    for seconds in range(0, 1501, 300):
        lines = scene.round(seconds)
    assert figures(lines, "state", "seen_seconds") == ("idle", 900)
    assert one(lines, "gpu_jobs_all")["allocated_seconds"] == 300


def test_a_file_counts_once_and_not_before_the_job(tmp_path):
    scene = Scene(tmp_path, idle_after=0)
    scene.start(1, gres(0), at=T0 + 30)

    def dropped(epoch, now):
        return scene.round(now, reading=NodeReading("g1", T0 + epoch, scene.cards))

    assert assigned(dropped(0, 60)) == {0: ("1", None, "unknown")}
    dropped(70, 120)
    rows = [select(dropped(130, now), "gpu_job") for now in (180, 240)]
    assert rows[0] == rows[1]
    assert (rows[0][0].time, rows[0][0].fields["idle_seconds"]) == ((T0 + 130) * 10**9, 60)


def test_a_suspended_job_is_not_blamed(tmp_path):
    scene = Scene(tmp_path, idle_after=0)
    scene.start(1, gres(0))
    running, held = scene.jobs[1]
    scene.jobs[1] = structs.replace(running, state="suspended"), held
    assert [assigned(scene.round(now)) for now in (0, 60)] == [{0: ("1", None, "unknown")}] * 2
    scene.jobs[1] = running, held
    scene.round(120)
    assert select(scene.round(180), "gpu_job")[0].fields["idle_seconds"] == 60


def test_summaries_add_up_and_are_written_once(scene, monkeypatch):
    monkeypatch.setattr("exporter.collectors.gpu_jobs.tracker.PERIOD_SECONDS", 7200)
    written = []
    for minute in range(301):
        scene.cards[0].utilization = 90 * (60 < minute < 115)
        written += select(scene.round(minute * 60), "gpu_job_summary")
    scene.end(1)
    closing = scene.round(301 * 60)
    written += select(closing, "gpu_job_summary") + select(scene.round(302 * 60), "gpu_job_summary")
    assert not select(scene.round(303 * 60), "gpu_job_summary")
    periods = [line.fields for line in written]
    assert len(periods) == 3
    assert sum(period["seen_seconds"] for period in periods) == 300 * 60
    assert sum(period["idle_seconds"] for period in periods) == (60 + 300 - 115) * 60
    assert all(period["idle_seconds"] <= period["seen_seconds"] for period in periods)
    assert figures(closing, "state", "job", "idle", "idle_for") == ("free", "", 0, 0)


def test_a_clock_that_is_set_back_counts_nothing_negative(scene):
    scene.rounds(3600, 3720)
    lines = scene.rounds(60, 120)
    assert figures(lines, "seen_seconds", "energy") == (60, 3600)


def test_totals_and_one_closing_zero(scene):
    scene.start(2, gres(1), user="user2")
    scene.cards[1].utilization, scene.cards[1].power_draw = 99, 300
    lines = scene.rounds(0, 600)
    keys = "allocated", "busy", "idle", "idle_seconds", "energy"
    assert [one(lines, "gpu_jobs_user", user="user1", reporter="head")[key] for key in keys] == [1, 0, 1, 600, 3600]
    assert [one(lines, "gpu_jobs_account", account="physics")[key] for key in keys] == [2, 1, 1, 600, 21600]
    assert one(lines, "gpu_jobs_partition", partition="gpu") == one(lines, "gpu_jobs_account")
    scene.end(2)
    assert set(one(scene.round(660), "gpu_jobs_user", user="user2").values()) == {0}
    assert not select(scene.round(720), "gpu_jobs_user", user="user2")


@pytest.mark.parametrize(
    ("private", "per_user", "shown"),
    [("", None, True), ("usage", None, False), ("jobs", True, True), ("", False, False)],
)
def test_user_names_under_private_data(tmp_path, private, per_user, shown):
    scene = Scene(tmp_path, slurm=SlurmSettings(per_user=per_user))
    scene.private_data = frozenset(private.split())
    scene.start(1, gres(0))
    text = scene.lines(0)
    scene.end(1)
    text = "\n".join(text + scene.lines(60))
    assert 'job="1"' in text and ("user1" in text) == shown


def test_an_old_snapshot_is_unknown_and_loses_nothing(scene):
    scene.rounds(0, 60)
    assert scene.round(120, snapshot_age=60) == []  # the last round's, as when this round's squeue has failed
    assert figures(scene.round(180), "seen_seconds") == (180,)


def test_a_damaged_state_file_loses_only_the_open_period(scene):
    scene.rounds(0, 60)
    for path in scene.folder.glob("gpu-jobs-*.json"):
        path.write_text('{"version": 1, "data": {"book": 7, "answers": 7}}')
    assert figures(scene.round(120), "job", "seen_seconds") == ("1", 0)


def test_ten_thousand_short_jobs_make_no_more_series_than_a_hundred(tmp_path, database):
    scene = Scene(tmp_path, 50)

    def run(rounds):
        lines = []
        for number in rounds:
            scene.jobs.clear()
            for at in range(50):
                id = 1 + 50 * number + at
                scene.start(id, gres(at), at=T0 + 60 * number, user=f"user{id % 7}", account=f"project{id % 3}")
            lines += scene.lines(60 * number)
        database.write(lines)
        return len(database.query("SHOW SERIES"))

    after_a_hundred = run(range(2))
    assert run(range(2, 200)) == after_a_hundred
    assert len({row["job"] for row in database.query("SELECT job FROM gpu_job")}) == 10_000


def stored_sum(database, field):
    return database.query(f"SELECT sum({field}) FROM gpu_jobs_all")[0]["sum"]


def test_the_totals_have_the_idle_time_that_waste_has(scene, database):
    for minute in range(120):  # at rest for 12 minutes in 15
        scene.cards[0].utilization = 90 * (minute % 15 > 12)
        database.write(lines := scene.lines(minute * 60))
    assert stored_sum(database, "idle_seconds") == figures(parse(lines), "idle_seconds")[0] == 8 * 12 * 60


@pytest.mark.parametrize("times", [(0, 60, 90, 90, 120), (0, 60, 59, 120)])
def test_a_round_whose_time_has_been_counted_adds_and_replaces_no_sum(tmp_path, database, times):
    scene = Scene(tmp_path, idle_after=0)
    scene.start(1, gres(0))
    for seconds in times:
        database.write(scene.lines(seconds))
    sums = [stored_sum(database, field) for field in ("allocated_seconds", "idle_seconds", "energy")]
    assert sums == [60 + 120, 120, 120 * 60]


def test_idle_time_from_single_samples_is_marked(scene):
    keys = "samples", "idle_seconds", "instant_idle_seconds"
    scene.rounds(0, 240)
    scene.cards[0].summaries = {"utilization": Summary(0, 0, 99)}
    lines = scene.rounds(300, 600)
    assert figures(lines, *keys) == (99, 600, 240)
    assert one(lines, "gpu_jobs_all")["instant_idle_seconds"] == 240
    scene.cards[0].summaries = None
    assert figures(scene.round(660), *keys) == (1, 660, 300)
