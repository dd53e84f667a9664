"""The weekly digests. T0 is on a Tuesday, and the week from MONDAY is the one after."""

import pytest

from exporter.collectors.accounting.jobs import job_points
from exporter.collectors.gpu_jobs.measurements import SUMMARY
from exporter.core.points import encode
from tests.reports.notify.conftest import HOUR

MONDAY, DAY = 1_700_438_400, 24 * HOUR  # 2023-11-20
DUE = MONDAY + 7 * DAY + 8 * HOUR
FOR_USER1 = "Your jobs left 30 GPU-hours unused last week"


def wasted(site, label, owner, hours, *, day=1, kind="idle", instants=0, state="completed", **changes):
    """A job that never used its one GPU."""
    start, (user, account, partition) = MONDAY + day * DAY, owner.split()
    end, seconds = start + hours * HOUR, hours * HOUR
    ended = {"end": end} if state == "completed" else {}
    site.job(label, owner, state=state, start=start, elapsed=seconds, gpus=1, node_list=f"g{label}", **ended, **changes)
    names = {"job": label, "user": user, "account": account, "partition": partition, "job_start": start, "job_gpus": 1}
    use = {"seen_seconds": seconds, "idle_seconds": 0, "instant_idle_seconds": instants * seconds}
    use |= {f"{kind}_seconds": seconds, "utilization_seconds": 100 * seconds * (kind == "stalled")}
    points = [SUMMARY.point(end, f"g{label}", "0", "node", since=start, **names, **use)]
    points += job_points([site.slurm.jobs[label].run] if ended else [], user_names=True, counts_gpus=True)
    site.database.write(encode(points))


@pytest.fixture
def week(site):
    """notify has run before the week. user1 wastes 30 GPU-hours in it, and user2 is below the threshold."""
    site.send()
    wasted(site, "1", "user1 physics gpu", 20, name="notebook")
    wasted(site, "2", "user1 physics gpu", 10, kind="stalled")
    wasted(site, "3", "user2 biology gpu", 24)
    wasted(site, "4", "user2 biology gpu", 40, day=-3)
    site.now = DUE
    return site


def test_on_monday_morning_the_user_and_the_administrators_get_one(week, chat):
    week.configure(chat.config + week.command())
    week.database.query("DELETE FROM gpu_job_summary WHERE node = 'g4'")
    week.now = DUE - 60
    assert week.send() == []
    week.now = DUE
    assert (week.send(), week.send()) == ([FOR_USER1, "54 GPU-hours were idle or stalled last week"], [])
    assert week.smtp.recipients == ["user1@example.org", "admin@example.org"]
    own = " ".join(week.smtp.mails[0].get_content().split())
    assert "Job 1 (notebook): 20 idle of 20 GPU-hours - Its GPU was not used: check that the program" in own
    assert "Job 2 (sim): 10 stalled of 10 GPU-hours - It may have hung" in own
    assert "waste --since 2023-11-20 --until 2023-11-27 --user user1" in own
    assert "user1 20 idle and 10 stalled of 30 GPU-hours user2 24 idle of 24 GPU-hours" in week.text
    assert ["54 GPU-hours" in text for text in chat.texts] == [True], "a user's digest is not for the channel"
    assert [(one["kind"], one["gpu_hours"]) for one in week.commanded] == [("digest", 30), ("admin_digest", 54)]


def users(site):
    return [address for address in site.smtp.recipients if address.startswith("user")]


@pytest.mark.parametrize(
    ("keys", "changes", "told"),
    [
        ("", {}, True),
        ("", {"state": "running"}, False),
        ("", {"instants": 1}, False),
        ("digest_above = 14", {"instants": 1}, True),
        ('exempt_users = ["user3"]', {}, False),
        ('exempt_accounts = ["climate"]', {}, False),
        ('exempt_partitions = ["short"]', {}, False),
        ('exempt_qos = ["high"]', {"qos": "high"}, False),
        ('exempt_qos = ["high"]', {}, True),
    ],
)
def test_which_jobs_count(week, keys, changes, told):
    week.configure(keys)
    wasted(week, "5", "user3 climate short", 30, **changes)
    week.send()
    assert "user1@example.org" in users(week) and ("user3@example.org" in users(week)) == told


def test_a_job_that_slurm_has_forgotten_is_listed_without_advice(week):
    week.slurm.jobs.clear()
    assert week.send()[0] == FOR_USER1
    assert "Job 1: 20 idle of 20 GPU-hours\n\n" in week.smtp.mails[0].get_content()


def test_the_first_run_sends_none_unless_asked(week):
    (week.folder / "state/notify.json").unlink()
    assert week.send() == []
    assert FOR_USER1 in week.notify("--digest").out
    assert (len(week.send("--digest")), week.send("--digest")) == (2, [])


def test_they_can_be_turned_off(week):
    week.configure("digests = false")
    assert week.send() == []


def test_outages_only_delay_them(week):
    week.slurm.down = True
    assert week.send(status=1) == []
    week.slurm.down = False
    week.smtp.refused = {"user1@example.org": "450 later"}
    assert len(week.send(status=1)) == 1
    week.smtp.refused = {}
    week.now += DAY
    assert (week.send(), week.send()) == ([FOR_USER1], [])


def test_one_that_is_refused_is_given_up_after_two_days(week):
    week.smtp.refused = {"user1@example.org": "550 unknown"}
    week.send(status=1)
    week.now += 2 * DAY
    assert week.send() == []


def test_the_administrators_are_not_told_of_digests_that_nothing_sends(week, chat):
    week.configure(chat.config, mail=None)
    week.send()
    assert "0 users get a digest" in " ".join(chat.texts[0].split())
