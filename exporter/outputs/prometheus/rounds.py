"""Keeps the points of each collector's last round, for as long as they are true."""

import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from exporter.core.contracts import Ended
from exporter.core.deadline import Deadline
from exporter.core.points import Measurement, Point
from exporter.core.state import State
from exporter.outputs.prometheus.totals import with_totals

Parts = dict[Measurement, Sequence[Point]]


class _Last(NamedTuple):
    parts: Parts
    health: Point | None
    fresh: Deadline | None  # None once it is stale


class LastRounds:
    def __init__(self, state: State) -> None:
        self._state = state
        # By task, measurement and tags, since Prometheus refuses a series that it is given twice.
        self._running: dict[str, defaultdict[Measurement, dict[tuple[str | None, ...], Point]]] = {}
        self._last: dict[str, _Last] = {}
        self._mutex = threading.Lock()

    def add(self, task: str, points: Sequence[Point]) -> None:
        with self._mutex:
            running = self._running.setdefault(task, defaultdict(dict))
            for point in (point for point in points if point.measurement.metrics):
                running[point.measurement][point.tags] = point

    def end(self, ended: Ended) -> None:
        task, health = ended.task, ended.health
        with self._mutex:
            running, before = self._running.pop(task.label, defaultdict(dict)), self._last.get(task.label)
        own = [one for one in running if not health or one is not health.measurement]
        parts = {one: with_totals(self._state, one, list(running[one].values())) for one in own}
        if ended.failed:
            parts = {one: points for one, points in parts.items() if one.metrics and one.metrics.health}
        elif task.may_pass and not parts and before:
            parts = before.parts
        with self._mutex:
            self._last[task.label] = _Last(parts, health, Deadline(ended.fresh_for))

    def restart(self, tasks: Collection[str]) -> None:
        """After a reload, which cuts rounds short and may remove tasks."""
        with self._mutex:
            self._running.clear()
            self._last = {task: last for task, last in self._last.items() if task in tasks}

    def current(self) -> tuple[dict[Measurement, list[Sequence[Point]]], float | None]:
        """By measurement, each task's points. And the seconds until the first of them are stale."""
        found: defaultdict[Measurement, list[Sequence[Point]]] = defaultdict(list)
        with self._mutex:
            for task, (parts, health, fresh) in self._last.items():
                if fresh and fresh.passed:
                    parts, health = {}, health and health._replace(fields={**health.fields, "ok": 0})
                    self._last[task] = _Last(parts, health, None)
                for measurement, points in (parts | ({health.measurement: [health]} if health else {})).items():
                    found[measurement].append(points)
            return found, min((last.fresh.remaining for last in self._last.values() if last.fresh), default=None)
