"""Whose GPUs this host has, working or not. any_vendor.sh does the same over ssh."""

import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

from exporter.core.deadline import Deadline
from exporter.sources.devices.records import Fault, NodeFailure, Vendor


def sys_dir() -> Path:
    return Path(os.environ.get("CLUSTER_EXPORTER_SYS_DIR") or "/sys")


def _vendor_of(device: Path) -> Vendor | None:
    maker, kind, driver = (device / "vendor").read_text().strip(), (device / "class").read_text(), device / "driver"
    if maker == "0x10de" and kind.startswith("0x03"):
        # One that nouveau drives or a virtual machine holds is not ours to read.
        return "nvidia" if not driver.exists() or driver.resolve().name == "nvidia" else None
    if maker == "0x1002" and kind.startswith(("0x12", "0x038")):  # Instinct cards, and a few that drive no display
        return "amd"
    # Kunpeng CPUs have accelerators of that class too.
    ascend = maker == "0x19e5" and kind.startswith("0x12") and (device / "device").read_text().startswith("0xd")
    return "ascend" if ascend else None


def vendors_present() -> set[Vendor]:
    """Asks the kernel, which cannot hang on this. It knows a card also when the driver failed to load."""
    with suppress(OSError):
        if os.listdir(Path(os.environ.get("CLUSTER_EXPORTER_DRIVER_DIR") or "/proc/driver/nvidia", "gpus")):
            return {"nvidia"}
    found = set()
    for device in Path(os.environ.get("CLUSTER_EXPORTER_PCI_DIR") or sys_dir() / "bus/pci/devices").glob("*"):
        with suppress(OSError):
            found.add(_vendor_of(device))
    return set(filter(None, found))


def host_vendor(npu_smi: str) -> Vendor:
    """AMD's graphics come last, since a node may have those for its console."""
    if "nvidia" in (present := vendors_present()):
        return "nvidia"
    if "ascend" in present or shutil.which(npu_smi):
        return "ascend"
    return "amd" if present or (sys_dir() / "module/amdgpu").exists() else "nvidia"


def host_has_nvidia() -> bool:
    """Where the kernel shows no card, as in some containers, it asks the driver."""
    if "nvidia" in vendors_present():
        return True
    from exporter.sources.devices.registry import local_reader

    try:
        with closing(local_reader("nvidia")) as reader:
            reading = reader.read(Deadline(10), only=())
    except NodeFailure as failure:
        return failure.fault in (Fault.HUNG, Fault.DRIVER_MISMATCH)
    return bool(reading.cards or reading.nameless)
