import time
from contextlib import closing

import pytest

from exporter.collectors.gpu.cards import card_points
from exporter.collectors.gpu.health import health_points, node_problems
from exporter.collectors.gpu.slurm_nodes import SlurmNodes
from exporter.core.latest import Latest
from exporter.core.points import encode
from exporter.sources.devices.records import DeviceReading, Expected, NodeReading
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.devices.values import classify, to_card
from exporter.sources.slurm.snapshot import Gpus, Node, Snapshot
from tests.support.program import one, parse
from tests.support.standins.collectors import build, one_round
from tests.support.standins.nvml import LOST


@pytest.mark.parametrize(
    ("mask", "flags"),
    [
        (0x1, (0, 0, 0, 0)),  # idle
        (0x2 | 0x10 | 0x100, (0, 0, 0, 0)),  # settings, not hindrances
        (0x4, (1, 1, 0, 0)),
        (0x20, (1, 0, 1, 0)),
        (0x8 | 0x40, (1, 0, 1, 1)),
        (0x8 | 0x80, (1, 0, 0, 1)),
    ],
)
def test_not_every_clock_reason_is_a_throttle(mask, flags):
    fields = one(parse(encode(card_points("n1", 1, DeviceReading("GPU-a", clock_reasons=mask), None))), "gpu_card")
    assert tuple(fields[f"throttled{kind}"] for kind in ("", "_power", "_thermal", "_hardware")) == flags


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        (
            {
                "ecc_corrected": 50,
                "ecc_uncorrected_lifetime": 3,
                "remapped_uncorrectable": 2,
                "pcie_width": classify("pcie_width", 0),
            },
            None,
        ),
        ({"ecc_uncorrected": 2}, "uncorrected ECC errors: 2"),
        ({"remap_pending": True}, "needs a reset"),
        ({"remap_failed": True}, "row remapping failed"),
        ({"recovery_action": "reboot"}, "needs a reboot"),
        ({"recovery_action": "drain p2p"}, "the driver advises: drain p2p"),
        ({"power_draw": classify("power_draw", float("nan"))}, "cannot read power_draw"),
    ],
)
def test_what_makes_a_card_unhealthy(values, problem):
    node = NodeReading("n1", 1, [to_card({"uuid": "GPU-a", "index": 3} | values)])
    lines = parse(encode(health_points(node, 1, Expected(1), timestamped=False)))
    assert (one(lines, "gpu_health")["ok"], one(lines, "gpu_health").get("problem")) == (not problem, problem)
    assert one(lines, "gpu_node").get("problem") == (problem and f"GPU 3: {problem}")


def test_nodes_that_are_asleep_or_down_are_not_visited(context):
    nodes = [
        Node("drained", "IDLE", frozenset({"DRAIN"}), gpus=Gpus(total=1)),
        Node("asleep", "IDLE", frozenset({"POWERED_DOWN"}), gpus=Gpus(total=1)),
        Node("down", "DOWN", gpus=Gpus(total=1)),
        Node("cpu", "IDLE"),
    ]
    snapshots = Latest()
    snapshots.put(1, Snapshot(nodes, [], []), fresh_for=600)
    assert SlurmNodes(snapshots, context.state).to_visit() == ["drained"]


def test_each_rounds_readings_are_handed_on(gpus, context, monkeypatch):
    gpus.activate(monkeypatch)
    readings, stamp = Latest(), int(time.time())
    task = build("gpu", GpuSettings(node_name="n1"), context, readings=readings)
    list(one_round(task.collector, stamp))
    (node,) = readings.get().record
    assert (readings.get().time, node.node, node.time, node.cards[0].uuid) == (stamp, "n1", stamp, gpus.uuid(0))


def test_one_round_names_a_lost_card_and_lets_go_of_nvml(gpus, context, monkeypatch):
    gpus.cards([{}, {"error": LOST}])
    gpus.activate(monkeypatch)
    readings = Latest()
    with closing(build("gpu", GpuSettings(node_name="n1"), context, readings=readings).collector) as collector:
        list(one_round(collector, int(time.time())))
    (node,) = readings.get().record
    assert node_problems(node) == ["GPU 1: lost"]
    assert gpus.open_sessions == 0
