"""Classifies a node by its base state, flags and reason."""

import re
from typing import NamedTuple

from exporter.sources.slurm.snapshot import Node

# The first match wins. Each has its state in the classic `nodes` measurement, and its meaning.
STATES = {
    "down": ("down", "in Slurm's base state DOWN"),
    "failing": ("down", "marked FAIL"),
    "draining": ("down", "marked DRAIN, with jobs left"),
    "drained": ("down", "marked DRAIN, and empty"),
    "rebooting": ("unavailable", "rebooting"),
    "maintenance": ("unavailable", "in a maintenance reservation"),
    "not_responding": ("unavailable", "not responding while awake"),
    "unknown": ("unavailable", "in an unknown state, or wrongly registered"),
    "asleep": ("asleep", "powered down to save energy, or on their way down or up"),
    "allocated": ("allocated", "with every CPU in use"),
    "mixed": ("mixed", "with some CPUs in use"),
    "idle": ("idle", "with no CPU in use"),
}
_OUT_OF_SERVICE = ("down", "unavailable")
_PLANNED_FLAGS = frozenset({"DRAIN", "MAINTENANCE", "REBOOT_REQUESTED", "REBOOT_ISSUED"})
# The reasons that Slurm 22.05 to 26.05 sets when it takes a node out of service. Some end in numbers in brackets.
_SLURM_REASONS = (
    *("Prolog error", "Epilog error", "Prolog/Epilog failure", "Job env setup error", "batch job complete failure"),
    *("Kill task failed", "Job step not running", "Duplicate jobid", "SlurmdSpoolDir is full"),
    *("switch_g_job_postfini failed", r"Cannot collect energy data\.", "Bad core count", "CoreSpec differ"),
    *("Low RealMemory", "Low TmpDisk", "Low CPUs", r"Low socket\*core\*thread count", "Could not unpack gres data"),
    r"gres/\S+ count (?:reported lower than configured|too low)",
    r"gres/\S+ (?:count|type) changed and jobs are using them",
    r"gres/\S+ type \(\S+\) reported but not configured",
    *("Node unexpectedly rebooted", "ResumeTimeout reached", "reboot timed out", "NO NETWORK ADDRESS FOUND"),
    r"Failed to set node feature\(s\): '[^']*'",
)
_SLURM_REASON = rf"(?:{'|'.join(_SLURM_REASONS)})(?: \([^()]*\))?"
# Slurm appends to a reason after " : ". LBNL's node health check signs its own.
_FAULT = re.compile(rf"^NHC: |(?:^| : ){_SLURM_REASON}(?:, {_SLURM_REASON})*(?: : |$)")


class NodeStatus(NamedTuple):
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
    # Slurm marks every node that it powers up as not responding, until the node registers or ResumeTimeout passes.
    if "NOT_RESPONDING" in flags and not node.asleep:
        return "not_responding"
    if node.base == "ERROR" or "INVALID_REG" in flags or (node.base == "UNKNOWN" and not node.asleep):
        return "unknown"
    if node.asleep:
        return "asleep"
    # Each Slurm client derives these states itself, and they do not always agree.
    if not node.cpus_used:
        return "idle"
    return "allocated" if node.cpus_used >= node.cpus_effective else "mixed"


def _failed(node: Node, state: str) -> bool:
    if "INVALID_REG" in node.flags or _FAULT.search(node.reason or ""):
        return True
    # `scontrol reboot nextstate=down` leaves a node down, with no flag.
    if not node.flags.isdisjoint(_PLANNED_FLAGS) or (node.reason or "").endswith(" : reboot complete"):
        return False
    return state in ("down", "failing", "not_responding")


def node_status(node: Node) -> NodeStatus:
    state = _state(node)
    in_service = STATES[state][0] not in _OUT_OF_SERVICE
    return NodeStatus(state, in_service, not in_service and _failed(node, state))
