"""`waste` on mocks of the InfluxDB releases that cannot be installed."""

import json
import re
import time

import pytest

from tests.support.standins.influx_releases import THREE, InfluxDB2, InfluxDB310, on

HOUR, DAY = 3600, 86400
NOW = int(time.time())


def usage_line(measurement, job, since, until, *, idx=0, idle=0, more=""):
    return (
        f'{measurement},node=g{idx},idx={idx},view=node job="{job}",job_start={since}i,job_gpus=1i,since={since},'
        f"seen_seconds={until - since},idle_seconds={idle}{more} {until * 10**9}"
    )


def waste(program, config, *options):
    program.configure(config)
    done = program.run("waste", "--format", "json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@on(InfluxDB2, *THREE)
@pytest.mark.parametrize(("since", "jobs"), [("7d", 864), ("365d", 865)])
def test_waste_has_the_same_totals_as_on_influxdb_1(server, program, database, since, jobs):
    """Six days of jobs of ten minutes, a third of them idle. The last one still runs."""
    points = [usage_line("gpu_job_summary", "old", NOW - 200 * DAY, NOW - 200 * DAY + 600, idx=1)]
    for number in range(864):
        start, idle = NOW - 6 * DAY + 600 * number, 600 * (number % 3 == 0)
        points.append(usage_line("gpu_job", number, start, start + 600, idle=idle))
        points += [usage_line("gpu_job_summary", number, start, start + 600, idle=idle)] * (number < 863)
    server.write("cluster", points)
    database.write(points)
    rows = waste(program, server.config("cluster"), "--since", since)
    assert (len(rows), sum(row["idle_gpu_hours"] for row in rows)) == (jobs, pytest.approx(48, abs=0.001))
    assert rows == waste(program, database.config, "--since", since)
    if isinstance(server, InfluxDB2):
        summaries = [text for text in server.statements if 'FROM "gpu_job_summary"' in text]
        assert len({re.search("time >= (\\d+)", text)[1] for text in summaries}) == 1, "the window was split"
    assert len(server.requests) < 1000


@on(InfluxDB310)
def test_waste_cuts_a_period_at_the_first_round_in_the_window(server, program):
    """Idle throughout. Its user is a field that only later rounds have."""
    rounds = [
        usage_line("gpu_job", "1", NOW - 3 * HOUR, NOW - ago, idle=3 * HOUR - ago, more=more)
        for ago, more in ((HOUR, ""), (HOUR // 2, ',user="a"'), (0, ',user="a"'))
    ]
    server.write("cluster", rounds)
    (row,) = waste(program, server.config("cluster"), "--since", "2h")
    assert (row["seen_gpu_hours"], row["idle_gpu_hours"]) == (1, 1)


@on(InfluxDB310)
def test_waste_takes_no_older_value_of_a_field_for_part_of_the_last_round(server, program):
    ambiguous = ',state="ambiguous",reason="two orders"'
    server.write(
        "cluster",
        [
            usage_line("gpu_job", "gone", NOW - HOUR, NOW - 120, more=ambiguous),
            f'gpu_job,node=g0,idx=0,view=node state="free" {(NOW - 60) * 10**9}',
            usage_line("gpu_job", "running", NOW - HOUR, NOW - 60, idx=1, more=',state="busy"'),
        ],
    )
    assert [row["job"] for row in waste(program, server.config("cluster"))] == ["running"]
