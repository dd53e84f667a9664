"""Once for each job and rule, the limits, and the exemptions."""

import pytest

from exporter.core.deadline import Deadline
from exporter.core.files import file_lock
from tests.collectors.gpu_jobs.scene import T0
from tests.reports.notify.conftest import BUSY, HOUR


def jobs(subjects):
    return [subject.split()[1] for subject in subjects]


def test_each_rule_tells_of_a_job_once(site):
    site.idle_job()
    assert (site.send(), site.send()) == (["Job 1 is not using its GPU"], [])
    assert "but is not chosen: user1 was told at 2023-11-15 03:13 UTC" in site.explain()
    site.now += 48 * HOUR
    site.job(start=T0 + HOUR)  # it was requeued
    site.read({"idle_for": 3 * HOUR, "job_start": T0 + HOUR})
    assert site.send() == []
    site.read(BUSY | {"stalled_for": 2 * HOUR, "job_start": T0 + HOUR}, age=5)
    assert (site.send(), site.send()) == (["Job 1 may be hung"], [])


def test_a_job_is_remembered_for_as_long_as_it_is_idle(site):
    site.configure("digests = false")
    told = []
    for _ in range(4):
        site.idle_job()
        told += site.send()
        site.now += 50 * 24 * HOUR
    site.send()
    site.now += 50 * 24 * HOUR
    site.send()
    assert len(told) == 1 and "user1" not in (site.folder / "state/notify.json").read_text()


def test_without_send_it_prints_and_remembers_nothing(site, chat):
    site.configure(chat.config + site.command())
    site.idle_job()
    shown = site.notify().out
    assert shown.startswith(f"To: user1 (user1@example.org; the webhook; {site.folder}/command)\nSubject: Job 1 is not")
    assert shown.endswith("--send would send 1 message.\n")
    assert "has 1 GPU idle for 3 h, and is chosen.\n  GPU 0 of g1: idle for 3 h at" in site.explain()
    assert (site.smtp.mails, chat.texts, site.commanded, (site.folder / "state").exists()) == ([], [], [], False)
    assert len(site.send()) == 1 and site.smtp.mails[0].get_content() in shown
    assert site.notify().out.endswith("There is nothing to send.\n")


def test_a_run_that_overlaps_another_sends_nothing(site):
    site.idle_job()
    with file_lock(site.folder / "state/notify.lock", Deadline(1)):
        assert site.send() == [] and "Another run" in site.last.out


@pytest.mark.parametrize(("content", "problem"), [("{", "is damaged"), ('{"version": 2, "data": {}}', "upgrade")])
def test_nothing_is_sent_if_the_history_cannot_be_read(site, content, problem):
    site.idle_job()
    (site.folder / "state").mkdir()
    (site.folder / "state/notify.json").write_text(content)
    assert site.send(status=1) == [] and problem in site.last.err
    assert (site.folder / "state/notify.json").read_text() == content


def test_nothing_is_sent_if_the_history_cannot_be_saved(site):
    site.idle_job()
    (site.folder / "state").touch()
    assert site.send(status=1) == [] and "set state_dir" in site.last.err


def test_a_user_hears_of_the_worst_jobs_first_and_of_the_rest_a_day_later(site):
    def idle_jobs():
        for hours in (2, 3, 4):
            site.idle_job(f"7_{hours}", hours=hours)
        site.idle_job("8", "user2 physics gpu", hours=1)

    site.configure("max_per_user = 2\nmax_per_run = 3")
    idle_jobs()
    assert jobs(site.send()) == ["7_4", "7_3", "8"]
    assert "Other jobs of yours with such GPUs: 7_2." in " ".join(site.smtp.mails[0].get_content().split())
    assert site.send() == []
    assert site.explain("7").count("user1 gets at most 2 messages in 24 hours") == 1
    site.now += 24 * HOUR
    idle_jobs()
    assert jobs(site.send()) == ["7_2"]


def test_beyond_the_cap_only_the_administrators_hear_and_only_once_a_day(site, chat):
    def idle_jobs():
        for job in "123":
            site.idle_job(job, f"user{job} physics gpu")

    site.configure("max_per_run = 2\n" + chat.config + site.command())
    idle_jobs()
    assert site.send(status=1) == ["3 jobs have idle or stalled GPUs, and their owners were not told"]
    assert "3 of user3: 1 GPU idle since" in site.text and "max_per_run is 2" in site.explain()
    site.now += 60
    assert site.send(status=1) == [] and "no owner was told" in site.last.err
    assert (site.smtp.recipients, len(chat.texts)) == (["admin@example.org"], 1)
    assert [(one["kind"], one["user"], "job" in one, len(one["jobs"])) for one in site.commanded] == [
        ("cap", None, False, 3)
    ]
    site.now += 24 * HOUR
    idle_jobs()
    assert len(site.send(status=1)) == 1
    site.read(BUSY, job="2", age=5)
    assert jobs(site.send()) == ["1", "3"]
    for job in "456":
        site.idle_job(job, f"user{job} physics gpu")
    assert len(site.send(status=1)) == 1, "another incident"


def test_what_an_outage_has_held_back_must_pass_the_limits(site):
    site.smtp.after_data = "451 later"
    for _ in range(3):
        site.now += 24 * HOUR
        for job in range(1, 10):
            site.idle_job(str(job))
        site.send(status=1)
    site.smtp.after_data = "250 OK"
    assert (len(site.send()), site.send()) == (3, [])


def test_a_user_who_cannot_read_the_timers_history_cannot_send(site, monkeypatch):
    monkeypatch.setattr("exporter.agent.config.SYSTEM_STATE_DIR", site.folder)
    monkeypatch.setattr("exporter.agent.config.personal_state_dir", lambda: site.folder / "state")
    site.idle_job()
    assert site.send(status=2) == [] and "run notify as root" in site.last.err
    assert "run notify as root" in site.notify().err


def test_the_administrator_can_lift_the_cap(site):
    site.configure("max_per_run = 1")
    for job in "12":
        site.idle_job(job)
    assert jobs(site.send("--no-cap")) == ["1", "2"]


@pytest.mark.parametrize(
    ("key", "what"),
    [
        ('exempt_users = ["user1"]', "user user1"),
        ('exempt_accounts = ["Physics"]', "account physics"),
        ('exempt_partitions = ["gpu"]', "partition gpu"),
        ('exempt_qos = ["NORMAL"]', "QOS normal"),
    ],
)
def test_exemptions(site, key, what):
    site.configure(key)
    site.idle_job()
    site.idle_job("2", "user2 biology short", qos="high")
    assert jobs(site.send()) == ["2"]
    assert f"{what} is exempt" in site.explain()


@pytest.mark.parametrize(
    ("most", "comment", "told"),
    [
        (None, "idle-ok=4h", True),
        ("8h", "idle-ok=4h", False),
        ("8h", "project x, IDLE-OK=4H; more", False),
        ("8h", "idle-ok", False),
        ("8h", "idle-ok=4", False),
        ("8h", "idle-ok=soon", False),
        ("8h", "idle-ok=2h", True),
        ("2h", "idle-ok=100d", True),
        ("2h", "idle-ok", True),
        ("8h", "not-idle-ok idle-okay", True),
    ],
)
def test_an_owner_may_allow_idle_time_if_the_site_lets_them(site, most, comment, told):
    site.configure(f'max_idle_ok = "{most}"' if most else "")
    site.idle_job(comment=comment)
    assert len(site.send()) == told
    assert ("Its comment" in site.explain()) == ("okay" not in comment)
