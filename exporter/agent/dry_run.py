"""One dry round of the real collectors, kept as points: what `check` judges and `status` shows."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

from exporter.agent.config import Config
from exporter.agent.runner import close_all, run_once, runners
from exporter.agent.tasks import Wire
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.failure_log import FailureLog
from exporter.core.points import Measurement, Point
from exporter.outputs.memory import MemoryOutput

Row = dict[str, Any]


class Result(NamedTuple):
    task: Task
    points: list[Point]
    error: Failure | None
    duration: float

    def rows(self, measurement: Measurement) -> list[Row]:
        """Each point's tags, and all the declared fields, with None for the absent ones."""
        blank: Row = dict.fromkeys(measurement.fields)
        return [
            blank | point.named_tags | dict(point.fields) | {"time": point.time}
            for point in self.points
            if point.measurement is measurement
        ]


class Survey(NamedTuple):
    results: list[Result]
    warnings: dict[str, str]  # by subject: what the daemon would log, beside the collectors' own failures

    def rows(self, measurement: Measurement) -> list[Row]:
        return [row for result in self.results for row in result.rows(measurement)]


class _Gathered(FailureLog):
    def __init__(self) -> None:
        self.causes: dict[str, str] = {}

    def failing(self, subject: str, cause: str) -> None:
        self.causes[subject] = cause

    def working(self, subject: str) -> None:
        pass


def survey(config: Config, context: Context, wire: Wire) -> Survey:
    failure_log = _Gathered()
    context = replace(context, failure_log=failure_log)
    tasks = wire(config, context)
    output = MemoryOutput()
    group = runners(tasks, context, [output])
    try:
        run_once(group, int(time.time()))
    finally:
        close_all(group, Deadline(0))
        context.children.end_all()
    results = [Result(one.task, output.points[one.task.label], one.failure, one.duration) for one in group]
    labels = {task.label for task in tasks}
    return Survey(results, {subject: cause for subject, cause in failure_log.causes.items() if subject not in labels})
