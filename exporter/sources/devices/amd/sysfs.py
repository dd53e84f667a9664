"""Makes a reading of amdgpu's files."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from exporter.sources.devices.amd import topology
from exporter.sources.devices.amd.files import Files
from exporter.sources.devices.amd.topology import CARDS, Gpu, find_gpus, is_partitioned
from exporter.sources.devices.records import DeviceReading, Fault, NodeFailure, NodeReading, Process
from exporter.sources.devices.values import Missing, classify, to_card, valid_bytes

_MODULE, _PROCESSES, _POWER_STATE = "module/amdgpu", "class/kfd/kfd/proc", "power/runtime_status"


def _watts(text: str) -> float | None:
    """An MI250's second die says 0, and its first has the figures of both."""
    return round(int(text) / 1e6, 2) or None


def _celsius(text: str) -> float:
    return int(text) / 1000


def _megahertz(text: str) -> int:
    return int(text) // 10**6


def _errors(kind: str) -> Callable[[str], int]:
    return lambda text: int(text.partition(f"{kind}:")[2].partition("\n")[0])


class _Field(NamedTuple):
    """It is in the first of these that has a value: the card's own files, its hwmon's, or a sensor with that label."""

    parse: Callable[[str], object]
    own: tuple[str, ...] = ()
    hwmon: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()


_ECC = "ras/umc_err_count", "ras/aca_umc"
_FIELDS = {
    "utilization": _Field(float, ("gpu_busy_percent",)),
    "memory_utilization": _Field(float, ("mem_busy_percent",)),
    "memory_used": _Field(int, ("mem_info_vram_used",)),
    "memory_total": _Field(int, ("mem_info_vram_total",)),
    "temperature": _Field(_celsius, labels=("edge", "junction")),  # an MI300 has no edge
    "memory_temperature": _Field(_celsius, labels=("mem",)),
    "power_draw": _Field(_watts, hwmon=("power1_average", "power1_input")),
    "power_limit": _Field(_watts, hwmon=("power1_cap",)),
    **dict.fromkeys(("graphics_clock", "sm_clock"), _Field(_megahertz, labels=("sclk",))),
    "memory_clock": _Field(_megahertz, labels=("mclk",)),
    "ecc_corrected": _Field(_errors("ce"), _ECC),
    "ecc_uncorrected": _Field(_errors("ue"), _ECC),
    # Not the link's speed and width: those files show the link behind the card's own switch, and not the slot's.
    "pcie_replays": _Field(int, ("pcie_replay_count",)),
}
_HWMON = [name for field in _FIELDS.values() for name in field.hwmon]
_PROCESS_FILES = _PROCESSES, f"{_PROCESSES}/*/vram_*", f"{_PROCESSES}/*/queues/*/gpuid"
# A folder among them gives an error, which shows that it is there.
ALL_FILES = (
    *(_MODULE, f"{_MODULE}/version", *topology.FILES, f"{CARDS}/{_POWER_STATE}"),
    *dict.fromkeys(f"{CARDS}/{name}" for field in _FIELDS.values() for name in field.own),
    *(f"{CARDS}/hwmon/*/{name}" for name in (*_HWMON, "temp*_input", "freq*_input", "*_label")),
    *_PROCESS_FILES,
)


def _paths(folder: str, files: Files) -> dict[str, list[str]]:
    """By field, those of its files that this card has."""
    within = [path for path in (*files.texts, *files.errors) if path.startswith(f"{folder}/hwmon/")]
    named = {path.rpartition("/")[2]: path for path in within}
    labelled = {files.text(path): path.replace("_label", "_input") for path in within if path.endswith("_label")}
    return {
        name: [
            *filter(files.has, (f"{folder}/{own}" for own in field.own)),
            *filter(None, [*map(named.get, field.hwmon), *map(labelled.get, field.labels)]),
        ]
        for name, field in _FIELDS.items()
    }


def _identity(index: int, gpus: list[Gpu], files: Files) -> dict[str, object]:
    gpu = gpus[index]
    chip = re.search(r"PCI_ID=(\S+)", files.text(f"{gpu.folder}/uevent"))
    return {
        "uuid": f"GPU-{gpu.unique_id or re.sub('[:.]', '', gpu.bus_id)}" + f"-{gpu.partition}" * bool(gpu.partition),
        "local_id": not gpu.unique_id,
        "index": index,
        "minor": classify("minor", gpu.minor) if gpu.minor else None,
        "runtime_order": gpu.kfd_node,
        "bus_id": gpu.bus_id,
        "model": files.text(f"{gpu.folder}/product_name") or (f"AMD {chip[1]}" if chip else None),
        "partitioned": is_partitioned(gpu, gpus, files),
    } | ({} if gpu.folder else {"utilization": Missing.FAULTY})


def _values(gpu: Gpu, paths: dict[str, list[str]], files: Files) -> dict[str, object]:
    values = {}
    for name, candidates in paths.items():
        for path in candidates:
            if (value := files.value(path, _FIELDS[name].parse)) is not None:
                values[name] = classify(name, value)
                break
    # The kernel suspends a card that nothing uses, and then refuses to wake it for its sensors.
    if paths and files.text(f"{gpu.folder}/{_POWER_STATE}") in ("suspended", "suspending", "resuming"):
        return {"utilization": 0.0} | {name: value for name, value in values.items() if value is not Missing.FAULTY}
    return values


def _processes(files: Files) -> dict[str, list[Process]]:
    """By KFD's id. Each process has a file for every GPU, so one counts only with a queue or memory there."""
    memory: dict[tuple[str, int], int | None] = {}
    for found in files.matching(rf"{_PROCESSES}/(\d{{1,7}})/queues/\d+/gpuid"):
        memory[files.text(found[0]), int(found[1])] = None
    for found in files.matching(rf"{_PROCESSES}/(\d{{1,7}})/vram_(\d+)"):
        if used := files.value(found[0], int):
            memory[found[2], int(found[1])] = valid_bytes(used)
    processes = defaultdict(list)
    for kfd_id, pid in sorted(memory):
        processes[kfd_id].append(Process(pid, memory[kfd_id, pid]))
    return processes


class Sample:
    """Where some fields are, found once from ALL_FILES, so that a sample reads only those."""

    def __init__(self, files: Files, fields: Collection[str]) -> None:
        gpus = find_gpus(files)
        if not gpus and not files.has(_MODULE):
            raise NodeFailure(Fault.NO_DRIVER, "no AMD driver: load the kernel module amdgpu, or use a GPU node")
        self.fields = fields
        self.patterns = list(_PROCESS_FILES if "processes" in fields else ())
        self._driver = files.text(f"{_MODULE}/version") or None
        self._cards = []
        for index, gpu in enumerate(gpus):
            # A card's sensors are given to its first partition alone, so that a sum counts them once.
            every = _paths(gpu.folder, files) if gpu.folder and not gpu.partition else {}
            paths = {name: every[name] for name in every if name in fields}
            self._cards.append((gpu, _identity(index, gpus, files), paths))
            self.patterns += [*(path for some in paths.values() for path in some), f"{gpu.folder}/{_POWER_STATE}"]

    def read(self, files: Files) -> NodeReading:
        processes = _processes(files) if files.has(_PROCESSES) else None
        cards: list[DeviceReading] = []
        for gpu, identity, paths in self._cards:
            cards.append(card := to_card(identity | _values(gpu, paths, files)))
            if processes is not None and gpu.kfd_id:
                card.processes = processes.get(gpu.kfd_id, [])
        return NodeReading("", time.time(), cards, self._driver, vendor="amd")


def read_node(files: Files) -> NodeReading:
    """From ALL_FILES. Raises NodeFailure."""
    return Sample(files, _FIELDS).read(files)
