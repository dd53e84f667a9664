"""GPU performance monitoring, through the real bindings and the stand-in driver."""

import time
from contextlib import closing

import pytest

from exporter.core.deadline import Deadline
from exporter.sources.devices.registry import local_reader
from exporter.sources.devices.sampler import SAMPLED
from tests.support.program import one, parse
from tests.support.standins.nvml import MIB, NO_PERMISSION, UNKNOWN, Load, gpm

SHARES = {"sm_activity": 81.5, "tensor_activity": 42.25, "dram_activity": 0}
LINKS = {"pcie_tx": 11, "pcie_rx": 12, "nvlink_tx": 13, "nvlink_rx": 14}
HOPPER = gpm(utilization=97, **SHARES, **LINKS)


@pytest.fixture
def reader(gpus, context, monkeypatch):
    gpus.activate(monkeypatch)
    with closing(local_reader("nvml", children=context.children)) as made:
        yield made


def instance(gpu_instance, **values):
    return {"profile": "1g.10gb", "gpu_instance": gpu_instance, "memory_used": 0, "memory_total": MIB} | values


def test_one_run_has_the_activity_of_the_cards_that_support_it(gpus, program):
    gpus.cards([HOPPER, {}])
    program.configure("[gpu]")
    lines = parse(program.run("--once", env=gpus.env).stdout)
    expected = SHARES | {name: value * MIB for name, value in LINKS.items()}
    assert one(lines, "gpu_card", index="0").items() >= expected.items()
    assert not one(lines, "gpu_card", index="1").keys() & expected
    assert gpus.calls["nvmlGpmSampleAlloc"] == gpus.calls["nvmlGpmSampleFree"] == 2


@pytest.mark.parametrize("value", [UNKNOWN, None, "unfilled", 100.5, -1, "nan", "inf"])
def test_a_metric_that_fails_or_is_out_of_range_is_left_out_alone(gpus, collect, value):
    gpus.cards([HOPPER | gpm(sm_activity=value)])
    lines = collect("nvml")
    card = one(lines, "gpu_card")
    assert ("sm_activity" in card, card["tensor_activity"], one(lines, "gpu_health")["ok"]) == (False, 42.25, 1)


@pytest.mark.parametrize("change", [{"gpm": UNKNOWN}, {"gpm_sample": NO_PERMISSION}, "old driver"])
def test_gpm_that_cannot_be_read_is_no_fault(gpus, collect, change):
    gpus.cards([HOPPER])
    if isinstance(change, dict):
        gpus.set(0, **change)
    else:
        gpus.leave_out("nvmlGpmQueryDeviceSupport")
    lines = collect("nvml")
    assert ("sm_activity" in one(lines, "gpu_card"), one(lines, "gpu_health")["ok"]) == (False, 1)
    assert gpus.calls["nvmlGpmSampleAlloc"] == gpus.calls["nvmlGpmSampleFree"]


def test_each_instance_has_its_own_activity(gpus, collect):
    instances = [instance(9, **gpm(utilization=90, **SHARES)), instance(3, **gpm(utilization=0)), instance(5)]
    gpus.set(0, mig=1, instances=instances, **HOPPER)
    lines = collect("nvml")
    busy, resting, unread = (one(lines, "gpu_mig", instance=at) for at in "012")
    assert busy.items() >= (SHARES | {"utilization": 90}).items()
    assert (resting["utilization"], "utilization" in unread) == (0, False)
    assert "sm_activity" not in one(lines, "gpu_card")


def test_the_instances_list_the_processes_that_the_card_hides(gpus, reader):
    instances = [instance(9, processes=[(4242, MIB)]), instance(3, processes=[])]
    gpus.set(0, mig=1, processes=NO_PERMISSION, instances=instances)
    (process,) = reader.read(Deadline(60)).cards[0].processes
    assert (process.pid, process.gpu_instance) == (4242, 9)
    gpus.set(0, instances=[instances[0], instance(3, processes=NO_PERMISSION)])
    assert reader.read(Deadline(60)).cards[0].processes is None


def test_a_later_reading_covers_all_the_time_since_the_last_with_one_sample(gpus, reader):
    gpus.cards([HOPPER])
    assert not reader.read(Deadline(60)).cards[0].activity.continuous
    gpus.play(0, [Load(0.5, 100), Load(600, 0)])
    time.sleep(0.8)
    assert reader.read(Deadline(60), SAMPLED).cards[0].activity is None
    card = reader.read(Deadline(60)).cards[0]
    assert (card.utilization, card.activity.continuous, gpus.calls["nvmlGpmSampleGet"]) == (0, True, 3)
    assert 0 < card.activity.utilization < 100
    assert reader.read(Deadline(60)).cards[0].activity.utilization == 0  # too soon, so it has to wait


def test_no_value_spans_a_failed_sample_or_a_change_of_mig_mode(gpus, reader):
    gpus.cards([HOPPER])
    for change, undo in (({"gpm_sample": UNKNOWN}, {"gpm_sample": None}), ({"mig": 1}, {"mig": 0})):
        reader.read(Deadline(60))
        gpus.set(0, **change)
        assert reader.read(Deadline(60)).cards[0].activity is None
        gpus.set(0, **undo)
        assert not reader.read(Deadline(60)).cards[0].activity.continuous
    assert gpus.calls["nvmlGpmSampleAlloc"] - gpus.calls["nvmlGpmSampleFree"] == 1
