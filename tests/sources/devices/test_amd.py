"""AMD GPUs, from a stand-in for sysfs."""

import errno
import os
import shutil
from contextlib import closing

import pytest

from exporter.collectors.gpu.health import node_problems
from exporter.core.deadline import Deadline
from exporter.sources.devices.amd import sysfs
from exporter.sources.devices.amd.files import Files
from exporter.sources.devices.records import Fault, NodeFailure, Process
from exporter.sources.devices.registry import local_reader
from exporter.sources.devices.sampler import SAMPLED
from tests.support.program import one, select
from tests.support.standins.amd import AmdNode


@pytest.fixture
def amd(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_EXPORTER_SYS_DIR", str(tmp_path / "sys"))
    return AmdNode(tmp_path / "sys")


def read(source="amd"):
    with closing(local_reader(source)) as reader:
        return reader.read(Deadline(60))


def read_failing(amd, errors):
    """Only the kernel can give most errors. `errors` has them by the end of a path."""
    paths = [path for pattern in sysfs.ALL_FILES for path in amd.folder.glob(pattern) if path.is_file()]
    texts = {str(path.relative_to(amd.folder)): path.read_text() for path in paths}
    failed = {path: os.strerror(code) for end, code in errors.items() for path in texts if path.endswith(end)}
    folders = {"module/amdgpu": os.strerror(errno.EISDIR)}
    return sysfs.read_node(Files({path: texts[path] for path in texts.keys() - failed}, failed | folders))


def test_a_card_gives_the_same_measurements(amd, collect):
    amd.add(0x43, {"product_name": "Instinct MI210\0\0"}).run(4242, 0)
    lines = collect("amd")
    values = [one(lines, f"gpu_{name}", uuid=amd.uuid(0))["value"] for name in ("temperature", "power_draw")]
    assert [*values, one(lines, "gpu_utilization")["value"]] == [61, 251, 97]
    card = one(lines, "gpu_card", index="0", model="Instinct MI210")
    assert {name: value for name, value in card.items() if not name.endswith(("_mean", "_peak"))} == {
        "samples": 1,
        "memory_used": 2**33,
        "memory_total": 2**36,
        "memory_temperature": 66,
        "power_limit": 300,
        "graphics_clock": 1700,
        "sm_clock": 1700,
        "memory_clock": 1600,
        "ecc_corrected": 7,
        "ecc_uncorrected": 0,
        "pcie_replays": 3,
        "minor": 128,
        "bus_id": "0000:43:00.0",
        "processes": 1,
    }
    assert [one(lines, "gpu_node")[name] for name in ("state", "driver", "cards")] == ["ok", "6.8.5", 1]


def test_cards_are_ordered_by_address_and_have_only_the_processes_that_use_them(amd):
    amd.add(0x63).add(0x03).add(0x43)
    amd.run(10, 0, memory=5)
    amd.run(11, 2, memory=0)
    amd.run(12, None)
    found = [(card.index, card.minor, card.uuid, card.processes) for card in read("auto").cards]
    assert found == [
        (0, 129, amd.uuid(1), []),
        (1, 130, amd.uuid(2), [Process(11)]),
        (2, 128, amd.uuid(0), [Process(10, 5)]),
    ]


def test_the_power_of_two_dies_is_counted_once(amd):
    amd.add(0x11, {"power1_average": 480_000_000, "power1_cap": 560_000_000})
    amd.add(0x14, {"power1_average": 0, "power1_cap": 0})
    assert [(card.power_draw, card.power_limit) for card in read().cards] == [(480, 560), (None, None)]
    assert not node_problems(read())


def test_a_cards_figures_go_to_its_first_partition_alone(amd):
    mi300 = {"temp1_label": None, "temp1_input": None, "power1_average": None, "power1_input": 600_000_000}
    amd.add(0x0A, mi300, partitions=3).add(0x80, mi300 | {"current_compute_partition": "SPX"})
    found = [(c.uuid, c.minor, c.partitioned, c.utilization, c.power_draw, c.temperature) for c in read().cards]
    assert found == [
        (amd.uuid(0), 128, True, 97, 600, 75),
        (f"{amd.uuid(0)}-1", 129, True, None, None, None),
        (f"{amd.uuid(0)}-2", 130, True, None, None, None),
        (amd.uuid(1), 129, False, 97, 600, 75),
    ]


def test_a_cgroup_hides_other_jobs_gpus(amd):
    amd.add(0x0A, {"current_compute_partition": "DPX"}, partitions=2).add(0x80)
    denied = {"2/properties": errno.EPERM, "3/properties": errno.EPERM}
    assert [(card.uuid, card.partitioned) for card in read_failing(amd, denied).cards] == [(amd.uuid(0), True)]
    assert read_failing(amd, denied | {"1/properties": errno.EPERM}).cards == []


def test_without_kfd_or_an_id_of_its_own_a_card_is_still_read(amd, collect):
    amd.add(0x03, {"product_name": ""}, unique_id=0).add(0x04, unique_id=5).add(0x05, unique_id=5)
    shutil.rmtree(amd.folder / "class/kfd")
    cards = select(collect("amd"), "gpu_card")
    assert [card.tags["uuid"] for card in cards] == [f"GPU-0000{bus}000@n1" for bus in ("03", "04", "05")]
    assert cards[0].tags["model"] == "AMD 1002:740F" and not {"processes", "minor"} & cards[0].fields.keys()


@pytest.mark.parametrize(
    ("values", "errors", "utilization", "problem"),
    [
        ({"gpu_busy_percent": None}, {}, None, None),
        ({}, {"gpu_busy_percent": errno.EOPNOTSUPP, "power1_average": errno.ENODATA}, None, None),
        ({"power/runtime_status": "suspended"}, {"gpu_busy_percent": errno.EPERM, "_input": errno.EBUSY}, 0, None),
        ({}, {"gpu_busy_percent": errno.EPERM}, None, "cannot read utilization"),
        ({"gpu_busy_percent": 65535}, {}, None, "cannot read utilization"),
        ({"temp1_input": "hot"}, {}, 97, "cannot read temperature"),
        ({}, {"gpu_busy_percent": errno.ENODEV}, None, "lost"),
        ({"ras/umc_err_count": "ue: 2\nce: 0\nde: 0"}, {}, 97, "uncorrected ECC errors: 2"),
        ({"uevent": None}, {}, None, "cannot read utilization"),
    ],
)
def test_what_is_absent_and_what_is_a_fault(amd, values, errors, utilization, problem):
    node = read_failing(amd.add(0x03, values), errors)
    assert (node.cards[0].utilization, node_problems(node)) == (utilization, [f"GPU 0: {problem}"] * bool(problem))


def test_samples_are_fresh_and_a_hung_file_costs_one_reading(amd):
    amd.add(0x03)
    with closing(local_reader("amd")) as reader:
        assert reader.read(Deadline(60), SAMPLED).cards[0].utilization == 97
        amd.hang(0, "pcie_replay_count")
        amd.set(0, {"gpu_busy_percent": 12})
        assert reader.read(Deadline(60), SAMPLED).cards[0].utilization == 12
        with pytest.raises(NodeFailure) as raised:
            reader.read(Deadline(0.3))
        assert raised.value.fault is Fault.HUNG
        amd.set(0, {"pcie_replay_count": 4})
        assert reader.read(Deadline(60)).cards[0].pcie_replays == 4


def test_without_the_driver():
    with pytest.raises(NodeFailure, match="load the kernel module amdgpu"):
        read()
