"""Every query of the committed dashboards and alert rules, on a real InfluxDB that the exporter's code has filled."""

import re

import pytest

from exporter.agent.health import HealthRecorder
from exporter.core.contracts import Task
from exporter.core.points import encode
from tests.tools.grafana.conftest import CLUSTER
from tests.tools.grafana.expected import CHOSEN, FIGURES, GRAPHS, TABLES
from tests.tools.grafana.replies import MINUTES, SLURM_FAILS, at
from tests.tools.grafana.viewer import DASHBOARDS, PANELS, RULES, Viewer, ask

BEFORE, END, LONG_AFTER = 214.5, 216.5, 240


def panels(*kinds):
    keys = [key for key, panel in PANELS.items() if panel["type"] in kinds]
    return pytest.mark.parametrize("key", keys, ids=": ".join)


def view(site, dashboard, until, **chosen):
    return Viewer(site.database, dashboard, until, cluster=site.cluster, **chosen)


def test_every_panel_has_an_expectation_and_no_expectation_is_left_over():
    assert {*FIGURES, *TABLES, *GRAPHS} == {*PANELS}


@panels("stat")
def test_figure(site, key):
    shown = [view(site, key[0], until).figure(PANELS[key]) for until in (BEFORE, END)]
    assert shown == pytest.approx(FIGURES[key])


def _fits(cell, wanted):
    if isinstance(wanted, re.Pattern):
        return wanted.search(cell)
    return cell == (pytest.approx(wanted) if isinstance(wanted, float) else wanted)


@panels("table")
def test_table(site, key):
    rows = view(site, key[0], END).rows(PANELS[key])
    assert len(rows) == len(TABLES[key]), rows
    for row, wanted in zip(rows, TABLES[key], strict=True):
        assert all(_fits(*pair) for pair in zip(row, wanted, strict=True)), (row, wanted)


def _drawn(line, start, minutes):
    values = []
    for minute in set(MINUTES).intersection(range(start, start + minutes)):
        value = line.value(minute)
        values += value if isinstance(value, list) else [] if value is None else [value]
    return line.reduce(values) if values else None


@panels("timeseries")
def test_graph(site, key):
    """The outage is a gap; the last bucket is never full, and one bucket of each width holds the change."""
    viewer = view(site, key[0], END, **CHOSEN.get(key, CHOSEN.get(key[0], {})))
    for minutes in (1, 10, 60):
        lines = viewer.lines(PANELS[key], minutes)
        assert lines.keys() == GRAPHS[key].keys()
        for name, line in GRAPHS[key].items():
            wanted = {start: _drawn(line, start, minutes) for start in range(-minutes, 217, minutes)}
            assert lines[name] == pytest.approx(wanted), (name, minutes)


@panels("stat", "table")
def test_nothing_passes_as_current_once_the_exporters_have_stopped(site, key):
    viewer = view(site, key[0], LONG_AFTER)
    panel = PANELS[key]
    shown = viewer.figure(panel) if panel["type"] == "stat" else viewer.rows(panel)[1:]
    if "time range" in panel["description"] or key == ("health", "Hosts"):
        assert shown
    else:
        assert shown == (5 if key == ("health", "Exporters silent") else None if panel["type"] == "stat" else [])


def test_the_interval_says_how_long_a_value_counts(site):
    panel = PANELS["nodes", "All nodes"]
    cases = {("1m", 220.9): 10, ("1m", 221.1): None, ("5m", 232.9): 10, ("5m", 233.1): None, ("10s", 218.6): None}
    assert {(step, until): view(site, "nodes", until, step=step).figure(panel) for step, until in cases} == cases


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
    "nodes": {"node": ["c1", "c2", "c3", "c4", "c5", "c6", "c7", "g1", "g2", "g3"]},
    "gpus": {"node": ["g1", "g2", "g3", "g4", "g5"]},
    "room": {"room": ["annex", "hall (1/2)", "zbox"]},
    "health": {"host": ["g1", "g2", "g5", "head", "lab"]},
}


@pytest.mark.parametrize("dashboard", DASHBOARDS)
def test_variables(site, dashboard):
    clusters = {"tagged": ["cluster"] if site.clusters else [], "cluster": [*site.clusters, ""]}
    assert view(site, dashboard, END).options == clusters | OPTIONS[dashboard]


def test_a_dashboard_opens_on_the_first_named_cluster_or_else_on_the_points_without_a_tag(site):
    opened = Viewer(site.database, "nodes", END).figure(PANELS["nodes", "All nodes"])
    assert opened == (31 if site.clusters and site.cluster != CLUSTER else 10)


@pytest.mark.parametrize(
    ("dashboard", "chosen", "title", "value"),
    [
        ("queue", {"scope": "partition", "partition": "gpu"}, "Running jobs", 2),
        ("queue", {"scope": "partition", "partition": "debug"}, "Blocked jobs", 0),
        ("queue", {"scope": "partition", "partition": "debug"}, "Longest wait", None),
        ("queue", {"scope": "group"}, "Backlog", 0),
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
                assert ask(database, viewer.expand(panel["targets"][0]["query"])) == []


# By minute, the labels and values of the instances that are over the limit.
ALERTS = {
    # Before the change, two nodes are drained and two asleep.
    "Nodes failed": {BEFORE: [], END: [({}, 1)], LONG_AFTER: []},
    "Room hot": {99.5: [({"room": "annex"}, 35)], BEFORE: [], END: [({"room": "zbox"}, 33)]},
    # g4 cannot be reached, which says nothing of its GPUs.
    "GPU failed": {BEFORE: [], END: [({"node": "g3"}, 1)]},
    # At minute 50 there is an Xid that a program caused.
    "GPU hardware Xid": {60: [], LONG_AFTER: [({"node": "g3", "uuid": "GPU-g3-1", "code": "79"}, 1)], 280: []},
    # g1 is reported twice, and the job on g2 ends at the change.
    "GPU idle for hours": {
        200.5: [],
        BEFORE: [({"node": "g1", "idx": "1"}, 194 / 60), ({"node": "g2", "idx": "1"}, 194 / 60)],
        END: [({"node": "g1", "idx": "1"}, 196 / 60)],
    },
    # The outage is too short to count.
    "Exporter silent": {
        19.5: [],
        113.5: [],
        END: [({"host": "lab"}, 1)],
        LONG_AFTER: [({"host": "head"}, 1), ({"host": "lab"}, 1)],
    },
    "GPU exporter silent or failing": {113.5: [], END: [({"host": "g5"}, 1)]},
    "Collector failing": {
        BEFORE: [],
        END: [({"host": "head", "collector": "room", "room": "hall (1/2)"}, 1)],
        SLURM_FAILS + 0.5: [
            ({"host": "head", "collector": "room", "room": "hall (1/2)"}, 1),
            ({"host": "head", "collector": "slurm", "room": ""}, 1),
        ],
    },
    # After the outage the backlog drains.
    "Backlog growing": {24.5: [], BEFORE: [], END: [({"host": "head"}, 600)]},
}


def test_every_rule_has_a_firing_and_a_quiet_case():
    assert ALERTS.keys() == RULES.keys()
    assert all(any(cases.values()) and not all(cases.values()) for cases in ALERTS.values())


def _firing(database, cluster, title, minute):
    query, _reduce, threshold = (step["model"] for step in RULES[title]["data"])
    (limit,) = threshold["conditions"][0]["evaluator"]["params"]
    series = ask(database, query["query"].replace("now()", f"{at(minute) * 1000}ms"))
    labels = [one["tags"] for one in series]
    assert all(labels.count(one) == 1 for one in labels), "Grafana refuses instances with the same labels"
    firing = []
    for one in series:
        ((_, value),) = one["values"]
        if one["tags"].pop("cluster") == cluster and value > limit:
            firing.append((one["tags"], pytest.approx(value)))
    return sorted(firing, key=str)


@pytest.mark.parametrize("title", RULES)
def test_alert(site, title):
    assert {minute: _firing(site.database, site.cluster, title, minute) for minute in ALERTS[title]} == ALERTS[title]


def test_a_gpu_collector_that_fails_raises_only_the_milder_alert(database, context):
    book = HealthRecorder(Task("gpu", None, 60, 30), context)
    database.write(encode(book.finished(at(minute), 1, 0, "no driver" if minute else None) for minute in range(20)))
    assert _firing(database, "", "GPU exporter silent or failing", 10) == []
    assert _firing(database, "", "GPU exporter silent or failing", 19) == [({"host": context.host}, 1)]
    assert _firing(database, "", "Collector failing", 19) == _firing(database, "", "Exporter silent", 99) == []
