"""The backends that read this host's devices, by their `source` in the config."""

import os
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from exporter.core.deadline import Deadline
from exporter.core.process import Children
from exporter.core.state import State
from exporter.sources.devices.detect import host_vendor
from exporter.sources.devices.nvidia.nvml import NoLibrary, NvmlReader
from exporter.sources.devices.nvidia.smi import SmiReader
from exporter.sources.devices.records import Fault, NodeFailure, NodeReading


class BackendOptions(NamedTuple):
    children: Children
    state: State
    nvidia_smi: str
    npu_smi: str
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


class _AnyVendor:
    """It looks again for as long as there is no driver, since that may be loaded after we start."""

    def __init__(self, options: BackendOptions) -> None:
        self._options = options
        self._chosen: DeviceBackend | None = None

    @property
    def resident(self) -> bool:
        return bool(self._chosen and self._chosen.resident)

    def read(self, deadline: Deadline, only: Collection[str] | None = None) -> NodeReading:
        self._chosen = self._chosen or BACKENDS[host_vendor(self._options.npu_smi)](self._options)
        try:
            return self._chosen.read(deadline, only)
        except NodeFailure as failure:
            if failure.fault is Fault.NO_DRIVER:
                self.close()
                self._chosen = None
            raise

    def close(self) -> None:
        if chosen := self._chosen:
            chosen.close()


def _amd(options: BackendOptions) -> DeviceBackend:
    from exporter.sources.devices.amd.reader import AmdReader

    return AmdReader(options.children)


def _ascend(options: BackendOptions) -> DeviceBackend:
    from exporter.sources.devices.ascend.reader import AscendReader

    return AscendReader(options.children, options.npu_smi)


BACKENDS: Mapping[str, Callable[[BackendOptions], DeviceBackend]] = {
    "auto": _AnyVendor,
    "amd": _amd,
    "ascend": _ascend,
    "nvidia": _NvmlOrSmi,
    "nvml": lambda options: NvmlReader(options.children, options.state, xids=options.xids),
    "nvidia-smi": lambda options: SmiReader(options.children, options.state, options.nvidia_smi),
}


def local_reader(
    source: str = "auto",
    *,
    children: Children | None = None,
    state: State | None = None,
    nvidia_smi: str = "nvidia-smi",
    npu_smi: str = "npu-smi",
    xids: bool = False,
) -> DeviceBackend:
    """Without `children` and `state`, nothing is kept on disk."""
    state = state or State(Path(os.devnull), dry=True)
    return BACKENDS[source](BackendOptions(children or Children(state), state, nvidia_smi, npu_smi, xids))
