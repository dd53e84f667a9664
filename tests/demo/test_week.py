"""The demo should look like a real week."""

from itertools import combinations, pairwise
from statistics import fmean

import pytest

from exporter.demo import cluster, history, jobs, setup
from exporter.demo.cluster import DAY, HOUR, WEEK

MONDAYS = [cluster.monday(1_800_000_000) + weeks * WEEK for weeks in (0, 1, 37)]
weeks = pytest.mark.parametrize("monday", MONDAYS)


def cpus_held(moments):
    return fmean(sum(job.cpus for job in jobs.running(moment)) for moment in moments)


@weeks
def test_afternoons_are_busier_than_nights_and_weekends(monday):
    afternoons, nights = (cpus_held(monday + day * DAY + hour * HOUR for day in range(1, 5)) for hour in (16, 5))
    assert afternoons > 1.3 * max(nights, cpus_held(monday + day * DAY + 16 * HOUR for day in (5, 6)))


@weeks
def test_no_node_is_overbooked_or_works_while_it_is_out_and_some_gpu_is_always_idle(monday):
    for moment in range(monday - DAY, monday + WEEK, 1801):
        running = jobs.running(moment)
        assert len({job.id for job in running}) == len(running) > 5
        assert not any(cluster.outage(job.node, moment) for job in running)
        assert any(job.gpus and not job.busy and job.start < moment - 600 for job in running)
        for node in {job.node for job in running}:
            own = [job for job in running if job.node == node]
            assert sum(job.cpus for job in own) <= cluster.CPUS
            assert not any({*one.gpus} & {*other.gpus} for one, other in combinations(own, 2))


def test_its_counters_only_rise_and_count_its_jobs_across_the_end_of_a_week(context, tmp_path):
    start = MONDAYS[1] - 5 * HOUR
    rounds = history.rounds(setup.config(None, tmp_path), context, 1800, range(start, start + 10 * HOUR + 1, 1800))
    points = [point for _, some in rounds for point in some]
    rows = [point.fields for point in points if point.measurement.name == "slurm_scheduler"]
    for before, after in pairwise(rows):
        assert after["reset"] == (after["counting_since"] != before["counting_since"])
    today = jobs.of_day(MONDAYS[1] // DAY)
    after_midnight = [row["jobs_started_increase"] for row in rows if row["counting_since"] == MONDAYS[1]]
    assert sum(after_midnight) == sum(MONDAYS[1] <= job.start <= start + 10 * HOUR for job in today) > 20
    assert not any(point.fields.get("reset") for point in points if point.measurement.name == "slurm_rpc")


@pytest.mark.parametrize(
    ("day", "hour", "failed", "hot", "broken"), [(1, 15, 0, False, 0), (2, 15, 7, True, 1), (3, 15, 2, False, 1)]
)
def test_one_incident(context, tmp_path, day, hour, failed, hot, broken):
    ((_, points),) = history.rounds(setup.config(None, tmp_path), context, 60, [MONDAYS[0] + day * DAY + hour * HOUR])

    def values(measurement, field):
        return [point.fields[field] for point in points if point.measurement.name == measurement]

    assert sum(values("slurm_node", "failed")) == failed
    assert (max(values("room_temperature", "value")) > 32) == any(values("gpu_card", "throttled_thermal")) == hot
    assert sum(values("gpu_node", "unhealthy")) == broken
