"""What a node's base state and flags come to."""

import re
from typing import NamedTuple

from exporter.slurm.snapshot import Node

# The first that fits wins. Each has its classic state, and its meaning.
STATES = {
    "down": ("down", "in Slurm's base state DOWN"),
    "failing": ("down", "marked FAIL"),
    "draining": ("down", "marked DRAIN, with jobs left"),
    "drained": ("down", "marked DRAIN, and empty"),
    "rebooting": ("unavailable", "rebooting"),
    "maintenance": ("unavailable", "in a maintenance reservation"),
    "not_responding": ("unavailable", "not responding"),
    "unknown": ("unavailable", "in an unknown state, or wrongly registered"),
    "asleep": ("asleep", "powered down to save energy, or on their way down or up"),
    "allocated": ("allocated", "with every CPU in use"),
    "mixed": ("mixed", "with some CPUs in use"),
    "idle": ("idle", "with no CPU in use"),
}
_OUT_OF_SERVICE = ("down", "unavailable")
_PLANS = frozenset({"DRAIN", "MAINTENANCE", "REBOOT_REQUESTED", "REBOOT_ISSUED"})
# The reasons with which Slurm itself, or LBNL's node health check, takes a node out.
_FAULT = re.compile(
    r"Kill task failed|(Prolog|Epilog)\S* (error|failure)|Low (RealMemory|TmpDisk|CPUs|socket)|gres/\S+ |NHC"
    r"|batch job complete failure|Duplicate jobid|Node unexpectedly rebooted|ResumeTimeout reached|SlurmdSpoolDir"
    r"|.*reboot timed out",
    re.IGNORECASE,
)


class Condition(NamedTuple):
    state: str
    in_service: bool
    failed: bool


def _state(node: Node) -> str:
    flags = node.flags
    if node.base_down:
        return "down"
    if "FAIL" in flags:
        return "failing"
    if "DRAIN" in flags:
        return "draining" if node.cpus_used or "COMPLETING" in flags else "drained"
    if "REBOOT_ISSUED" in flags or ("REBOOT_REQUESTED" in flags and not node.cpus_used):
        return "rebooting"
    if "MAINTENANCE" in flags:
        return "maintenance"
    if "NOT_RESPONDING" in flags:
        return "not_responding"
    if node.base in ("UNKNOWN", "ERROR") or "INVALID_REG" in flags:
        return "unknown"
    if node.asleep:
        return "asleep"
    # Slurm's own word is worked out by each client, and not always alike.
    if not node.cpus_used:
        return "idle"
    return "allocated" if node.cpus_used >= node.cpus_effective else "mixed"


def _failed(node: Node, state: str) -> bool:
    if "INVALID_REG" in node.flags or _FAULT.match(node.reason or ""):
        return True
    if not node.flags.isdisjoint(_PLANS):
        return False
    return state in ("down", "failing") or (state == "not_responding" and not node.asleep)


def condition(node: Node) -> Condition:
    state = _state(node)
    in_service = STATES[state][0] not in _OUT_OF_SERVICE
    return Condition(state, in_service, not in_service and _failed(node, state))
