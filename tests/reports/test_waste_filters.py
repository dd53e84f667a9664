"""The options of `waste` that pick jobs, and the columns that say where and when they ran."""

import json

import pytest

HOUR, MARCH = 3600, 1740787200  # 2025-03-01 UTC


def period(job, user, account, node, start, end):
    """Idle from one hour of March to another."""
    since, until = MARCH + start * HOUR, MARCH + end * HOUR
    return (
        f'gpu_job_summary,node={node},idx=0,view=node job="{job}",user="{user}",account="{account}",partition="gpu",'
        f"job_start={since}i,job_gpus=1i,since={since},seen_seconds={until - since},idle_seconds={until - since} "
        f"{until * 10**9}"
    )


@pytest.fixture
def waste(program, database):
    database.write(
        [
            period(1, "user1", "physics", "g1", 1, 3),
            period(1, "user1", "physics", "g2", 1, 3),
            period(2, "o'user", "physics", "g1", 22, 26),
            period(3, "user1", "biology", "g2", 30, 31),
        ]
    )
    program.configure(database.config)

    def rows(*options, zone="UTC"):
        done = program.run("waste", "--since", "2025-03-01", "--format", "json", *options, env={"TZ": zone})
        assert done.returncode == 0, done.stderr
        return {row["job"]: row for row in json.loads(done.stdout)}

    return rows


def test_a_date_is_local_and_cuts_a_period(waste):
    for zone, hours in (("UTC", 2), ("Europe/Zurich", 1)):
        rows = waste("--until", "2025-03-02", zone=zone)
        assert {job: row["idle_gpu_hours"] for job, row in rows.items()} == {"1": 4, "2": hours}


def test_users_and_accounts(waste):
    assert waste("--user", "user1").keys() == {"1", "3"}
    assert waste("--user", "o'user", "--user", "nobody").keys() == {"2"}
    assert waste("--user", "user1", "--account", "biology").keys() == {"3"}
    assert waste("--account", "physic") == {}


def test_a_row_says_where_and_when(waste):
    row = waste(zone="Europe/Zurich")["1"]
    assert (row["nodes"], row["start"], row["end"]) == (
        "g[1-2]",
        "2025-03-01T02:00:00+01:00",
        "2025-03-01T04:00:00+01:00",
    )
