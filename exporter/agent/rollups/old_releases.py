"""The rollups of cluster-wide figures for hours that lack them, such as those that release 0.1.0 stored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from exporter.collectors.gpu.cluster import CLUSTER, ENERGY, SUMS
from exporter.collectors.gpu_jobs.measurements import CLUSTER as JOBS
from exporter.collectors.slurm.nodes import POWER
from exporter.core.points import Measurement, Point
from exporter.core.times import HOUR
from exporter.store.rollup import SECONDS, hourly

_VIEW = ("0.1.0",)  # a card's points do not say who read it


class MissingTotals:
    def __init__(self) -> None:
        self._totals: defaultdict[tuple[Measurement, float, tuple[str | None, ...]], dict[str, float]]
        self._totals = defaultdict(dict)
        self._present: set[tuple[str, float]] = set()

    def _add(self, total: Measurement, time: float, tags: tuple[str | None, ...], values: Mapping[str, float]) -> None:
        sums = self._totals[total, time, tags]
        for name, value in values.items():
            sums[name] = max(sums.get(name, value), value) if name == "temperature_peak" else sums.get(name, 0) + value

    def add(self, rollup: Point) -> None:
        name, time = rollup.measurement.name, rollup.time
        fields: Any = rollup.fields
        seconds = fields.get(SECONDS, 0)
        rounds = seconds / 60
        if name == "gpu_card":
            sums = {key: fields[key] for key in ("temperature_peak",) if key in fields}
            for field, (total, count) in SUMS.items():
                sums |= {total: fields[field] * rounds, count: rounds} if field in fields else {}
            self._add(CLUSTER, time, _VIEW, sums)
            self._add(ENERGY, time, _VIEW, {"energy": fields["power_mean"] * seconds} if "power_mean" in fields else {})
        elif name == "gpu_jobs_all":
            self._add(JOBS, time, rollup.tags, {key: fields[key] * rounds for key in JOBS.fields if key in fields})
        elif name == "slurm_node" and "power" in fields:
            self._add(POWER, time, (), {"power": fields["power"] * seconds / HOUR})
        elif name in (CLUSTER.name, ENERGY.name, JOBS.name, POWER.name):
            self._present.add((name, time))

    def points(self) -> Iterator[Point]:
        for (total, time, tags), sums in self._totals.items():
            if (total.name, time) not in self._present:
                yield Point(hourly(total), time, tags, sums)
