"""Names, units and labels, and which points of which round are on the page."""

import time
from collections import Counter
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from exporter.agent.runner import run_once, runners
from exporter.collectors.gpu.cards import CARD, MIG, TEMPERATURE, UTILIZATION
from exporter.collectors.gpu.health import NODE, XID
from exporter.collectors.gpu_jobs.measurements import JOB, USER
from exporter.collectors.slurm import capacity, nodes
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.points import Point
from exporter.outputs.prometheus.names import families
from exporter.outputs.prometheus.output import PrometheusOutput
from exporter.outputs.prometheus.render import render
from exporter.outputs.prometheus.settings import PrometheusSettings
from tests.support.program import eventually
from tests.support.servers.prometheus import promtool
from tests.support.standins.collectors import Scripted
from tools.metrics_reference import declared

T0 = 1_700_000_000


def samples(text):
    """By name and label values, in the order of the labels' names."""
    found = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert all(one.timestamp is None for one in found)
    named = {
        (one.name.removeprefix("cluster_"), *dict(sorted(one.labels.items())).values()): one.value for one in found
    }
    assert len(named) == len(found)
    return named


def rendered(point):
    return samples(render(point.measurement, [point], None).decode())


@pytest.mark.server
def test_promtool_has_nothing_to_say_of_any_declared_field():
    def full(measurement):
        fields = {name: "a" if field.type is str else 1 for name, field in measurement.fields.items()}
        return Point(measurement, T0, ("t",) * len(measurement.tags), fields)

    text = b"".join(render(one, [full(one)], "zbox") for one in declared().values()).decode()
    assert len(samples(text)) > 350
    assert promtool("check", "metrics", input=text) == (0, "")
    assert promtool("check", "metrics", input=text.replace("_joules_total", "_joules"))[0] != 0
    assert not {"job", "instance"} & {
        key for one in text_string_to_metric_families(text) for key in one.samples[0].labels
    }


def test_each_metric_has_a_name_of_its_own_and_each_declaration_names_fields():
    names = Counter(family.name.removesuffix("_total") for one in declared().values() for family in families(one))
    assert max(names.values()) == 1
    for one in (one for one in declared().values() if one.metrics):
        assert {*one.metrics.without, *one.metrics.labels, *one.metrics.states} <= one.fields.keys()


@pytest.mark.parametrize(
    ("point", "wanted"),
    [
        (TEMPERATURE.point(T0, "n", "u", value=61.5), {("gpu_temperature_celsius", "n", "u"): 61.5}),
        (UTILIZATION.point(T0, "n", "u", value=57), {("gpu_utilization_ratio", "n", "u"): 0.57}),
        (UTILIZATION.point(T0, "n", "u", value=float("nan")), {}),
        (
            CARD.point(T0, "n", "u", None, None, sm_clock=1410, energy=5.5, energy_used=1, fan=None, mig=False),
            {
                ("gpu_card_sm_clock_hertz", "n", "u"): 1_410_000_000,
                ("gpu_card_energy_joules_total", "n", "u"): 5.5,
                ("gpu_card_mig", "n", "u"): 0,
            },
        ),
        (MIG.point(T0, "n", "u", "3", profile="1g.10gb"), {("gpu_mig_info", "3", "n", "1g.10gb", "u"): 1}),
        (
            nodes.NODE.point(
                T0, "n", state="drained", reason="bad fan", reason_user="root", reason_time=9, cpus_total=8
            ),
            {
                ("slurm_node_state", "n", "drained"): 1,
                ("slurm_node_reason_timestamp_seconds", "n"): 9,
                ("slurm_node_cpus", "n"): 8,
            },
        ),
        (
            capacity.NODES.point(T0, "cluster", "all", idle=2, down=0, total=2),
            {
                ("slurm_nodes", "all", "cluster", "idle"): 2,
                ("slurm_nodes", "all", "cluster", "down"): 0,
                ("slurm_nodes_all", "all", "cluster"): 2,
            },
        ),
        (
            JOB.point(T0, "n", "0", "node", job="7", user="user1", reason="why"),
            {("gpu_job_info", "0", "n", "user1", "node"): 1},
        ),
        (XID.point(T0, "n", "u", "79", events=1), {}),
        (
            TEMPERATURE.point(T0, 'a"} 1\nb\\\udc80', "", value=1),
            {("gpu_temperature_celsius", 'a"} 1␊b\\\ufffd', "(none)"): 1},
        ),
    ],
)
def test_what_a_point_becomes(point, wanted):
    assert rendered(point) == wanted


class Exporter:
    """Real runners, whose rounds give what a test hands to `round`."""

    def __init__(self, folder, *tasks, once=True):
        self.file, self._next = folder / "a.prom", {}
        context = replace(Context.open(folder / "state", once=once), host="h")
        self.output = PrometheusOutput(PrometheusSettings(textfile=self.file), context)
        made = [replace(task, collector=Scripted(lambda _, label=task.label: self._give(label))) for task in tasks]
        self.runners = {one.task.label: one for one in runners(made, context, [self.output])}
        for runner in self.runners.values():
            runner.on_end = self.output.round_ended

    def _give(self, label):
        for item in self._next[label]:
            if isinstance(item, Exception):
                raise item
            if callable(item):
                item()
            else:
                yield item

    def round(self, label, *items):
        self._next[label], runner = items, self.runners[label]
        run_once([runner], (runner.stamp or T0) + 60)

    def page(self, flush=True):
        """Of the collectors' health, only `ok`."""
        assert not flush or self.output.flush()
        found = samples(self.file.read_text() if self.file.exists() else "").items()
        return {key: value for key, value in found if not key[0].startswith("exporter") or key[0].endswith("_ok")}


def task(name="gpu", **options):
    return Task(name, None, **{"interval": 60, "timeout": 60} | options)


def warm(node="n", value=60):
    return TEMPERATURE.point(T0, node, "u", value=value)


OK = "exporter_collector_ok", "gpu", "h"
WARM = "gpu_temperature_celsius", "n", "u"


def test_a_round_replaces_the_one_before_once_it_has_ended(tmp_path):
    exporter, meanwhile = Exporter(tmp_path, task()), []
    exporter.round("gpu", warm(), warm("gone"), warm(value=61))
    assert exporter.page() == {WARM: 61, ("gpu_temperature_celsius", "gone", "u"): 60, OK: 1}
    exporter.round("gpu", *[warm(value=70)] * 5001, lambda: meanwhile.append(exporter.page()[WARM]))
    assert (meanwhile, exporter.page()) == ([61], {WARM: 70, OK: 1})
    exporter.round("gpu")
    assert exporter.page() == {OK: 1}


def test_a_task_that_may_pass_a_round_keeps_its_values(tmp_path):
    exporter = Exporter(tmp_path, task(may_pass=True))
    exporter.round("gpu")
    exporter.round("gpu", warm(value=1))
    exporter.round("gpu", warm())
    exporter.round("gpu")
    assert exporter.page() == {WARM: 60, OK: 1}


def test_a_failed_round_leaves_only_what_explains_it(tmp_path):
    exporter = Exporter(tmp_path, task(), task("room", room="a"))
    exporter.round("room a", warm("other"))
    exporter.round("gpu", warm())
    exporter.page()
    exporter.round("gpu", warm(), NODE.point(T0, "n", ok=0), Failure("no driver"))
    room = {("gpu_temperature_celsius", "other", "u"): 60, ("exporter_collector_ok", "room", "h", "a"): 1}
    assert exporter.page() == {("gpu_node_ok", "n"): 0, OK: 0} | room
    exporter.output.expect(["room a"])
    assert exporter.page() == room


def test_values_go_by_themselves_when_no_round_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("exporter.agent.runner.Runner._longest_silence", 0.5)
    exporter = Exporter(tmp_path, task(), once=False)
    exporter.output.start()
    try:
        began = time.monotonic()
        exporter.round("gpu", warm(), NODE.point(T0, "n", ok=1))
        eventually(lambda: exporter.page(flush=False) == {OK: 0})
        assert time.monotonic() - began >= 0.5
    finally:
        exporter.output.close(Deadline(30))


def test_a_single_round_waits_for_its_slowest_collector(tmp_path, monkeypatch):
    monkeypatch.setattr("exporter.agent.runner.Runner._longest_silence", 0)
    exporter = Exporter(tmp_path, task())
    exporter.round("gpu", warm())
    assert exporter.page() == {WARM: 60, OK: 1}


def test_the_daemon_leaves_no_textfile_behind(tmp_path):
    exporter, other = Exporter(tmp_path, task(), once=False), tmp_path / "b.prom"
    exporter.output.start()
    exporter.round("gpu", warm())
    eventually(exporter.file.exists)
    exporter.output.reconfigure(PrometheusSettings(textfile=other))
    exporter.round("gpu", warm())
    eventually(other.exists)
    exporter.output.close(Deadline(30))
    assert not list(tmp_path.glob("*.prom"))


def test_the_parts_of_each_round_add_up_to_a_counter_across_runs(tmp_path):
    def total(*items):
        exporter = Exporter(tmp_path, task())
        exporter.round("gpu", *items)
        return exporter.page().get(("gpu_jobs_user_idle_seconds_total", "h", "user1", "node"))

    def idle(seconds, user="user1", days=0):
        return USER.point(T0 + days * 86400, user, "h", "node", idle=1, idle_seconds=seconds)

    assert [total(idle(600)), total(idle(60), idle(5, "user2")), total(idle(None))] == [600, 660, 660]
    assert [total(idle(60), Failure("late")), total(idle(1, "user2", 6)), total(idle(60))] == [None, None, 780]
    assert [total(idle(1, "user2", 8)), total(idle(60, days=8))] == [None, 60]
