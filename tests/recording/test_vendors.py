"""Recording and sharding on AMD GPUs and Ascend NPUs."""

import json

import pytest

import exporter
from exporter.recording.record.visibility import select
from exporter.sources.devices.records import DeviceReading
from tests.support.program import eventually
from tests.support.standins.amd import AmdNode
from tests.support.standins.ascend import AscendNode, table

ROCR, HIP, CUDA, ASCEND = (f"{name}_VISIBLE_DEVICES" for name in ("ROCR", "HIP", "CUDA", "ASCEND_RT"))


@pytest.fixture
def amd(tmp_path):
    """ROCm's programs number these 0, 1, 2, and their indices are 2, 0, 1."""
    node = AmdNode(tmp_path / "sys")
    for bus, busy in ((0x63, 10), (0x03, 20), (0x43, 30)):
        node.add(bus, {"gpu_busy_percent": busy})
    return node


@pytest.fixture
def npus(tmp_path):
    return AscendNode(tmp_path / "npus").show(table("910B3", [{"npu": 4 + at, "utilization": at} for at in range(3)]))


@pytest.mark.parametrize(
    ("env", "wanted"),
    [
        ({ROCR: "0"}, {"2": "0"}),
        ({ROCR: "GPU-b"}, {"1": "GPU-b"}),
        ({HIP: "1"}, {"0": "1"}),
        ({ROCR: "1,2", HIP: "1"}, {"1": "2"}),
        ({ROCR: "0,1,2", CUDA: "2"}, {"1": "2"}),
        ({ROCR: "1,2", CUDA: "1,2", "SLURM_JOB_ID": "1"}, {"0": "1", "1": "2"}),
    ],
)
def test_amds_variables(env, wanted):
    cards = [DeviceReading(f"GPU-{name}", at, runtime_order=(3, 4, 2)[at]) for at, name in enumerate("abc")]
    assert {slot.label: slot.name for slot in select(cards, None, env, "amd")} == wanted


def test_record_takes_the_visible_ones(amd, npus, monkeypatch):
    def means(env, backend):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        with exporter.record(backend=backend) as recording:
            pass
        return {index: gpu.statistics["utilization_pct"].mean for index, gpu in recording.summary.gpus.items()}

    assert means(amd.env | {ROCR: "0,2"}, "gpu") == {2: 10, 1: 30}
    assert means(npus.env | {ASCEND: "2"}, "npu") == {2: 2}


def test_monitor_leaves_a_whole_cards_use_out_of_a_partitions_report(program, tmp_path):
    node = AmdNode(tmp_path / "sys").add(0x0A, {"gpu_busy_percent": 3}, partitions=2)
    done = program.run("monitor", "run", "--json", "-", "true", env=node.env)
    assert [gpu["utilization_pct"] for gpu in json.loads(done.stdout)[0]["gpus"]] == [None, None]


def test_monitor_and_sample_on_npus(program, npus, tmp_path):
    done = program.run("monitor", "run", "-b", "npu", "--gpus", "NPU-5-0@h1", "--json", "-", "true", env=npus.env)
    assert [(gpu["index"], gpu["model"]) for gpu in json.loads(done.stdout)[0]["gpus"]] == [(1, "Ascend 910B3")]
    program.start("sample", "rows.csv", "1", env=npus.env | {ASCEND: "2"})
    row = ", 2, Ascend 910B3, 2 %, [N/A], 60001 MiB, 65536 MiB, 58, 310.50 W\n"
    eventually(lambda: (tmp_path / "rows.csv").exists() and row in (tmp_path / "rows.csv").read_text())


def test_each_shard_gets_one_device_through_its_vendors_variable(program, amd, npus, tmp_path):
    for name, env, wanted in (
        ("amd", amd.env | {ROCR: "1,2", CUDA: "1,2"}, [f"{ROCR}=1", f"{ROCR}=2"]),
        ("npus", npus.env | {ASCEND: "0,2"}, [f"{ASCEND}=0", f"{ASCEND}=2"]),
    ):
        command = "sh", "-c", f"env | grep _VISIBLE_ >> {name}.txt"
        done = program.run("shard", "--range", "1-2", "--stagger", "0", "--out", f"{name}-out", "--", *command, env=env)
        assert done.returncode == 0, done.stderr
        assert sorted((tmp_path / f"{name}.txt").read_text().split()) == wanted
