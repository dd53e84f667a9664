"""A job that hangs and then recovers, as the head node and its own node both report it."""

import pytest

from exporter.core.latest import Latest
from exporter.core.points import encode
from exporter.sources.devices.records import Activity
from tests.tools.grafana import scenario
from tests.tools.grafana.viewer import PANELS, Viewer

HANGS, RECOVERS = 5, 46
DURING, AFTER = 45.5, 47.5
LENGTH = (RECOVERS - 1 - HANGS) * 60


@pytest.fixture
def hung(database, tmp_path, monkeypatch):
    """The first GPU of job 2 spins, while its second runs nothing."""
    usual = scenario.reading

    def reading(node, minute):
        found = usual(node, minute)
        if HANGS <= minute < RECOVERS:
            card = found.cards[0]
            card.utilization, card.memory_utilization, card.power_draw, card.clock_reasons = 99, 1, 50, 0
            card.activity = Activity(99, 15, 0)
        return found

    monkeypatch.setattr(scenario, "reading", reading)
    snapshots = Latest()
    hosts = [scenario.Host(name, tmp_path, snapshots, nodes=("g1",)) for name in ("head", "g1")]
    database.write(encode(point for minute in range(RECOVERS + 2) for host in hosts for point in host.round(minute)))
    return database


def shown(database, dashboard, title, until):
    viewer, panel = Viewer(database, dashboard, until, job="2"), PANELS[dashboard, title]
    return viewer.figure(panel) if panel["type"] == "stat" else viewer.rows(panel)[1:]


def test_the_gpu_dashboards_show_a_stall_while_it_lasts(hung):
    assert [shown(hung, "gpus", "Suspected stalls", until) for until in (DURING, AFTER)] == [1, 0]
    assert [shown(hung, "gpus", "Jobs that may be hung", until) for until in (DURING, AFTER)] == [
        [("2", "user1", "physics", "g1", "0", LENGTH, 99, 1, 50, 700)],
        [],
    ]
    assert shown(hung, "gpu-node", "Jobs", DURING) == [
        ("0", "busy", "2", "user1", LENGTH),
        ("1", "idle", "2", "user1", 0),
    ]


def test_a_stall_is_shown_also_after_it_for_its_time_range(hung):
    assert shown(hung, "gpus", "GPU-hours in suspected stalls", AFTER) == pytest.approx(LENGTH / 3600)
    assert shown(hung, "job", "Suspected stall", AFTER) == LENGTH
    assert [(row[1], row[-2]) for row in shown(hung, "job", "GPUs", AFTER)] == [("1", 0), ("0", LENGTH)]


def test_a_card_without_the_evidence_is_not_shown_as_free_of_stalls(site):
    rows = Viewer(site.database, "gpu-node", DURING, cluster=site.cluster, node="g2").rows(PANELS["gpu-node", "Jobs"])
    assert [row[-1] for row in rows] == ["Suspected stall", None, None]
