"""How each collector's rounds went: as points, and in `state_dir` for `status`."""

import time

import msgspec

from exporter.collectors.internal.collector import COLLECTOR
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.points import Point
from exporter.core.state import State, StateFile

_FORGET_SECONDS = 30 * 86400


class Health(msgspec.Struct):
    last_round: float = 0
    interval: float = 0
    ok: bool = False
    duration: float = 0
    points: int = 0
    skipped: int = 0
    last_success: float | None = None
    last_error: str | None = None
    last_error_time: float | None = None


def health_file(state: State, *, required: bool = False) -> StateFile[dict[str, Health]]:
    return state.file("health", dict[str, Health], required=required)


class HealthRecorder:
    def __init__(self, task: Task, context: Context) -> None:
        self._task = task
        self._tags = (task.name, context.host, task.room)
        self._file = health_file(context.state)

    def _update(self, skipped: int = 0, **changes: object) -> Health:
        with self._file.locked():
            known = self._file.load() or {}
            before = known.get(self._task.label, Health())
            after = msgspec.structs.replace(before, skipped=before.skipped + skipped, **changes)
            kept = {label: old for label, old in known.items() if time.time() - old.last_round < _FORGET_SECONDS}
            self._file.save(kept | {self._task.label: after})
        return after

    def skipped(self, stamp: float, rounds: int) -> Point:
        health = self._update(skipped=rounds, last_round=stamp, interval=self._task.interval)
        return COLLECTOR.point(stamp, *self._tags, skipped=health.skipped)

    def finished(self, stamp: float, duration: float, points: int, error: str | None) -> Point:
        outcome = {"last_success": stamp} if error is None else {"last_error": error, "last_error_time": stamp}
        health = self._update(
            0,
            last_round=stamp,
            interval=self._task.interval,
            ok=not error,
            duration=round(duration, 4),
            points=points,
            **outcome,
        )
        return COLLECTOR.point(stamp, *self._tags, **{key: getattr(health, key) for key in COLLECTOR.fields})
