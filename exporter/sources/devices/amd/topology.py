"""Which GPUs there are. KFD, the driver's compute part, has one node for each; DRM has each card's sensors."""

import re
from collections import Counter
from typing import NamedTuple

from exporter.sources.devices.amd.files import Files
from exporter.sources.devices.values import bus_id

CARDS, NODES = "class/drm/card*/device", "class/kfd/kfd/topology/nodes"
FILES = (
    *(f"{CARDS}/{name}" for name in ("uevent", "unique_id", "product_name", "current_compute_partition")),
    *(f"{NODES}/*/{name}" for name in ("gpu_id", "properties")),
)


class Gpu(NamedTuple):
    bus_id: str  # of its card
    partition: int
    folder: str | None  # of its card's sensors
    unique_id: str | None  # of its card
    kfd_node: int | None = None
    kfd_id: str | None = None
    minor: int | None = None


def _unique_id(text: str, base: int) -> str | None:
    try:
        return f"{number:016x}" if (number := int(text, base)) else None
    except ValueError:
        return None


def _cards(files: Files) -> dict[str, Gpu]:
    cards = {}
    for found in files.matching(r"(class/drm/card\d+/device)/uevent"):
        event = files.text(found[0])
        if "DRIVER=amdgpu" in event.split() and (address := bus_id(event.partition("PCI_SLOT_NAME=")[2])):
            cards[address] = Gpu(address, 0, found[1], _unique_id(files.text(f"{found[1]}/unique_id"), 16))
    return cards


def find_gpus(files: Files) -> list[Gpu]:
    """By PCI address, as ROCm's tools and Slurm's AutoDetect order them. KFD hides those that a cgroup denies."""
    cards, gpus = _cards(files), []
    for found in files.matching(rf"({NODES}/(\d+))/properties"):
        keys = {key: int(value) for key, value in re.findall(r"(\w+) (\d{1,20})", files.text(found[0]))}
        if not keys.get("simd_count"):  # a CPU
            continue
        location = keys.get("location_id", 0)
        slot, function = f"{keys.get('domain', 0):04x}:{location >> 8 & 255:02x}:{location >> 3 & 31:02x}", location & 7
        # A partition's number is in the place of the PCI function.
        address, partition = (f"{slot}.{function}", 0) if f"{slot}.{function}" in cards else (f"{slot}.0", function)
        card = cards.get(address) or Gpu(address, 0, None, None)
        unique_id = card.unique_id or _unique_id(str(keys.get("unique_id")), 10)
        kfd_id, minor = files.text(f"{found[1]}/gpu_id") or None, keys.get("drm_render_minor")
        gpus.append(Gpu(address, partition, card.folder, unique_id, int(found[2]), kfd_id, minor))
    denied = any(path.startswith(NODES) and files.has(path) for path in files.errors)
    gpus = gpus if gpus or denied else list(cards.values())
    owners = Counter(unique_id for unique_id, _ in {(gpu.unique_id, gpu.bus_id) for gpu in gpus})
    gpus = [gpu if owners[gpu.unique_id] == 1 else gpu._replace(unique_id=None) for gpu in gpus]
    return sorted(gpus, key=lambda gpu: (gpu.bus_id, gpu.partition))


def is_partitioned(gpu: Gpu, gpus: list[Gpu], files: Files) -> bool:
    mode = files.text(f"{gpu.folder}/current_compute_partition")
    return mode not in ("", "SPX") or any(other.partition and other.bus_id == gpu.bus_id for other in gpus)
