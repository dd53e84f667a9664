"""Whether this host has NVIDIA GPUs, working or not."""

import os
from contextlib import closing, suppress
from pathlib import Path

from exporter.core.deadline import Deadline
from exporter.sources.devices.records import Fault, NodeFailure

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"


def _on_the_bus(devices: Path) -> bool:
    """Also when the driver failed to load: a broken GPU node is still no head node."""
    with suppress(OSError):
        for device in devices.iterdir():
            with suppress(OSError):
                kind = (device / "vendor").read_text().strip(), (device / "class").read_text()[:4]
                driver = device / "driver"
                # One that nouveau drives or a virtual machine holds is not ours to read.
                if kind == (_NVIDIA, _DISPLAY_CLASS) and (not driver.exists() or driver.resolve().name == "nvidia"):
                    return True
    return False


def host_has_gpus() -> bool:
    """Asks the kernel, which cannot hang on this. Where that shows none, as in some containers, asks the driver."""
    with suppress(OSError):
        if os.listdir(Path(os.environ.get("CLUSTER_EXPORTER_DRIVER_DIR") or "/proc/driver/nvidia", "gpus")):
            return True
    if _on_the_bus(Path(os.environ.get("CLUSTER_EXPORTER_PCI_DIR") or "/sys/bus/pci/devices")):
        return True
    from exporter.sources.devices.registry import local_reader

    try:
        with closing(local_reader()) as reader:
            reading = reader.read(Deadline(10), only=())
    except NodeFailure as failure:
        return failure.fault in (Fault.HUNG, Fault.DRIVER_MISMATCH)
    return bool(reading.cards or reading.nameless)
