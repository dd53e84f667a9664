"""The cluster's size and its nodes' outages, as slurmdbd has recorded them."""

from exporter.core.deadline import Deadline
from exporter.sources.slurm.accounting.records import NodeEvent
from exporter.sources.slurm.accounting.sacct_rows import amount, tres
from exporter.sources.slurm.clients import Clients

# The parts of a node's state as a number.
_BASE, _DOWN, _FUTURE = 0xF, 1, 6
_DRAIN, _POWERED_DOWN, _FAIL = 0x200, 0x1000, 0x2000


def _kind(node: str, state: int) -> str | None:
    if not node:
        return "cluster"
    if state & _BASE == _FUTURE:
        return "future"
    asleep = state & _POWERED_DOWN and state & _BASE != _DOWN and not state & (_DRAIN | _FAIL)
    return None if asleep else "down"


def parse_events(data: bytes) -> list[NodeEvent]:
    events = []
    for line in data.decode(errors="replace").splitlines():
        if line.count("|") == 4:
            node, start, end, state, held = line.split("|")
            if (kind := _kind(node, amount(state) or 0)) and (began := amount(start)):
                events.append(NodeEvent(began, amount(end), amount(tres(held).get("cpu")) or 0, kind))
    return events


def node_events(clients: Clients, start: int, end: int, deadline: Deadline) -> list[NodeEvent]:
    """Of the cluster in slurm.conf."""
    window = [f"Start=uts{max(start, 1)}", f"End=uts{end}"]
    command = ["sacctmgr", "-nP", "show", "event", *window, "format=NodeName,TimeStart,TimeEnd,StateRaw,TRES"]
    return parse_events(clients.run("sacctmgr show event", command, deadline))
