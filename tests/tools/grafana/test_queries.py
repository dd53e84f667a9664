"""Every query of the committed dashboards, on a real InfluxDB that the exporter's code has filled."""

import re

import pytest

from exporter.core.points import encode
from tests.tools.grafana.backend import ask
from tests.tools.grafana.conftest import CLUSTER
from tests.tools.grafana.expected import CHOSEN, FIGURES, GRAPHS, TABLES
from tests.tools.grafana.replies import MINUTES, SLURM_FAILS, at
from tests.tools.grafana.viewer import DASHBOARDS, PANELS, Viewer

BEFORE, END, LONG_AFTER = 214.5, 216.5, 240


def panels(*kinds):
    keys = [key for key, panel in PANELS.items() if panel["type"] in kinds]
    return pytest.mark.parametrize("key", keys, ids=": ".join)


def view(site, dashboard, until, **chosen):
    return Viewer(site.database, dashboard, until, cluster=site.cluster, **chosen)


def view_of(site, key, until, **more):
    return view(site, key[0], until, **CHOSEN.get(key, CHOSEN.get(key[0], {})), **more)


def shown_by(viewer, panel):
    return viewer.figure(panel) if panel["type"] == "stat" else viewer.rows(panel)[1:]


def test_every_panel_has_an_expectation_and_no_expectation_is_left_over():
    assert {*FIGURES, *TABLES, *GRAPHS} == {*PANELS}


@panels("stat")
def test_figure(site, key):
    shown = [view_of(site, key, until).figure(PANELS[key]) for until in (BEFORE, END)]
    assert shown == pytest.approx(FIGURES[key])


def _fits(cell, wanted):
    if isinstance(wanted, re.Pattern):
        return wanted.search(cell)
    return cell == (pytest.approx(wanted) if isinstance(wanted, float) else wanted)


@panels("table")
def test_table(site, key):
    rows = view_of(site, key, END).rows(PANELS[key])
    assert len(rows) == len(TABLES[key]), rows
    for row, wanted in zip(rows, TABLES[key], strict=True):
        assert all(_fits(*pair) for pair in zip(row, wanted, strict=True)), (row, wanted)


def _drawn(line, start, minutes):
    values = []
    for minute in sorted(set(MINUTES).intersection(range(start, start + minutes))):
        value = line.value(minute)
        values += value if isinstance(value, list) else [] if value is None else [value]
    return line.reduce(values) if values else line.empty


@panels("timeseries")
def test_graph(site, key):
    """The outage is a gap; the last bucket is never full, and one bucket of each width holds the change."""
    viewer = view_of(site, key, END)
    for minutes in (1, 10, 60):
        lines = viewer.lines(PANELS[key], minutes)
        assert lines.keys() == GRAPHS[key].keys()
        for name, line in GRAPHS[key].items():
            wanted = {start: _drawn(line, start, minutes) for start in range(-minutes, 217, minutes)}
            assert lines[name] == pytest.approx(wanted), (name, minutes)


# What is left 24 minutes after the last round.
LEFT = {
    "Silent hosts": 7,  # head, lab, and five GPU nodes
    "Hottest room": 35,
    "Rooms silent": 3,
}


@panels("stat", "table")
def test_nothing_passes_as_current_once_the_exporters_have_stopped(site, key):
    panel = PANELS[key]
    shown = shown_by(view_of(site, key, LONG_AFTER), panel)
    if key[1] in LEFT:
        assert shown == LEFT[key[1]]
    elif "time range" in panel["description"] or key[1] in ("Hosts", "Silent now", "Rooms"):
        assert shown not in (None, [])
    else:
        assert shown == (None if panel["type"] == "stat" else [])


@panels("stat", "table")
def test_a_range_that_ends_in_the_future_shows_the_present(site, key):
    """Three minutes ahead, both parts of the window hold points."""
    present = shown_by(view_of(site, key, END), PANELS[key])
    for ahead in (3, 180):
        assert shown_by(view_of(site, key, END + ahead, now=END), PANELS[key]) == present


def test_a_range_that_ends_in_the_past_shows_that_time(site):
    assert view(site, "nodes", BEFORE, now=END).figure(PANELS["nodes", "Nodes failed"]) == 0


def test_the_interval_says_how_long_a_value_counts(site):
    panel = PANELS["nodes", "All nodes"]
    cases = {("1m", 222.9): 10, ("1m", 223.1): None, ("5m", 234.9): 10, ("5m", 235.1): None, ("10s", 220.6): None}
    assert {(step, until): view(site, "nodes", until, step=step).figure(panel) for step, until in cases} == cases


def test_a_cool_room_that_falls_silent_is_not_shown_as_current(site):
    viewer = view(site, "room", LONG_AFTER, room=["hall (1/2)"])
    assert [viewer.figure(PANELS["room", title]) for title in ("Hottest room", "Rooms silent")] == [None, 1]


def test_a_gpu_node_that_slurm_has_powered_down_is_not_silent(power_saving):
    viewer = Viewer(power_saving, "health", 30)
    assert viewer.figure(PANELS["health", "Silent hosts"]) == 2
    assert viewer.rows(PANELS["health", "Silent now"])[1:] == [(name, at(9) * 1000) for name in ("stopped", "woken")]


class _OnInfluxDB3(Viewer):
    """Its SHOW TAG VALUES looks back one day unless it is given a time, and Core reads 72 hours at most.

    InfluxDB 1 looks only at whole shards, so the names are selected from the points here.
    """

    def names(self, query):
        if query.startswith("SELECT"):
            return super().names(query)
        source, key, where = re.fullmatch(r'SHOW TAG \w+ FROM (\S+)(?: WITH KEY = "(\w+)")?(.*)', query).groups()
        if "time" not in where:
            where += " AND " if where else " WHERE "
            where += "time > now() - 1d" if key else "time > 0"
        if span := re.search(r"time > (\d+)ms - (\d+)h AND time <= (\d+)ms", where):
            assert (int(span[3]) - int(span[1])) / 3_600_000 + int(span[2]) < 72, "too many files"
        found = ask(self._database, f"SELECT * FROM {source}{where} GROUP BY * LIMIT 1", self._now)
        tags = {pair for series in found for pair in series["tags"].items() if pair[1]}
        return sorted({value if key else name for name, value in tags if key in (name, None)})


@pytest.mark.parametrize("hours", [26, 47])
def test_on_influxdb_3_an_outage_of_days_still_shows_who_is_silent(site, hours):
    now = SLURM_FAILS - 184 + 60 * hours
    viewer = _OnInfluxDB3(site.database, "health", now, since=now - 360, cluster=site.cluster)
    assert viewer.options["cluster"] == [*site.clusters, ""]
    assert "head" in [row[0] for row in viewer.rows(PANELS["health", "Silent now"])]


def test_on_influxdb_3_core_the_lists_work_for_a_range_of_two_days(site):
    viewer = _OnInfluxDB3(site.database, "queue", END, since=END - 48 * 60, cluster=site.cluster)
    assert viewer.figure(PANELS["queue", "Running jobs"]) == 4


def test_on_influxdb_3_the_past_can_be_seen_after_any_outage(database, scripted_points):
    database.write(encode(scripted_points, "zbox"))
    viewer = _OnInfluxDB3(database, "nodes", END, now=10 * 1440)
    assert viewer.figure(PANELS["nodes", "All nodes"]) == 10
    assert len(viewer.options["node"]) == 10


def test_a_slurm_that_fails_is_told_from_a_silent_one(site):
    viewer = view(site, "overview", SLURM_FAILS + 0.5)
    assert viewer.figure(PANELS["overview", "Slurm"]) == 0
    assert viewer.figure(PANELS["overview", "Nodes failed"]) is None


def test_a_total_covers_the_time_range_alone(site):
    viewer = view(site, "gpus", 160.5, since=100.5)
    assert viewer.figure(PANELS["gpus", "Idle GPU-hours"]) == pytest.approx(2)
    assert viewer.figure(PANELS["gpus", "Idle share"]) == pytest.approx(0.5)


def test_quiet_time_from_before_the_range_never_makes_more_idle_than_held(site):
    viewer = view(site, "gpus", 31.5, since=29.5)  # two GPUs become idle at minute 30, with ten minutes each
    assert viewer.figure(PANELS["gpus", "Idle share"]) == pytest.approx(1)


OPTIONS = {
    "overview": {},
    "queue": {"scope": ["cluster", "group", "partition"], "partition": ["all"], "user": ["user1", "user2", "user3"]},
    "usage": {"account": ["biology", "climate", "physics"], "partition": ["batch", "gpu"]},
    "job": {},
    "nodes": {"node": ["c1", "c2", "c3", "c4", "c5", "c6", "c7", "g1", "g2", "g3"]},
    "node": {"node": ["c1", "c2", "c3", "c4", "c5", "c6", "c7", "g1", "g2", "g3"]},
    "gpus": {"node": ["g1", "g2", "g3", "g4", "g5"]},
    "gpu-node": {"node": ["g1", "g2", "g3", "g4", "g5"]},
    "room": {"room": ["annex", "hall (1/2)", "zbox"]},
    "health": {"host": ["g1", "g2", "g5", "head", "lab"]},
}


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_variables(site, dashboard):
    clusters = {"tagged": ["cluster"] if site.clusters else [], "cluster": [*site.clusters, ""]}
    options = view(site, dashboard, END).options
    assert bool(options.pop("reached", None)) == (dashboard != "job")
    # Without long-term data, the variables about it are empty.
    assert options == {name: [] for name in options} | clusters | OPTIONS[dashboard]


def test_a_dashboard_opens_on_the_first_named_cluster_or_else_on_the_points_without_a_tag(site):
    opened = Viewer(site.database, "nodes", END).figure(PANELS["nodes", "All nodes"])
    assert opened == (31 if site.clusters and site.cluster != CLUSTER else 10)


@pytest.mark.parametrize(
    ("dashboard", "chosen", "title", "value"),
    [
        ("queue", {"scope": "partition", "partition": "gpu"}, "Running jobs", 2),
        ("queue", {"scope": "partition", "partition": "debug"}, "Blocked jobs", 0),
        ("queue", {"scope": "partition", "partition": "debug"}, "Longest wait", None),
        ("queue", {"scope": "group"}, "Job backlog", 0),
        ("room", {"room": ["hall (1/2)"]}, "Hottest room", 24),
        ("room", {"room": ["hall (1/2)", "zbox"]}, "Hottest room", 33),
        ("room", {"room": ["zbox"]}, "Sensors failing", 0),
    ],
)
def test_a_choice_narrows_the_figures(site, dashboard, chosen, title, value):
    assert view(site, dashboard, END, **chosen).figure(PANELS[dashboard, title]) == value


def test_a_database_without_points_gives_no_data_and_no_error(database):
    for dashboard in DASHBOARDS:
        viewer = Viewer(database, dashboard, END)
        for (name, _), panel in PANELS.items():
            if name == dashboard:
                assert viewer.series(panel) == []
