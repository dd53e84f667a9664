"""The dashboards on rollups must show what they show on the raw points alone."""

from itertools import product

import pytest

from exporter.agent.rollups.job_index import INDEX, JobIndex
from exporter.collectors.gpu_jobs.measurements import JOB
from exporter.core.points import encode
from tests.tools.grafana.conftest import CLUSTER
from tests.tools.grafana.expected import CHOSEN, GRAPHS, MIB
from tests.tools.grafana.long_term import announce, roll_up
from tests.tools.grafana.replies import at
from tests.tools.grafana.viewer import DASHBOARDS, PANELS, Viewer

NOW, DAY = 216.5, 1440
HOURS = at(-60), at(180)
OF_THE_RANGE = [key for key, panel in PANELS.items() if "time range" in panel["description"] or key in GRAPHS]
SINCE_0_1_0 = ("gpu_cluster", "gpu_cluster_energy", "gpu_jobs_cluster", "slurm_power")


@pytest.fixture(scope="module")
def databases(influxdb, scripted_points):
    """Each but the first knows of the rollups. Another cluster has none, and must not be given them."""
    made = {name: influxdb.new_database() for name in ("raw", "both", "edges", "expired", "place")}
    made["raw"].write(encode(scripted_points, CLUSTER))
    roll_up(made["raw"], made["place"], CLUSTER, *HOURS)
    made["place"].write(encode((point for point in scripted_points if point.measurement.long_term), CLUSTER))
    kept = {
        "both": lambda time: True,
        "edges": lambda time: not at(61) <= time < at(120),  # only a rollup can give that hour
        "expired": lambda time: time >= at(180),
    }
    for name, keeps in kept.items():
        points = [point for point in scripted_points if keeps(point.time) and not point.measurement.long_term]
        made[name].write(encode(points, CLUSTER))
        announce(made[name], made["place"], CLUSTER, at(216), HOURS, at(180 if name == "expired" else -60))
    made["both"].write(encode(scripted_points[:400], "other"))
    yield made
    for database in made.values():
        influxdb.query(f"DROP DATABASE {database.name}")


def shown(viewer, key, minutes=60):
    """As a flat dict, for `approx`."""
    panel = PANELS[key]
    if panel["type"] == "timeseries":
        lines = viewer.lines(panel, minutes)
        return {(name, step): value for name, line in lines.items() for step, value in line.items() if value}
    rows = viewer.rows(panel) if panel["type"] == "table" else [[viewer.figure(panel)]]
    return {(number, place): cell for number, row in enumerate(rows) for place, cell in enumerate(row)}


def view(database, dashboard, since, until):
    return Viewer(database, dashboard, until, since=since, now=NOW, cluster=CLUSTER, **CHOSEN.get(dashboard, {}))


@pytest.mark.parametrize(
    ("name", "since", "until", "minutes"),
    [
        ("both", 30.5, 600, 60),  # raw points, two hours of rollups, and raw points again
        ("edges", 60, 3 * DAY, DAY),  # long enough for every graph. One step has rollups and raw points
        ("edges", 30.5, 600, None),
        ("expired", 60, 179.9, 60),
        ("expired", 60, NOW, 120),
    ],
)
@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_rollups_give_what_raw_points_give(databases, dashboard, name, since, until, minutes):
    raw, other = (view(databases[one], dashboard, since, until) for one in ("raw", name))
    keys = [key for key in OF_THE_RANGE if key[0] == dashboard and (minutes or key not in GRAPHS)]
    for key in keys:
        if until > 2 * DAY and "whole_hours" in PANELS[key]["targets"][0]["query"]:
            wanted = shown(view(databases["raw"], dashboard, since, 179.9), key, minutes)
        else:
            wanted = shown(raw, key, minutes)
        rounded = (float, int) if key in GRAPHS else float  # as the means and peaks of a node's rollups are
        wanted = {at: pytest.approx(one, rel=0.002) if isinstance(one, rounded) else one for at, one in wanted.items()}
        assert shown(other, key, minutes) == wanted, key


def test_the_totals_outlast_the_raw_points(databases):
    """A GPU is idle from minute 20. In three hours, less the outage, there are 170 rounds."""
    viewer = view(databases["expired"], "gpus", 0, 180)
    assert viewer.figure(PANELS["gpus", "Idle share"]) == pytest.approx(2 * 160 / (4 * 171))
    assert view(databases["expired"], "usage", -0.5, NOW).figure(PANELS["usage", "CPU-hours"]) == 110


def test_a_short_run_is_found_after_its_raw_points_have_expired(databases):
    viewer = view(databases["expired"], "job", 100, 119.5)
    assert shown(viewer, ("job", "GPU memory")) == {("g1:0", 60): 8000 * MIB}


@pytest.mark.parametrize(
    ("name", "length", "steps"),
    [("both", 8 * 60, (15, 1)), ("both", 9 * 60, (60, 1)), ("both", 3 * DAY, (120, 60)), ("expired", 120, (60, 60))],
)
def test_a_graph_has_steps_of_an_hour_or_more_only_while_it_reads_rollups(databases, name, length, steps):
    viewer = view(databases[name], "gpus", NOW - length, NOW)
    assert tuple(viewer.step(PANELS["gpus", title]) for title in ("Mean utilization", "Utilization")) == steps


def test_a_short_range_names_no_other_database(databases):
    """InfluxDB 3.0 to 3.6 would refuse that."""
    viewer = view(databases["both"], "gpus", 0, NOW)
    queries = [viewer.expand(panel["targets"][0]["query"]) for key, panel in PANELS.items() if key[0] == "gpus"]
    assert databases["place"].name not in "".join(queries)


def test_the_rollups_of_one_cluster_are_not_taken_for_those_of_another(databases):
    viewer = Viewer(databases["both"], "gpus", NOW, since=-DAY, cluster="other")
    assert viewer.options["early_until"] == []
    assert viewer.figure(PANELS["gpus", "Idle share"]) == 0


@pytest.mark.parametrize(
    ("hours", "now", "idle"), [((120, 180), 216, 2 * 159), ((-60, 60), 600, 194 + 196)], ids=["not back yet", "behind"]
)
def test_hours_that_are_not_rolled_up_are_read_as_raw_points(databases, database, scripted_points, hours, now, idle):
    database.write(encode((one for one in scripted_points if one.measurement.name == "gpu_jobs_all"), CLUSTER))
    announce(database, databases["place"], CLUSTER, at(now), map(at, hours), at(-60))
    viewer = Viewer(database, "gpus", now + 1, since=-3 * DAY)
    assert viewer.options["early_until"] == [str(at(hours[1]) * 1000)]
    assert viewer.figure(PANELS["gpus", "Idle GPU-hours"]) == pytest.approx(idle / 60)


def test_the_cluster_wide_graphs_are_made_from_what_0_1_0_stored(influxdb, database, scripted_points):
    """From minute 120 there are eight cards: two use 300 W and are 80% and 60% busy, and the others use 50 W."""
    old = (one for one in scripted_points if one.time >= at(120) and one.measurement.name not in SINCE_0_1_0)
    database.write(encode(old))
    place = influxdb.new_database()
    roll_up(database, place, None, at(120), at(180))
    announce(database, place, None, at(216), (at(120), at(180)), at(120))
    gpus, nodes = (Viewer(database, name, NOW, since=-3 * DAY) for name in ("gpus", "nodes"))
    assert shown(gpus, ("gpus", "Mean utilization")) == {("all cards", 120): pytest.approx((80 + 60) / 8)}
    assert shown(gpus, ("gpus", "Power of all cards")) == {("0.1.0 view", 120): 2 * 300 + 6 * 50}
    assert shown(gpus, ("gpus", "Highest temperature")) == {("hottest card", 120): 70}
    assert shown(gpus, ("gpus", "What allocated GPUs do"))["busy (node view)", 120] == 2 / 4
    assert shown(nodes, ("nodes", "Power of all nodes")) == {("nodes", 120): 260 + 120 + 140 + 5 * 100}


@pytest.mark.parametrize("rolled_up_from", [-60, 60], ids=["all hours", "not back yet"])
def test_a_job_is_found_on_each_of_its_nodes_among_many(influxdb, database, rolled_up_from):
    """Its three runs lie before the range's first whole hour, in whole hours, and after the rollups."""
    runs = {"n00": range(20, 40), "n17": range(70, 170), "n39": range(70, 170), "n25": range(190, 200)}
    points = []
    for number, minute in product(range(40), range(0, 210, 5)):
        node = f"n{number:02}"
        job = "7" if minute in runs.get(node, ()) else node
        points.append(JOB.point(at(minute), node, "0", "node", job=job, memory_used=minute, utilization=50))
    database.write(encode(points))
    place = influxdb.new_database()
    roll_up(database, place, None, at(rolled_up_from), at(180))
    announce(database, place, None, at(216), (at(rolled_up_from), at(180)), at(-60))
    viewer = Viewer(database, "job", 600, since=30, now=NOW, job="7")
    headings, *rows = viewer.rows(PANELS["job", "GPUs"])
    peaks = {row[0]: row[headings.index("Peak memory")] for row in rows}
    assert peaks == {"n00": 35, "n17": 165, "n39": 165, "n25": 195}


def test_the_index_of_an_hour_with_many_jobs_loses_none(database):
    index, jobs = JobIndex(), {f"{1_000_000 + number}_{number}" for number in range(2000)}
    for job in jobs:
        index.add(JOB.point(at(59), "g1", "0", "node", job=job))
    database.write(encode(index.points()))
    lists = [row["jobs"] for row in database.query(f"SELECT jobs FROM {INDEX.name}")]
    assert {job for job in jobs if any(f" {job} " in one for one in lists)} == jobs
