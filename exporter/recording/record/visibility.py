"""Which of the cards that the driver shows are this job's, by the rules of CUDA_VISIBLE_DEVICES and its like.

With device cgroups the driver shows only the job's cards, and Slurm numbers them from 0. Without, it shows all,
and only the variable tells them apart. Either way a number is a position among the cards shown.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from exporter.core.errors import ConfigError, excerpt
from exporter.sources.devices.records import DeviceReading, MigInstance, Vendor

# The first is the one that we set for a child. The others would narrow it further.
VARIABLES: Mapping[Vendor, tuple[str, ...]] = {
    "nvidia": ("CUDA_VISIBLE_DEVICES",),
    "amd": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
    "ascend": ("ASCEND_RT_VISIBLE_DEVICES",),
}


class Slot(NamedTuple):
    """A card, or one MIG instance of it."""

    card: DeviceReading
    instance: MigInstance | None
    name: str  # what the variable must hold for a child to get this alone

    @property
    def label(self) -> str:
        return f"{self.card.index}:{self.instance.index}" if self.instance else str(self.card.index)


def parse_ids(text: str) -> list[str] | None:
    """`0,1`, `0-3` or UUIDs; None for `all`. Raises ValueError."""
    if text.strip().lower() == "all":
        return None
    ids: list[str] = []
    for word in re.findall(r"[^,\s]+", text):
        if span := re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", word):
            named = [str(index) for index in range(int(span[1]), int(span[2] or span[1]) + 1)]
        else:
            uuid = re.fullmatch(r"((?:GPU|MIG|NPU)-[\w/-]+)(@\S+)?", word, re.ASCII)  # a stored id may name its node
            named = [uuid[1]] if uuid else []
        if not named:
            raise ValueError(f"{excerpt(word, 60)!r} is not a GPU id: write all, indices such as 0,1 or 0-3, or UUIDs")
        ids += named
    if not ids or len(set(ids)) < len(ids):
        raise ValueError(f"{excerpt(text, 60)!r} must name each GPU once: write all, or indices such as 0,1")
    return ids


def select(
    cards: Sequence[DeviceReading], ids: Sequence[str] | None, env: Mapping[str, str], vendor: Vendor = "nvidia"
) -> list[Slot]:
    """This job's GPUs, or those of them that `ids` names by index or by UUID."""
    cards = sorted(cards, key=lambda card: card.runtime_order or 0)
    listed = [env[name] for name in VARIABLES[vendor] if name in env]
    own = _own(cards, env, listed[0] if listed else None)
    # HIP's variable, or else CUDA's, counts among the cards that ROCm's leaves. Slurm gives them all one value.
    if listed[1:] and listed[1] != listed[0] and "ROCR_VISIBLE_DEVICES" in env:
        narrowed = [slot.card for slot in _own([slot.card for slot in own], env, listed[1])]
        own = [slot for slot in own if slot.card in narrowed]
    if ids is None:
        return own
    # Outside a job the variable is a preference, and what is asked for by name wins over it.
    allowed = own if env.get("SLURM_JOB_ID") else _all(cards)
    chosen: list[Slot] = []
    for name in ids:
        found = [slot for slot in allowed if name == str(slot.card.index) or _named(slot, name)]
        if not found:
            known = ", ".join(dict.fromkeys(str(slot.card.index) for slot in allowed)) or "none"
            raise ConfigError(f"this {'job' if allowed is own else 'host'} has no GPU {name}; its GPUs are: {known}")
        chosen += [slot for slot in found if slot not in chosen]
    return chosen


def _slots(card: DeviceReading, name: str) -> list[Slot]:
    return [Slot(card, instance, instance.uuid) for instance in card.instances or []] or [Slot(card, None, name)]


def _all(cards: Sequence[DeviceReading]) -> list[Slot]:
    return [slot for position, card in enumerate(cards) for slot in _slots(card, str(position))]


def _named(slot: Slot, name: str) -> bool:
    """By a UUID or its start, or as MIG-GPU-UUID/GPU INSTANCE/COMPUTE INSTANCE, which older drivers use."""
    if old := re.fullmatch(r"MIG-(GPU-[^/]+)/([0-9]+)/[0-9]+", name):
        instance = slot.instance.gpu_instance if slot.instance else None
        return slot.card.uuid.startswith(old[1]) and instance in (None, int(old[2]))
    uuids = [slot.card.uuid, *([slot.instance.uuid] if slot.instance else [])]
    return len(name) > len("GPU-") and any(uuid.lower().startswith(name.lower()) for uuid in uuids)


def _own(cards: Sequence[DeviceReading], env: Mapping[str, str], listed: str | None) -> list[Slot]:
    in_job = bool(env.get("SLURM_JOB_ID"))
    if listed is None and in_job:
        listed = env.get("SLURM_STEP_GPUS") or env.get("SLURM_JOB_GPUS")
    if listed is None:
        return _all(cards)
    names = [name.strip() for name in listed.split(",")]
    positions = {name: int(name) for name in names if re.fullmatch(r"[0-9]{1,4}", name)}
    if in_job and len(positions) == len(names) >= len(cards):
        return _all(cards)  # a cgroup has hidden the rest, whichever numbers the variable uses
    own: list[Slot] = []
    for name in names:
        if name in positions:
            found = _slots(cards[positions[name]], name) if positions[name] < len(cards) else []
        else:
            found = [slot for card in cards for slot in _slots(card, card.uuid) if _named(slot, name)]
            if not found and name not in ("", "-1"):
                continue  # it may be a card that is lost, and the others are still the job's
        if not found:
            break  # as CUDA does
        own += [slot for slot in found if slot not in own]
    return own
