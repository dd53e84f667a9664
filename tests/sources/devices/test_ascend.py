"""Ascend NPUs, from a stand-in for npu-smi."""

import re
from contextlib import closing

import pytest

from exporter.collectors.gpu.health import node_problems
from exporter.collectors.gpu_jobs.usage import mean_utilization
from exporter.core.deadline import Deadline
from exporter.sources.devices.ascend.smi import parse_info
from exporter.sources.devices.records import Fault, NodeFailure, Process, Summary
from exporter.sources.devices.registry import local_reader
from tests.support.program import one
from tests.support.standins.ascend import LAYOUTS, AscendNode, table

MIB = 2**20


@pytest.fixture
def npus(tmp_path, monkeypatch):
    node = AscendNode(tmp_path / "npus")
    monkeypatch.setenv("PATH", node.env["PATH"])
    return node


def parsed(*args):
    return parse_info("npu-smi", 0, table(*args))


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout(name):
    node = parsed(name, [{"npu": 4, "device": 4}, {"npu": 5, "utilization": 0}], [(4, 0, 77, "a | 1 | b")])
    card, other = node.cards
    assert (card.uuid, card.minor, card.bus_id, node.driver) == ("NPU-4-0", 4, "0000:c0:00.0", "24.1.0.3")
    assert (card.utilization, card.power_draw, card.temperature, other.utilization) == (71, 310.5, 58, 0)
    assert (card.memory_used, card.memory_total) == (60001 * MIB, 65536 * MIB)
    assert (card.processes, other.processes, node_problems(node)) == ([Process(77, 512 * MIB)], [], [])
    assert card.model == f"Ascend {name.removeprefix('Ascend')}"


@pytest.mark.parametrize(
    ("name", "powers", "wanted"),
    [
        ("310", (12.8, 12.8), [12.8, None]),
        ("Ascend910", (170, "-"), [170, None]),
        ("310P3", ("NA", "NA"), [None, None]),
    ],
)
def test_the_power_of_an_npus_chips_is_counted_once(name, powers, wanted):
    chips = [{"npu": 1792, "chip": at, "bus": "NA", "power": power} for at, power in enumerate(powers)]
    node = parsed(name, chips, [(1792, 1, 77, "python")])
    assert [(card.uuid, card.minor, len(card.processes)) for card in node.cards] == [
        ("NPU-1792-0", 0, 0),
        ("NPU-1792-1", 1, 1),
    ]
    assert ([card.power_draw for card in node.cards], node_problems(node)) == (wanted, [])


def test_health_and_values_that_are_missing_or_junk(npus, collect):
    chips = [{"health": "Alarm"}, {"health": "UNKNOWN", "utilization": 0}, {"utilization": 255, "used": 0, "total": 0}]
    npus.show(table("910B3", chips, None))
    lines = collect("ascend")
    assert one(lines, "gpu_node")["problem"].split("; ") == [
        "GPU 0: the driver rates its health as Alarm",
        "GPU 1: lost",
        "GPU 2: cannot read utilization",
    ]
    assert one(lines, "gpu_utilization") == {"value": 71}
    assert not {"processes", "memory_used", "memory_total"} & one(lines, "gpu_card", uuid="NPU-2-0@n1").keys()


@pytest.mark.parametrize(
    ("old", "new", "quoted"),
    [
        ("Memory-Usage(MB)", "Memory-Usage(GB)", "Memory-Usage(GB)"),
        ("310.5  58", "310.5", "| 0 910B3 | OK | 310.5 0 / 0 |"),
        ("| 1  910B3", "| 0  910B3", "| 0 910B3 | OK"),
        ("| 1  910B3", "| x  910B3", "| x 910B3 | OK"),
        ("| 0 | 0000:C1", "0000:C1", "| 1 910B3 | OK"),
    ],
)
def test_a_layout_that_is_not_understood_is_quoted(old, new, quoted):
    with pytest.raises(NodeFailure, match=f"{re.escape(quoted)}.*capture --devices"):
        parse_info("npu-smi", 0, table("910B3", [{}, {}]).replace(old, new))


def test_a_process_with_a_line_break_in_its_name_costs_only_the_list():
    node = parsed("910B3", [{}], [(0, 0, 77, "\n|0 0|1|x|1|")])
    assert (node.cards[0].utilization, node.cards[0].processes) == (71, None) and "| 77 |" in node.error


def test_chips_are_ordered_by_logic_id_and_a_hang_costs_one_reading(npus):
    text = table("910B3", [{}, {}])
    with closing(local_reader()) as reader:
        npus.hang()
        with pytest.raises(NodeFailure) as raised:
            reader.read(Deadline(0.3))
        assert raised.value.fault is Fault.HUNG
        npus.show(text, logic=[(0, 0, 1), (1, 0, 0)])
        for _ in range(2):
            found = [(card.index, card.minor, card.uuid) for card in reader.read(Deadline(60)).cards]
            assert found == [(0, 1, "NPU-1-0"), (1, 0, "NPU-0-0")]
    assert (npus.folder / "calls").read_text().count("-m") == 1


def test_a_tool_that_is_missing_or_fails(npus):
    with pytest.raises(NodeFailure, match=r"set gpu.npu_smi") as raised:
        local_reader("ascend", npu_smi="/none/npu-smi").read(Deadline(60))
    assert raised.value.fault is Fault.NO_DRIVER
    npus.show("dcmi module initialize failed. ret is -8005\n")
    with pytest.raises(NodeFailure, match=r"-8005.*driver is loaded"):
        local_reader("ascend").read(Deadline(60))


def test_samples_of_the_ai_cores_are_weak_evidence_against_a_process():
    cards = parsed("910B3", [{"utilization": 0}] * 2, [(0, 0, 77, "python")]).cards
    for card in cards:
        card.summaries = {"utilization": Summary(0, 0, 60)}
    assert list(map(mean_utilization, cards)) == [(0, 1), (0, 60)]
