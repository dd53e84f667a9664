"""The figures for the whole cluster. tests/tools/grafana has their sums on a real InfluxDB."""

from types import SimpleNamespace

import pytest

from exporter.collectors.gpu.cluster import ATTENTION, CLUSTER, ENERGY, ClusterPoints
from exporter.collectors.gpu.collector import GpuCollector
from exporter.core.latest import Latest
from exporter.core.points import encode
from exporter.core.state import State
from exporter.sources.devices.records import DeviceReading, Fault, NodeReading
from tests.support.standins.collectors import one_round

NOON = 1_798_027_200


def collected(folder, seconds, *nodes, host="head", interval=60):
    """A new collector for each round, as under cron."""
    state = State(folder / host)
    source = SimpleNamespace(timestamped=False, read=lambda _: [(node, None) for node in nodes])
    collector = GpuCollector(source, state, Latest(), 600, ClusterPoints(state, host, "head", interval))
    return list(one_round(collector, NOON + seconds))


def node(*cards, name="n1"):
    made = [DeviceReading(f"GPU-{name}-{index}", index, **card) for index, card in enumerate(cards)]
    return NodeReading(name, NOON, made)


def test_a_card_that_lacks_a_figure_is_not_in_its_count(tmp_path):
    cards = {"utilization": 30, "temperature": 70}, {"utilization": 60, "clock_reasons": 0x4}, {"temperature": 75}
    (row,) = CLUSTER.rows(collected(tmp_path, 0, node(*cards)))
    assert (row["utilization_sum"], row["utilization_count"], row["temperature_peak"]) == (90, 2, 75)
    assert (row["throttled_power_sum"], row["throttled_count"], row["sm_activity_count"]) == (1, 1, None)


def test_hosts_do_not_replace_each_others_points(tmp_path):
    rounds = (collected(tmp_path, 0, node({"power_draw": 50}), host=f"n{number}") for number in range(50))
    lines = encode(point for points in rounds for point in points if point.measurement is ENERGY)
    stamps = {int(line.split()[-1]) for line in lines}
    assert (len(stamps), {stamp // 10**9 for stamp in stamps}) == (50, {NOON})


@pytest.mark.parametrize(
    ("interval", "rounds", "minutes"),
    [
        (10, range(0, 180, 10), [0, 1, 2]),
        (60, [1, 302, 601], list(range(11))),  # cron, every five minutes
        (900, [0, 900], list(range(16))),
        (60, [0, 60, 1200, 1260], [0, 1, 20, 21]),  # an outage
        (60, [600, 0, 60], [10, 0, 1]),  # the clock is set back
    ],
)
def test_each_minute_has_one_point_of_energy(tmp_path, interval, rounds, minutes):
    cards = node({"power_draw": 100}, {"power_draw": 50})
    rows = [row for at in rounds for row in ENERGY.rows(collected(tmp_path, at, cards, interval=interval))]
    assert [(row["time"], row["energy"]) for row in rows] == [(NOON + 60 * minute, 150 * 60) for minute in minutes]


@pytest.mark.parametrize(
    "sign",
    [
        {"temperature": 80},
        {"clock_reasons": 0x20},
        {"clock_reasons": 0x8},
        {"ecc_corrected": 1},
        {"ecc_uncorrected": 1},
        {"pcie_replays": 1},
        {"pcie_width": 8},
    ],
)
def test_a_card_is_listed_while_it_needs_attention_and_once_more(tmp_path, sign):
    well = {"temperature": 79, "clock_reasons": 0x4, "ecc_corrected": 0, "pcie_width": 16, "pcie_width_max": 16}
    unreachable = NodeReading("n1", NOON, fault=Fault.UNREACHABLE)
    rounds = [node(well, well), node(well, well | sign), unreachable, node(well, well), node(well, well)]
    listed = [
        [row["index"] for row in ATTENTION.rows(collected(tmp_path, 60 * at, one, node(well, name="n2")))]
        for at, one in enumerate(rounds)
    ]
    assert listed == [[], ["1"], [], ["1"], []]
