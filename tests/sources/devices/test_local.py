import os
import re
import subprocess
import sys
from typing import get_args

import msgspec
import pytest

from exporter.core.deadline import Deadline
from exporter.sources.devices.detect import host_has_nvidia
from exporter.sources.devices.records import Process
from exporter.sources.devices.registry import BACKENDS, local_reader
from exporter.sources.devices.settings import LocalSource
from tests.support.program import one, parse
from tests.support.standins.nvml import MIB, MISMATCH, NO_DRIVER, header


@pytest.fixture
def no_library(tmp_path):
    """A libnvidia-ml.so.1 that cannot be loaded, and so hides any real one."""
    (tmp_path / "libnvidia-ml.so.1").write_text("not a library")
    return {"LD_LIBRARY_PATH": str(tmp_path)}


def test_the_stand_in_exports_only_functions_of_nvml_h(gpu_builds):
    """Their signatures and structs are checked by the compiler, as nvml.c includes that header."""
    listing = subprocess.run(["nm", "-D", "--defined-only", gpu_builds.library()], capture_output=True, text=True)
    exported = set(re.findall(r" T (\w+)", listing.stdout))
    assert len(exported) > 30
    assert exported <= set(re.findall(r"DECLDIR (?:char ?\* ?)?(nvml\w+)\(", header().read_text()))


@pytest.mark.parametrize("source", ["nvml", "nvidia-smi"])
def test_every_value_arrives_in_its_own_field_and_unit(gpus, monkeypatch, source):
    gpus.set(0, fan=38, clock_reasons=0x44, ecc_uncorrected=5, remap_failed=1, processes=[(700, 3 * MIB)])
    gpus.activate(monkeypatch)
    reader = local_reader(source)

    node = reader.read(Deadline(60))

    reader.close()
    differences = {"bus_id": "0000:3b:00.0", "power_draw": 312.46, "recovery_action": "none"}
    differences |= {"processes": [Process(700, 3 * MIB)]}
    if source == "nvidia-smi":
        differences |= {"energy": None, "pcie_replays": None}
    assert msgspec.structs.asdict(node.cards[0]).items() >= (gpus[0] | differences).items()
    assert node.driver == "590.48.01"


def test_asking_for_some_fields_makes_only_their_calls(gpus, monkeypatch):
    gpus.activate(monkeypatch)
    reader = local_reader()
    reader.read(Deadline(60), only=())
    before = gpus.calls

    (card,) = reader.read(Deadline(60), only=["power_draw"]).cards

    assert set(gpus.calls - before) == {"nvmlDeviceGetCount_v2", "nvmlDeviceGetPowerUsage"}
    assert (card.uuid, card.power_draw, card.temperature) == (gpus.uuid(0), 312.46, None)
    reader.close()


def test_auto_falls_back_to_nvidia_smi_and_nvml_does_not(gpus, program, no_library):
    program.configure("[gpu]")
    assert one(parse(program.run("--once", env=gpus.smi_env | no_library).stdout), "gpu_temperature") == {"value": 61}
    program.configure('[gpu]\nsource = "nvml"')
    assert program.run("--once", env=gpus.smi_env | no_library).returncode == 1


@pytest.mark.parametrize("source", ["auto", "nvidia-smi"])
def test_a_host_without_a_driver_says_so(program, no_library, source):
    program.configure(f'[gpu]\nsource = "{source}"\nnvidia_smi = "/no such/nvidia-smi; $(true)"')
    done = program.run("--once", env=no_library)
    assert done.returncode == 1
    assert "NVIDIA driver" in done.stderr
    assert one(parse(done.stdout), "gpu_node")["state"] == "no_driver"


@pytest.mark.parametrize("source", ["nvml", "nvidia-smi"])
def test_a_driver_that_sees_no_card_is_not_ok(gpus, program, source):
    gpus.cards(0)
    program.configure(f'[gpu]\nsource = "{source}"')
    node = one(parse(program.run("--once", env=gpus.env).stdout), "gpu_node")
    assert node.items() >= {"ok": 0, "cards": 0, "problem": "the driver sees no card"}.items()


def test_the_config_offers_exactly_the_registered_backends():
    assert set(get_args(LocalSource)) == set(BACKENDS) - {"nvidia"}  # which `auto` chooses


def test_the_nvml_child_imports_nothing_heavy():
    code = "import sys, exporter.sources.devices.nvidia.nvml_child; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "pynvml" in loaded
    assert not {"msgspec", "logging", "exporter.core.process"} & set(loaded)


def test_a_config_without_sections_collects_the_hosts_gpus(gpus, program):
    lines = parse(program.run("--once", env=gpus.env).stdout)
    assert [line.tags["collector"] for line in lines if line.measurement == "exporter_collector"] == ["gpu"]


@pytest.mark.parametrize(
    ("vendor", "kind", "driver", "expected"),
    [
        ("0x10de", "0x030200", "nvidia", True),
        ("0x10de", "0x030200", None, True),
        ("0x10de", "0x030000", "nouveau", False),
        ("0x10de", "0x068000", None, False),
        ("0x1a03", "0x030000", None, False),
    ],
)
def test_a_card_on_the_bus_counts_also_without_its_driver(gpus, monkeypatch, tmp_path, vendor, kind, driver, expected):
    gpus.cards(0)
    gpus.set_node(init=NO_DRIVER)
    gpus.activate(monkeypatch)
    device = tmp_path / "pci" / "0000:3b:00.0"
    device.mkdir(parents=True)
    (device / "vendor").write_text(f"{vendor}\n")
    (device / "class").write_text(f"{kind}\n")
    if driver:
        (tmp_path / driver).mkdir()
        (device / "driver").symlink_to(tmp_path / driver)
    monkeypatch.setenv("CLUSTER_EXPORTER_PCI_DIR", str(device.parent))
    assert host_has_nvidia() is expected


@pytest.mark.parametrize(("init", "expected"), [(0, True), (MISMATCH, True), (NO_DRIVER, False)])
def test_where_the_kernel_shows_no_card_the_driver_is_asked(gpus, monkeypatch, init, expected):
    gpus.set_node(init=init)
    gpus.activate(monkeypatch)
    monkeypatch.setenv("CLUSTER_EXPORTER_DRIVER_DIR", os.devnull)
    assert host_has_nvidia() is expected
