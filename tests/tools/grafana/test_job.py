"""The job dashboard: what is typed into its text box, arrays, several nodes, and what is not known."""

import pytest

from exporter.collectors.accounting.jobs import job_points
from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.collectors.job_usage.measurements import USAGE
from exporter.core.points import encode
from tests.tools.grafana.replies import at
from tests.tools.grafana.slurmdbd import run
from tests.tools.grafana.viewer import PANELS, Viewer

END, DAY = 216.5, 1440
JOB_PANELS = {title: panel for (name, title), panel in PANELS.items() if name == "job"}
HOSTILE = [
    "",
    ".*",
    "2|3",
    "(",
    "\\",
    "2' OR 'a' = 'a",
    '2" OR "idle" >= 0 --',
    '2$/ OR "job" =~ /^3',
    '2\\/ OR "job" =~ /3',
    "2/); SHOW DATABASES --",
]


def with_data(viewer):
    return {title for title, panel in JOB_PANELS.items() if viewer.series(panel)}


def column(viewer, title, heading):
    headings, *rows = viewer.rows(JOB_PANELS[title])
    return [row[headings.index(heading)] for row in rows]


def store_runs(database, *runs):
    made = [run(label, "user1 physics batch", "completed", minutes) for label, minutes in runs]
    database.write(encode(job_points(made, user_names=True, counts_gpus=True)))


def gpu(minute, node, view="node", **fields):
    return JOB.point(at(minute), node, "0", view, job="7", job_start=at(0), **{"idle": 0} | fields)


@pytest.mark.parametrize("typed", HOSTILE)
def test_what_is_no_job_id_finds_nothing_and_is_no_error(site, typed):
    """The scenario has a released GPU, whose `job` is empty."""
    assert with_data(Viewer(site.database, "job", END, cluster=site.cluster, job=typed)) == set()


def test_an_empty_text_box_does_not_find_a_job_that_slurm_has_not_named_yet(database):
    points = [
        USAGE.point(at(1), "n1", str(slot), job=job, cpus=1, cpus_used=1, memory=1)
        for slot, job in enumerate([None, "7"])
    ]
    database.write(encode(points))
    assert with_data(Viewer(database, "job", 2)) == set()
    assert column(Viewer(database, "job", 2, job="7"), "Nodes", "Node") == ["n1"]


@pytest.mark.parametrize(
    ("typed", "listed"),
    [("7", ["7_10", "7_1"]), ("7_1", ["7_1"]), ("70", ["70", "70"]), ("8", ["8+1"]), ("8+1", ["8+1"]), ("1", [])],
)
def test_the_record_lists_each_run_task_or_component(database, typed, listed):
    labels = ["7_1", "7_10", "70", "70", "8+1", "881"]
    store_runs(database, *((label, (0, end)) for end, label in enumerate(labels, 1)))
    assert column(Viewer(database, "job", 10, job=typed), "Record", "Job") == listed


@pytest.mark.parametrize(("since", "until", "found"), [(0, 60, False), (61, 120, True), (DAY + 1, DAY + 9, False)])
def test_the_record_is_found_from_23_hours_before_the_end(database, since, until, found):
    store_runs(database, ("7", (0, DAY + 0.5)))
    assert column(Viewer(database, "job", until, since=since, job="7"), "Record", "Job") == ["7"] * found


def test_an_idle_rank_comes_first_and_a_gpu_in_two_views_counts_once(database):
    loads = {"n1": 0.9, "n2": 0.0, "n3": 0.6}
    for node, load in loads.items():
        views = ["node", "head"] if node == "n1" else ["node"]
        points = [gpu(1, node, view, utilization=100 * load, idle=int(not load)) for view in views]
        database.write(encode([*points, USAGE.point(at(1), node, "0", job="7", cpus=10, cpus_used=10 * load)]))
    viewer = Viewer(database, "job", 2, job="7")
    assert column(viewer, "Nodes", "Node") == column(viewer, "GPUs", "Node") == ["n2", "n3", "n1"]
    wanted = {"CPU efficiency": 0.5, "GPUs read": 3, "GPU utilization": 50, "GPU idle share": 1 / 3}
    assert {title: viewer.figure(JOB_PANELS[title]) for title in wanted} == pytest.approx(wanted)


def test_a_gpu_whose_use_is_not_known_is_neither_busy_nor_free_of_stalls(site, database):
    database.write(encode([gpu(1, "n1", memory_used=5)]))
    unread = Viewer(database, "job", 2, job="7")
    assert [unread.figure(JOB_PANELS[title]) for title in ("GPUs read", "GPU idle share")] == [1, None]
    assert (column(unread, "GPUs", "Peak memory"), column(unread, "GPUs", "Idle")) == ([5], [None])
    without_traffic = Viewer(site.database, "job", END, cluster=site.cluster, job="3")
    assert [without_traffic.figure(JOB_PANELS[title]) for title in ("GPU idle share", "Suspected stall")] == [0, None]


def test_a_wait_that_only_its_node_sees_is_listed(database):
    database.write(encode([gpu(40, "n1", utilization=100, waiting_since=at(3)), gpu(40, "n2", utilization=90)]))
    assert column(Viewer(database, "job", 41, job="7"), "GPUs", "Last wait") == [None, at(3) * 1000]
