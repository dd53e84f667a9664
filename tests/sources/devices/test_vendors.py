"""Finding a node's vendor, here and over ssh, and saving what its driver says."""

import os
import subprocess
from pathlib import Path

import pytest

from exporter.sources.devices.any_vendor import NodeProbe
from exporter.sources.devices.detect import host_vendor
from exporter.sources.devices.probe import ProbeState
from exporter.sources.devices.settings import GpuSettings
from tests.support.program import one, parse, select
from tests.support.standins.amd import AmdNode
from tests.support.standins.ascend import AscendNode, table

# The vendor, class and device ids, and the driver.
NVIDIA, NOUVEAU = (("0x10de", "0x030200", "0x2330", driver) for driver in ("nvidia", "nouveau"))
INSTINCT, RADEON = ("0x1002", "0x120000", "0x74a1", None), ("0x1002", "0x030000", "0x73bf", "amdgpu")
ASCEND, KUNPENG = (("0x19e5", "0x120000", device, None) for device in ("0xd802", "0xa250"))
PROBE = NodeProbe(GpuSettings(), cgroups=False)


@pytest.mark.parametrize(
    ("on_the_bus", "installed", "vendor"),
    [
        ([], "", "nvidia"),
        ([RADEON], "amdgpu", "amd"),
        ([RADEON, NVIDIA], "amdgpu", "nvidia"),
        ([NVIDIA, INSTINCT], "", "nvidia"),
        ([NOUVEAU, INSTINCT], "", "amd"),
        ([ASCEND, INSTINCT], "", "ascend"),
        ([RADEON], "amdgpu npu-smi", "ascend"),
        ([KUNPENG], "", "nvidia"),
    ],
)
def test_both_ways_find_the_same_vendor(tmp_path, monkeypatch, on_the_bus, installed, vendor):
    for at, (maker, kind, model, driver) in enumerate(on_the_bus):
        (device := tmp_path / "pci" / str(at)).mkdir(parents=True)
        for name, text in {"vendor": maker, "class": kind, "device": model}.items():
            (device / name).write_text(f"{text}\n")
        if driver:
            (tmp_path / driver).mkdir()
            (device / "driver").symlink_to(tmp_path / driver)
    env = {"CLUSTER_EXPORTER_PCI_DIR": str(tmp_path / "pci")}
    env |= AmdNode(tmp_path / "sys").env if "amdgpu" in installed else {}
    env |= AscendNode(tmp_path / "npus").env if "npu-smi" in installed else {}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    said = subprocess.run(["sh", "-c", PROBE.script(ProbeState())], capture_output=True, text=True).stdout
    assert host_vendor("npu-smi") == vendor and f"@@vendor {vendor}\n" in said


def test_ssh_reads_mixed_vendors_as_they_read_themselves(sshd, gpus, program, tmp_path):
    amd = AmdNode(tmp_path / "a1").add(0x43).add(0x03, partitions=2, unique_id=0)
    amd.run(os.getpid(), 0)
    npus = AscendNode(tmp_path / "h1").show(
        table("910B3", [{}, {}], [(1, 0, os.getpid(), "@@end")]), [(0, 0, 1), (1, 0, 0)]
    )
    hung = AmdNode(tmp_path / "a2", "a2").add(0x03), AscendNode(tmp_path / "h2", "h2").hang()
    hung[0].hang(0, "gpu_busy_percent")
    gpus.cards(1)
    for node in (gpus, amd, npus, *hung):
        sshd.add(node, login=getattr(node, "login", ""))
    program.configure(sshd.config(nodes=f"{gpus.name},a[1-2],h[1-2]", node_timeout=4))
    lines = parse(program.run("--once", env=sshd.env).stdout)
    states = {line.tags["node"]: line.fields["state"] for line in select(lines, "gpu_node")}
    assert states == {gpus.name: "ok", "a1": "ok", "h1": "ok", "a2": "hung", "h2": "hung"}
    assert (
        one(lines, "gpu_card", uuid=amd.uuid(0))["processes"]
        == one(lines, "gpu_card", uuid="NPU-1-0@h1")["processes"]
        == 1
    )
    for node in (amd, npus):
        program.configure(f'[gpu]\nnode_name = "{node.name}"')
        own = parse(program.run("--once", env=node.env).stdout)
        assert [one[:3] for one in select(own, "gpu_card")] == [
            one[:3] for one in select(lines, "gpu_card", node=node.name)
        ]


def test_a_capture_has_what_the_driver_said_even_if_we_cannot_read_it(program, tmp_path):
    amd = AmdNode(tmp_path / "sys").add(0x03)
    done = program.run("capture", "--devices", "a", env=amd.env)
    assert (done.returncode, done.stderr) == (0, "") and "1 device understood" in done.stdout
    saved = (tmp_path / "a/devices.txt").read_text()
    assert saved.startswith("cluster-exporter device capture, format 1")
    assert PROBE.parse("n", 0, saved, ProbeState())[0].cards[0].power_draw == 251
    done = program.run("capture", "--devices", "a", env=amd.env)
    assert done.returncode == 2 and "name a new folder" in done.stderr

    text = table("910B3", [{}]).replace("AICore", "Cube")
    done = program.run("capture", "--devices", "b", env=AscendNode(tmp_path / "npus").show(text).env)
    assert done.returncode == 0 and "cannot understand" in done.stderr
    assert text in (tmp_path / "b/devices.txt").read_text()


def test_the_script_fetches_the_cgroups_of_each_vendors_processes(tmp_path):
    probe, amd = NodeProbe(GpuSettings(), cgroups=True), AmdNode(tmp_path / "sys").add(0x03)
    amd.run(os.getpid(), 0)
    for node in (amd, AscendNode(tmp_path / "npus").show(table("910B3", [{}], [(0, 0, os.getpid(), "a | 1 |")]))):
        script = probe.script(ProbeState())
        said = subprocess.run(["sh", "-s"], input=script, env=os.environ | node.env, capture_output=True, text=True)
        (process,) = probe.parse("n", 0, said.stdout, ProbeState())[0].cards[0].processes
        assert process.cgroup == Path("/proc/self/cgroup").read_text()
