"""The figures of a recording, as the public API gives them."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Statistics:
    """Statistics of one column's known samples. The median and the 95th percentile are values that were read."""

    mean: float
    median: float
    p95: float
    peak: float


@dataclass(frozen=True, kw_only=True)
class DeviceSummary:
    """One GPU, the host, or the command's process tree."""

    model: str | None
    samples: int
    energy_wh: float | None
    statistics: Mapping[str, Statistics]  # by CSV column, such as "utilization_pct"; absent if it was never known


@dataclass(frozen=True, kw_only=True)
class Summary:
    duration_s: float
    energy_wh: float | None  # of all GPUs that report energy; None if none does
    energy_complete: bool  # False if a part of some GPU's energy is not known, so the true total is higher
    gpus: Mapping[int, DeviceSummary]  # by nvidia-smi's index
    host: DeviceSummary | None
    command: DeviceSummary | None
