"""The backends that read this host's devices, by their `source` in the config."""

import os
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from exporter.core.deadline import Deadline
from exporter.core.process import Children
from exporter.core.state import State
from exporter.sources.devices.nvidia.nvml import NoLibrary, NvmlReader
from exporter.sources.devices.nvidia.smi import SmiReader
from exporter.sources.devices.records import NodeReading


class BackendOptions(NamedTuple):
    children: Children
    state: State
    nvidia_smi: str
    xids: bool  # listen for the driver's error events


class DeviceBackend(Protocol):
    """Creating one starts nothing. One thread reads; any may close."""

    @property
    def resident(self) -> bool:
        """It holds the driver open, so that a read costs next to nothing."""

    def read(self, deadline: Deadline, only: Collection[str] | None = None) -> NodeReading:
        """The cards that this process may see: in a Slurm job with device limits, the job's. `node` is empty.

        `only` names the wanted fields of DeviceReading, which makes a read cheaper; uuid, index, bus_id and model
        always come. Raises NodeFailure if there is no driver, or it fails or hangs; the next read starts afresh.
        """

    def close(self) -> None:
        """Release the driver. A later read opens it again."""


class _NvmlOrSmi:
    """NVML, or nvidia-smi where only that can find the library."""

    def __init__(self, options: BackendOptions) -> None:
        self._chosen = BACKENDS["nvml"](options)
        self._smi = BACKENDS["nvidia-smi"](options)
        self._program = options.nvidia_smi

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


BACKENDS: Mapping[str, Callable[[BackendOptions], DeviceBackend]] = {
    "auto": _NvmlOrSmi,
    "nvml": lambda options: NvmlReader(options.children, options.state, xids=options.xids),
    "nvidia-smi": lambda options: SmiReader(options.children, options.state, options.nvidia_smi),
}


def local_reader(
    source: str = "auto",
    *,
    children: Children | None = None,
    state: State | None = None,
    nvidia_smi: str = "nvidia-smi",
    xids: bool = False,
) -> DeviceBackend:
    """Without `children` and `state`, nothing is kept on disk."""
    state = state or State(Path(os.devnull), dry=True)
    return BACKENDS[source](BackendOptions(children or Children(state), state, nvidia_smi, xids))
