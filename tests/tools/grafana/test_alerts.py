"""Every alert rule, on a real InfluxDB. Grafana's reduce, math and threshold steps are done here."""

import pytest

from exporter.agent.health import HealthRecorder
from exporter.core.contracts import Task
from exporter.core.points import encode
from tests.tools.grafana.backend import ask
from tests.tools.grafana.replies import SLURM_FAILS, at
from tests.tools.grafana.viewer import RULES

BEFORE, END, LONG_AFTER = 214.5, 216.5, 240


def _idle(user, reporter, minutes):
    return {"slot": "1", "reporter": reporter, "user": user}, minutes / 60


# By minute, the labels and values of the instances that are over the limit.
ALERTS = {
    # Before the change, two nodes are drained and two asleep.
    "Nodes failed": {BEFORE: [], END: [({"node": "c4"}, 1)], LONG_AFTER: []},
    "Nodes failed (count only)": {BEFORE: [], END: [({}, 1)], LONG_AFTER: []},
    # The annex stays hot although its exporter stops at minute 100.
    "Room hot": {-1: [], BEFORE: [({"room": "annex"}, 35)], END: [({"room": "annex"}, 35), ({"room": "zbox"}, 33)]},
    # g4 cannot be reached, which says nothing of its GPUs.
    "GPU failed": {BEFORE: [], END: [({"node": "g3"}, 1)]},
    # At minute 50 there is an Xid that a program caused.
    "GPU hardware Xid": {60: [], LONG_AFTER: [({"node": "g3", "uuid": "GPU-g3-1", "code": "79"}, 1)], 280: []},
    # g1 is reported twice, and the job on g2 ends at the change.
    "GPU idle for hours": {
        200.5: [],
        BEFORE: [_idle("user1", "g1", 194), _idle("user1", "head", 194), _idle("user3", "g2", 194)],
        END: [_idle("user1", "g1", 196), _idle("user1", "head", 196)],
    },
    # The outage is too short to count.
    "Exporter silent": {
        19.5: [],
        113.5: [],
        END: [({"host": "lab"}, 1)],
        LONG_AFTER: [({"host": "head"}, 1), ({"host": "lab"}, 1)],
    },
    # Slurm does not have g4 and g5.
    "GPU node silent": {END: [], LONG_AFTER: [({"node": node}, 1) for node in ("g1", "g2", "g3")]},
    "GPU exporter silent": {113.5: [], END: [({"host": "g5"}, 1)]},
    "Collector failing": {
        BEFORE: [],
        END: [({"host": "head", "collector": "room", "room": "hall (1/2)"}, 1)],
        SLURM_FAILS + 0.5: [
            ({"host": "head", "collector": "accounting", "room": ""}, 1),
            ({"host": "head", "collector": "room", "room": "hall (1/2)"}, 1),
            ({"host": "head", "collector": "slurm", "room": ""}, 1),
        ],
    },
    # After the outage the backlog drains.
    "Spool growing": {24.5: [], BEFORE: [], END: [({"host": "head"}, 600)]},
}


def test_every_rule_has_a_firing_and_a_quiet_case():
    assert {*ALERTS, "GPU collector failing"} == RULES.keys()  # that one has a test of its own
    assert all(any(cases.values()) and not all(cases.values()) for cases in ALERTS.values())


def _numbers(database, cluster, title, minute):
    """Each step's number for each set of labels."""
    found = {}
    for step in (step["model"] for step in RULES[title]["data"]):
        if "query" in step:
            series = ask(database, step["query"], at(minute))
            series = [
                (tuple(sorted(one["tags"].items())), one["values"])
                for one in series
                if one["tags"].pop("cluster") == cluster
            ]
            numbers = {labels: value for labels, ((_, value),) in series}
            assert len(numbers) == len(series), "Grafana refuses instances with the same labels"
        elif step["type"] == "math":  # it keeps the labels that both sides have
            left, right = (found[name] for name in step["expression"].replace("$", "").split(" * "))
            numbers = {labels: left[labels] * right[labels] for labels in left.keys() & right.keys()}
        elif step["type"] == "threshold":
            (limit,) = step["conditions"][0]["evaluator"]["params"]
            numbers = {labels: value for labels, value in found[step["expression"]].items() if value > limit}
        else:
            numbers = found[step["expression"]]
        found[step["refId"]] = numbers
    return found


def _firing(database, cluster, title, minute):
    firing = _numbers(database, cluster, title, minute)[RULES[title]["condition"]]
    in_order = sorted(firing, key=lambda labels: (dict(labels).get("user", ""), labels))
    return [(dict(labels), pytest.approx(firing[labels])) for labels in in_order]


@pytest.mark.parametrize("title", ALERTS)
def test_alert(site, title):
    assert {minute: _firing(site.database, site.cluster, title, minute) for minute in ALERTS[title]} == ALERTS[title]


def test_a_second_node_that_fails_is_a_second_alert(database):
    database.write(
        f"slurm_node,node=n{node} failed={int(minute >= 5 * node)}i {at(minute) * 10**9}"
        for node in (1, 2)
        for minute in range(12)
    )
    assert _firing(database, "", "Nodes failed", 7) == [({"node": "n1"}, 1)]
    assert _firing(database, "", "Nodes failed", 11) == [({"node": "n1"}, 1), ({"node": "n2"}, 1)]


def test_the_idle_alert_has_each_job_under_the_labels_of_its_instance(site):
    numbers = _numbers(site.database, site.cluster, "GPU idle for hours", BEFORE)
    assert {(dict(labels)["user"], numbers["E"][labels]) for labels in numbers["C"]} == {("user1", 2), ("user3", 4)}


@pytest.mark.parametrize("minute", [30, 60])
def test_a_gpu_node_that_slurm_has_powered_down_is_not_silent_even_once_slurm_is(power_saving, minute):
    silent = [labels["node"] for labels, _ in _firing(power_saving, "", "GPU node silent", minute)]
    assert silent == ["awake"] * (minute == 60) + ["stopped", "woken"]


def test_a_gpu_collector_that_fails_raises_only_the_milder_alert(database, context):
    book = HealthRecorder(Task("gpu", None, 60, 30), context)
    database.write(encode(book.finished(at(minute), 1, 0, "no driver" if minute else None) for minute in range(20)))
    assert _firing(database, "", "GPU collector failing", 0.5) == []
    assert _firing(database, "", "GPU collector failing", 19) == [({"host": context.host}, 1)]
    assert _firing(database, "", "Collector failing", 19) == _firing(database, "", "Exporter silent", 99) == []


@pytest.mark.parametrize("collector", ["accounting", "fairshare", "job_usage", "rollup"])
def test_a_collector_of_job_data_raises_an_alert_if_it_fails_but_not_if_its_host_is_off(database, context, collector):
    book = HealthRecorder(Task(collector, None, 300, 30), context)
    database.write(encode(book.finished(at(minute), 1, 0, "refused" if minute else None) for minute in (0, 5, 10)))
    labels = {"host": context.host, "collector": collector, "room": ""}
    assert _firing(database, "", "Collector failing", 4) == []
    assert _firing(database, "", "Collector failing", 14) == [(labels, 1)]
    assert _firing(database, "", "Collector failing", 99) == _firing(database, "", "Exporter silent", 99) == []
