"""Classifies the failure of a whole node, and adds a hint on how to fix it."""

from exporter.core.errors import excerpt
from exporter.sources.devices.records import Fault, NodeFailure

_MISMATCH = 18
_NO_DRIVER = (9, 12)  # not loaded; no library


def driver_failure(code: int | None, message: str) -> NodeFailure:
    """`code` is NVML's error or nvidia-smi's exit status, which agree. A dropped file has only the message."""
    message = excerpt(message)
    if code == _MISMATCH or "version mismatch" in message:
        hint = "the versions of the NVIDIA library and kernel module differ: reload the module, or reboot"
        return NodeFailure(Fault.DRIVER_MISMATCH, f"{hint} ({message})")
    if code in _NO_DRIVER or "communicate with the NVIDIA driver" in message:
        return NodeFailure(Fault.NO_DRIVER, f"no NVIDIA driver: install or load it, or use a GPU node ({message})")
    return NodeFailure(Fault.FAILED, message)
