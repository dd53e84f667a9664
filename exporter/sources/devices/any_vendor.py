"""The script that reads a node of any vendor, for ssh and `capture`, and the parser of what it prints."""

import re

from exporter.sources.devices.amd import sysfs
from exporter.sources.devices.amd.files import Files
from exporter.sources.devices.ascend import smi
from exporter.sources.devices.nvidia.probe import Probe
from exporter.sources.devices.probe import ProbeState, Sections, cgroups_by_pid, make_script, split_sections, stuck_pid
from exporter.sources.devices.records import NodeFailure, NodeReading
from exporter.sources.devices.settings import GpuSettings

_VENDOR = re.compile(r"^@@vendor (\w+)$", re.MULTILINE)
_VENDOR_OF = {"nvml": "nvidia", "nvidia-smi": "nvidia", "amd": "amd", "ascend": "ascend"}


class NodeProbe:
    def __init__(self, settings: GpuSettings, *, cgroups: bool) -> None:
        self._settings = settings
        self._nvidia = Probe(settings.nvidia_smi, cgroups=cgroups)

    def script(self, state: ProbeState) -> str:
        variables = self._nvidia.variables(state) | {
            "vendor": _VENDOR_OF.get(self._settings.source, ""),
            "amd_files": " ".join(sysfs.ALL_FILES),
            "npu_smi": self._settings.npu_smi,
        }
        return make_script(variables, "any_vendor.sh", "nvidia/probe.sh")

    def parse(self, node: str, time: float, output: str, state: ProbeState) -> tuple[NodeReading, ProbeState]:
        """`output` may stop anywhere, if the probe was ended."""
        if not (vendor := _VENDOR.search(output)) or vendor[1] == "nvidia":
            return self._nvidia.parse(node, time, output, state)
        sections, state = split_sections(output), ProbeState(stuck=stuck_pid(output))
        try:
            reading = _amd(sections) if vendor[1] == "amd" else _ascend(sections, self._settings.npu_smi)
        except NodeFailure as failure:
            return NodeReading.failed(node, time, failure), state
        cgroups = cgroups_by_pid(sections)
        for process in (process for card in reading.cards for process in card.processes or ()):
            process.cgroup = cgroups.get(process.pid)
        return reading.of(node, time), state


def _amd(sections: Sections) -> NodeReading:
    if not sections["files"]:
        raise NodeFailure.hung("amdgpu's files could not be read in time")
    return sysfs.read_node(Files.from_grep(sections["files"][0].text))


def _ascend(sections: Sections, program: str) -> NodeReading:
    info, mapping = sections["info"], sections["mapping"]
    if not info or not (mapping or info[0].status):
        raise NodeFailure.hung("npu-smi did not answer in time")
    reading = smi.parse_info(program, info[0].status, info[0].text)
    return smi.numbered(reading, smi.parse_mapping(mapping[0].status, mapping[0].text))
