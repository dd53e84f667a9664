"""The usage dashboard's filters, the ends of its range, wide steps, and what Slurm may not know."""

import pytest
from msgspec.structs import replace

from exporter.collectors.accounting.jobs import job_points
from exporter.collectors.accounting.measurements import SAMPLED_EVERY
from exporter.collectors.accounting.usage import Period, usage_points
from exporter.core.points import encode
from exporter.sources.slurm.accounting.source import Access
from tests.tools.grafana.replies import at
from tests.tools.grafana.slurmdbd import run
from tests.tools.grafana.viewer import PANELS, Viewer
from tools.grafana.waits import LARGE_SAMPLE

END, DAY = 216.5, 1440
OWNER = "user1 physics batch"


def shown(viewer, title):
    """A figure, a table's rows, or the values that each line of a graph has at a step of an hour."""
    panel = PANELS["usage", title]
    if panel["type"] == "timeseries":
        lines = viewer.lines(panel, 60)
        return {name: [value for value in line.values() if value is not None] for name, line in lines.items()}
    return viewer.figure(panel) if panel["type"] == "stat" else viewer.rows(panel)[1:]


def stored(database, runs, *, minutes=120, user_names=True, counts_gpus=True):
    access = Access(at(minutes), private=not user_names, jobs_hidden=False, counts_gpus=counts_gpus, unsettled=None)
    database.write(encode(job_points(runs, user_names=user_names, counts_gpus=counts_gpus)))
    database.write(encode(usage_points(Period(at(0), at(minutes), runs, {}, []), access, user_names=user_names)))
    return Viewer(database, "usage", minutes)


@pytest.mark.parametrize(
    ("chosen", "title", "value"),
    [
        ({"account": ["biology"]}, "CPU-hours", 20),
        ({"account": ["biology", "climate"], "partition": ["gpu"]}, "GPU-hours", 5),
        ({"partition": ["gpu"]}, "Users", [("user3", 6, 3), ("user1", 4, 0.5), ("user2", 4, 2)]),
        ({"account": ["physics"]}, "CPU-hours by partition", {"batch": [32, 32], "gpu": [4]}),
        ({"partition": ["gpu"]}, "Outcomes", [("completed", 1), ("failed", 1)]),
        ({"account": ["biology"]}, "Jobs failed", 2),
        ({"account": ["biology"], "partition": ["gpu"]}, "Jobs failed", 0),
        ({"account": ["climate"]}, "Median wait", 7200),
        ({"partition": ["gpu"]}, "CPU efficiency", 3 / 8),
        ({"account": ["climate"]}, "CPU efficiency", None),
        ({"account": ["climate"]}, "Memory efficiency", None),
        ({"account": ["physics"], "partition": ["gpu"]}, "Share and usage", [("physics", "science", 0.6, 0.3)]),
        ({"account": ["physics"]}, "Fair-share factors", [("user1", "physics", "", 0.75)]),
        ({"account": ["physics"]}, "CPUs allocated", 74 / 640),
    ],
)
def test_a_choice_narrows_all_but_the_cluster(site, chosen, title, value):
    assert shown(Viewer(site.database, "usage", END, cluster=site.cluster, **chosen), title) == value


def test_a_range_holds_its_start_but_not_its_end(site):
    viewer = Viewer(site.database, "usage", 120, since=60, cluster=site.cluster)
    wanted = {"CPU-hours": 48, "Hours read": 1, "CPUs allocated": 48 / 320, "Jobs ended": 2}
    assert {title: shown(viewer, title) for title in wanted} == wanted
    assert shown(viewer, "CPU-hours by partition") == {"batch": [40], "gpu": [8]}


def test_a_range_without_hidden_jobs_is_not_flagged(site):
    assert shown(Viewer(site.database, "usage", END, since=120, cluster=site.cluster), "Hours incomplete") == 0


def test_wide_steps_add_up_to_the_total(database):
    job = run("1", OWNER, "completed", (0, 40 * DAY), cpus=10, used=(0.5, 0.5))
    viewer = stored(database, [job], minutes=41 * DAY)
    assert shown(viewer, "CPU-hours") == 10 * 40 * 24
    for days in (1, 7, 30, 365):
        line = viewer.lines(PANELS["usage", "CPU-hours by account"], days * DAY)["physics"]
        assert sum(filter(None, line.values())) == 10 * 40 * 24


def test_each_efficiency_leaves_out_only_the_jobs_that_lack_it(database):
    first, second = (run(label, OWNER, "completed", (0, 60), used=(0.5, 0.25)) for label in "12")
    viewer = stored(database, [replace(first, cpu_time=None), replace(second, memory_peak=None)])
    assert shown(viewer, "Efficiency by account") == [("physics", 0.5, 0.25)]
    assert shown(viewer, "Efficiency") == {"CPU": [0.5], "memory": [0.25]}


@pytest.mark.parametrize("others", [[], [run("3", "user2 biology batch", "completed", (0, 30), used=(1, 1))]])
def test_an_efficiency_that_is_not_known_is_absent(database, others):
    """Without the other job, the database lacks the field. The peak of a job that ran for no time weighs nothing."""
    job = replace(run("1", OWNER, "completed", (0, 60), used=(0.5, 0.5)), memory_peak=None)
    instant = [run("2", OWNER, "failed", (60, 60), used=(1, 1))] if others else []
    stored(database, [job, *instant, *others])
    viewer = Viewer(database, "usage", 120, account=["physics"])
    assert shown(viewer, "Memory efficiency") is None
    assert shown(viewer, "Efficiency by account") == [("physics", 0.5, None)]
    assert shown(viewer, "Efficiency") == {"CPU": [0.5], "memory": []}


def test_a_petabyte_for_a_day_does_not_overflow(database):
    job = run("1", OWNER, "completed", (-DAY, 60), gib=2**20, used=(1, 0.25))
    assert shown(stored(database, [job]), "Memory efficiency") == 0.25


def test_gpus_that_slurm_does_not_count_are_absent(database):
    viewer = stored(database, [run("1", OWNER, "completed", (0, 90), cpus=3)], counts_gpus=False)
    assert shown(viewer, "GPU-hours") is None
    assert shown(viewer, "Accounts") == [("physics", 4.5, None)]


def test_without_user_names_failed_jobs_are_still_listed(database):
    viewer = stored(database, [run("1", OWNER, "failed", (0, 60), code=1)], user_names=False)
    assert shown(viewer, "Users") == []
    assert shown(viewer, "Latest failed jobs") == [
        ("1", None, None, "physics", "batch", "failed", 1, 0, 3600, at(60) * 1000)
    ]


def test_of_many_failed_jobs_the_latest_hundred_are_listed(database):
    runs = [run(str(end), f"user1 account{end % 3} batch", "failed", (0, end)) for end in range(1, 111)]
    viewer = stored(database, runs)
    assert shown(viewer, "Jobs failed") == 110
    assert [int(row[0]) for row in shown(viewer, "Latest failed jobs")] == list(range(110, 10, -1))


def test_waits_come_from_a_sample_only_where_there_are_very_many_jobs(database):
    """The jobs outside the sample waited longer, and the partition `gpu` has none inside it."""
    job = run("1", OWNER, "completed", (0, 30), wait=100)
    sampled = [replace(job, id=number * SAMPLED_EVERY) for number in range(1, LARGE_SAMPLE + 2)]
    others = [run(str(number), "user2 biology gpu", "completed", (0, 30), wait=7) for number in (1, 2, 3)]
    unsampled = [replace(job, id=one.id + 1, eligible=at(0) - 900) for one in sampled[: LARGE_SAMPLE // 2]]
    viewer = stored(database, [*sampled, *unsampled, *others])
    assert [shown(viewer, title) for title in ("Median wait", "90% wait")] == [100, 100]
    assert shown(viewer, "Waits") == {"median": [100], "90th percentile": [100]}
    assert shown(viewer, "Waits by partition") == [("batch", 100, 100, 900), ("gpu", 7, 7, 7)]
    assert shown(Viewer(database, "usage", 120, account=["biology"]), "Median wait") == 7
