"""The shell script that reads a node with nvidia-smi, here or over ssh, and the parser of what it prints."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from exporter.core.errors import excerpt
from exporter.sources.devices.nvidia.smi_columns import COLUMNS, DRIVER, mebibytes
from exporter.sources.devices.nvidia.smi_csv import parse_gpus
from exporter.sources.devices.probe import (
    CANNOT_RUN,
    ProbeState,
    Section,
    cgroups_by_pid,
    make_script,
    split_sections,
    stuck_pid,
)
from exporter.sources.devices.records import (
    DeviceReading,
    Fault,
    MigInstance,
    NodeFailure,
    NodeReading,
    Process,
    Summary,
)
from exporter.sources.devices.values import add_buffer, bus_id, in_range, valid_bytes

_ALWAYS = {"index", "uuid", "model", "bus_id", DRIVER}
_ANSWERED = (0, 14)  # 14 comes with a warning about the infoROM
_REFUSED = re.compile(r"^@@refused (\S+)\n", re.MULTILINE)
_INSTANCE = re.compile(r"\s+MIG (\S+)\s+Device\s+(\d{1,3}): \(UUID: (MIG-[^)]+)\)")
_CARD = re.compile(r"GPU \d+: .*\(UUID: (GPU-[^)]+)\)")
_INFORMATION = re.compile(r"([^/\n]+)/information:(GPU UUID|Device Minor):\s*(GPU-[\w-]+|\d{1,3})[ \t]*$", re.MULTILINE)
_BUFFERS_OF = re.compile(r"^GPU (\S+)$", re.MULTILINE)
_BUFFER = re.compile(
    r"(GPU|Memory) Utilization Samples\s+Duration.*\s+Number of Samples +: (\d{1,6})"
    r"\s+Max +: (\d{1,20}) %\s+Min.*\s+Avg +: (\d{1,20}) %"
)


class Probe:
    def __init__(self, program: str, only: Collection[str] | None = None, *, cgroups: bool = False) -> None:
        """`only` names the fields of DeviceReading that are wanted, beside those that name the card."""
        self._program = program
        self._columns = [
            name for name, column in COLUMNS.items() if only is None or column.field in only or column.field in _ALWAYS
        ]
        extras = {"minors": "minor", "instances": "instances", "processes": "processes", "buffers": "summaries"}
        self._extras = [extra for extra, field in extras.items() if only is None or field in only]
        self._extras += ["cgroups"] if cgroups else []

    def variables(self, state: ProbeState) -> dict[str, str]:
        return {
            "smi": self._program,
            "fields": ",".join(name for name in self._columns if name not in state.refused),
            "extras": " ".join(self._extras),
            "stuck": str(state.stuck or ""),
        }

    def script(self, state: ProbeState) -> str:
        return make_script(self.variables(state), "nvidia/probe.sh")

    def parse(self, node: str, time: float, output: str, state: ProbeState) -> tuple[NodeReading, ProbeState]:
        """`output` may stop anywhere, if the probe was ended: what was complete by then is kept."""
        sections, last = split_sections(output), stuck_pid(output)
        # Each refusal costs a start of nvidia-smi, which can take seconds: kept even if the time then ran out.
        state = ProbeState((*state.refused, *_REFUSED.findall(output)), state.driver, last)
        if not sections["gpus"]:
            return NodeReading.failed(node, time, _no_answer(output)), state
        first = sections["gpus"][0]
        if first.status in CANNOT_RUN:
            hint = f"cannot run {self._program}: install the NVIDIA driver, or set gpu.nvidia_smi to its path"
            failure = NodeFailure(Fault.NO_DRIVER, f"{hint} ({excerpt(first.text, 100)})")
            return NodeReading.failed(node, time, failure), state
        asked = first.subject.split(",")
        reading = parse_gpus(node, time, "\n".join(part.text for part in sections["gpus"]), asked, first.status)
        for part in sections["minors"]:
            _add_minors(reading, part.text)
        for part in sections["list"]:
            _add_instances(reading.cards, part.text)
        for part in sections["buffers"]:
            _add_buffers(reading.cards, part.text)
        for part in sections["processes"]:
            _add_processes(reading.cards, part, cgroups_by_pid(sections))
        if "processes" in self._extras and not any(part.status in _ANSWERED for part in sections["processes"]):
            _mark_unreadable(reading.cards, "processes")
        if last:
            reading.error = "nvidia-smi gave some values and then did not answer in time: check the kernel log"
        return reading, _for_driver(state, reading.driver)


def _no_answer(output: str) -> NodeFailure:
    if _REFUSED.search(output):
        return NodeFailure(Fault.FAILED, "timed out while finding nvidia-smi's columns: the next round continues")
    stuck = "@@stuck" in output
    return NodeFailure.hung("an earlier reading is still stuck" if stuck else "nvidia-smi did not answer in time")


def _for_driver(state: ProbeState, driver: str | None) -> ProbeState:
    """Another driver may know the columns that were refused."""
    if not state.refused or driver is None:
        return state
    if state.driver in (None, driver):
        return ProbeState(state.refused, driver, state.stuck)
    return ProbeState(stuck=state.stuck)


def _mark_unreadable(cards: Sequence[DeviceReading], field: str) -> None:
    for card in cards:
        card.unreadable = tuple(sorted({*card.unreadable, field}))


def _add_minors(node: NodeReading, text: str) -> None:
    """The kernel module knows the minor numbers, and as a rule still the UUID of a card that is lost."""
    known: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
    for address, key, value in _INFORMATION.findall(text):
        known[bus_id(address)][key] = value
    for address in node.nameless.copy():
        if uuid := known[address].get("GPU UUID"):
            node.nameless.remove(address)
            node.cards.append(DeviceReading(uuid, bus_id=address, lost=True))
    for card in node.cards:
        if card.bus_id and (minor := known[card.bus_id].get("Device Minor", "")).isdigit():
            card.minor = int(minor)


def _add_instances(cards: Sequence[DeviceReading], listing: str) -> None:
    found: dict[str, list[MigInstance]] = {}
    instances: list[MigInstance] = []
    for line in listing.splitlines():
        if match := _CARD.match(line):
            instances = found[match[1]] = []
        elif match := _INSTANCE.match(line):
            instances.append(MigInstance(int(match[2]), match[3], match[1]))
    for card in cards:
        if card.mig:
            card.instances = found.get(card.uuid)


def _add_buffers(cards: Sequence[DeviceReading], report: str) -> None:
    _, *parts = _BUFFERS_OF.split(report)
    reports = dict(zip(map(bus_id, parts[::2]), parts[1::2], strict=True))
    for card in cards:
        for kind, samples, peak, mean in _BUFFER.findall(reports.get(card.bus_id, "") if card.bus_id else ""):
            field = "utilization" if kind == "GPU" else "memory_utilization"
            add_buffer(card, field, Summary(float(mean), float(peak), int(samples)))


def _add_processes(cards: Sequence[DeviceReading], section: Section, cgroups: Mapping[int, str]) -> None:
    found: defaultdict[str, list[Process]] = defaultdict(list)
    hidden, invalid = set(), set()
    for line in section.text.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        if len(cells) != 3:
            continue
        uuid, pid, memory = cells[0], cells[1], mebibytes(cells[2])
        if not re.fullmatch("[0-9]{1,20}", pid):
            hidden.add(uuid)  # a placeholder, as under MIG without privileges
        elif not in_range("pid", int(pid)):
            invalid.add(uuid)
        else:
            found[uuid].append(Process(int(pid), valid_bytes(memory), cgroup=cgroups.get(int(pid))))
    # A list that failed, or has a row of no known card, cannot show that a card has no process.
    if section.status not in _ANSWERED or not hidden <= {card.uuid for card in cards}:
        return
    for card in cards:
        if card.uuid in invalid:
            _mark_unreadable([card], "processes")
        elif not card.lost and card.uuid not in hidden and section.subject in ("", card.uuid):
            card.processes = found[card.uuid]
