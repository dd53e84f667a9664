"""The `[gpu]` section."""

from dataclasses import dataclass
from typing import Annotated, Literal

from exporter.settings import Key, Polled


@dataclass(frozen=True, kw_only=True)
class GpuSettings(Polled):
    source: Annotated[Literal["nvml", "nvidia-smi", "ssh", "files"], Key("How the cards are read.")] = "nvml"

    @property
    def local(self) -> bool:
        return self.source in ("nvml", "nvidia-smi")
