"""A plain reader of this host's cards, for whoever needs one."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from exporter.core.deadline import Deadline
from exporter.core.process import Children
from exporter.core.state import State
from exporter.sources.devices.nvidia.nvml import NoLibrary, NvmlReader
from exporter.sources.devices.nvidia.smi import SmiReader
from exporter.sources.devices.records import NodeReading


class LocalReader(Protocol):
    """Building one starts nothing. One thread reads; any may close."""

    @property
    def resident(self) -> bool:
        """It holds the driver open, so that a read costs next to nothing."""

    def read(self, deadline: Deadline, only: Collection[str] | None = None) -> NodeReading:
        """The cards that this process may see: in a Slurm job with device limits, the job's. `node` is empty.

        `only` names the fields of Reading that are wanted, which makes a read cheaper; uuid, index, bus_id and model
        always come. Raises NodeFailure if there is no driver, or it fails or hangs; the next read starts afresh.
        """

    def close(self) -> None:
        """Let go of the driver. A later read opens it again."""


class _Automatic:
    """NVML, or nvidia-smi where only that can find the library."""

    def __init__(self, nvml: LocalReader, smi: LocalReader, program: str) -> None:
        self._chosen = nvml
        self._smi = smi
        self._program = program

    @property
    def resident(self) -> bool:
        return self._chosen.resident

    def read(self, deadline: Deadline, only: Collection[str] | None = None) -> NodeReading:
        try:
            return self._chosen.read(deadline, only)
        except NoLibrary:
            if not shutil.which(self._program):
                raise
        reading = self._smi.read(deadline, only)
        self._chosen = self._smi
        return reading

    def close(self) -> None:
        self._chosen.close()


def local_reader(
    source: str = "auto",
    *,
    children: Children | None = None,
    state: State | None = None,
    nvidia_smi: str = "nvidia-smi",
    xids: bool = False,
) -> LocalReader:
    """`source` is "auto", "nvml" or "nvidia-smi". Without `children` and `state`, nothing is kept on disk."""
    state = state or State(Path(os.devnull), dry=True)
    children = children or Children(state)
    nvml = NvmlReader(children, state, xids=xids)
    if source == "nvml":
        return nvml
    smi = SmiReader(children, state, nvidia_smi)
    return smi if source == "nvidia-smi" else _Automatic(nvml, smi, nvidia_smi)
