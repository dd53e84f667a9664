"""The samples for the charts: all of a short run, and the minimum, mean and maximum of each span of a long one."""

from typing import Any

import numpy as np

from exporter.recording.analysis.devices import METRICS, Device
from exporter.recording.analysis.series import Indices, Timeline
from exporter.recording.storage.table import Values

_MAX_SPANS = 48_000  # about 3.5 MB
_MAX_DEVICE_SPANS = 12_000


def spans_per_device(devices: int) -> int:
    return max(20, min(_MAX_DEVICE_SPANS, _MAX_SPANS // max(devices, 1)))


def _for_json(values: Values, decimals: int) -> list[float | None]:
    """Whole numbers lose their ".0", to keep the page small."""
    return [
        None if value != value else int(value) if value % 1 == 0 else value for value in values.round(decimals).tolist()
    ]


def _split(timeline: Timeline, spans: int) -> tuple[Indices, Indices]:
    """The first sample of each span, and the first after each gap. No span holds one of those gaps."""
    count = timeline.times.size
    resumed = np.flatnonzero(timeline.gap_after[:-1]) + 1
    if count > spans:
        lengths = timeline.times[resumed] - timeline.times[resumed - 1]
        resumed = np.sort(resumed[np.argsort(-lengths)[: spans // 10]])
    return np.union1d(np.arange(0, count, -(-count // spans)), resumed), resumed


def series(device: Device, spans: int) -> dict[str, Any]:
    times = device.timeline.times
    if not times.size:
        return {"times": [], "resumed": [], "metrics": {}}
    firsts, resumed = _split(device.timeline, spans)
    sizes = np.diff(firsts, append=times.size)
    metrics = {}
    for metric in METRICS[device.kind]:
        if metric.column in device.summary.statistics:
            values = device.values(metric.column) * metric.scale
            known = np.add.reduceat(~np.isnan(values), firsts, dtype=np.intp)
            lines = {"mean": np.add.reduceat(np.nan_to_num(values), firsts) / np.where(known, known, np.nan)}
            if firsts.size < times.size:
                lines |= {"least": np.fmin.reduceat(values, firsts), "greatest": np.fmax.reduceat(values, firsts)}
            metrics[metric.column] = {name: _for_json(line, metric.decimals + 1) for name, line in lines.items()}
    return {
        "times": _for_json(np.add.reduceat(times, firsts) / sizes, 3 if times[-1] < 3600 else 1),
        "resumed": np.searchsorted(firsts, resumed).tolist(),
        "metrics": metrics,
        "capacity": float(np.nan_to_num(device.memory("total")).max()) / 1024,
    }
