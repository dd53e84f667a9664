"""The part of the NVML worker that reads GPU performance monitoring (GPM), which cards have from Hopper on.

A value is the mean between two samples. Each card and GPU instance keeps its last sample for the next reading.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import pynvml as nvml

# NVML's ids, by field of Activity. NVLink's two directions are in the opposite order to those of PCIe.
_INSTANCE_METRICS = {"utilization": 1, "sm_activity": 2, "tensor_activity": 5, "dram_activity": 10}
_CARD_METRICS = _INSTANCE_METRICS | {"pcie_tx": 20, "pcie_rx": 21, "nvlink_rx": 60, "nvlink_tx": 61}
_LEAST_SECONDS = 0.2  # between two samples; the driver refreshes its counters every 0.1 s


class Target(NamedTuple):
    """A card, or one GPU instance of it."""

    card: int  # its index
    gpu_instance: int | None = None
    uuid: str | None = None  # of an instance, since a new one may get the id of an old one


class _Sample(NamedTuple):
    buffer: object
    taken: float


def is_supported(handle: object) -> bool:
    try:
        return bool(nvml.nvmlGpmQueryDeviceSupport(handle).isSupportedDevice)
    except nvml.NVMLError:
        return False


def _free(buffer: object) -> None:
    with suppress(nvml.NVMLError):
        nvml.nvmlGpmSampleFree(buffer)


def _sample(target: Target, handle: object) -> _Sample | None:
    buffer = None
    try:
        buffer = nvml.nvmlGpmSampleAlloc()
        if target.gpu_instance is None:
            nvml.nvmlGpmSampleGet(handle, buffer)
        else:
            nvml.nvmlGpmMigSampleGet(handle, target.gpu_instance, buffer)
    except nvml.NVMLError:
        if buffer is not None:
            _free(buffer)
        return None
    return _Sample(buffer, time.monotonic())


def _metrics(ids: Mapping[str, int], older: _Sample, newer: _Sample) -> dict[str, float]:
    request = nvml.c_nvmlGpmMetricsGet_t()
    request.version, request.numMetrics = nvml.NVML_GPM_METRICS_GET_VERSION, len(ids)
    request.sample1, request.sample2 = older.buffer, newer.buffer
    slots = dict(zip(ids, request.metrics, strict=False))
    for name, slot in slots.items():
        slot.metricId, slot.nvmlReturn = ids[name], nvml.NVML_ERROR_UNKNOWN  # or an unfilled slot would read as 0
    try:
        nvml.nvmlGpmMetricsGet(request)
    except nvml.NVMLError:
        return {}
    return {name: slot.value for name, slot in slots.items() if slot.nvmlReturn == nvml.NVML_SUCCESS}


class Gpm:
    def __init__(self) -> None:
        self._last: dict[Target, _Sample] = {}

    def read(self, handles: Mapping[Target, object]) -> dict[Target, tuple[dict[str, float], bool]]:
        """Each target's values, and whether they reach back to the last reading. New targets share one short wait."""
        kept, self._last = self._last, {}
        first = {target: _sample(target, handle) for target, handle in handles.items() if target not in kept}
        older = kept | {target: sample for target, sample in first.items() if sample}
        if older:
            time.sleep(max(max(sample.taken for sample in older.values()) + _LEAST_SECONDS - time.monotonic(), 0))
        found = {}
        for target, before in older.items():
            if target in handles and (now := _sample(target, handles[target])):
                self._last[target] = now
                ids = _CARD_METRICS if target.gpu_instance is None else _INSTANCE_METRICS
                found[target] = _metrics(ids, before, now), target in kept
            _free(before.buffer)
        return found

    def close(self) -> None:
        while self._last:
            _free(self._last.popitem()[1].buffer)
