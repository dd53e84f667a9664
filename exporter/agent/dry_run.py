"""One round of the real collectors that stores nothing, for `check` and `status`."""

import time
from dataclasses import replace
from typing import NamedTuple

from exporter.agent.config import Config
from exporter.agent.runner import close_all, run_once, runners
from exporter.agent.tasks import BuildTasks
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.failure_log import FailureLog
from exporter.core.points import Measurement, Point, Row
from exporter.outputs.memory import MemoryOutput


class Result(NamedTuple):
    task: Task
    points: list[Point]
    error: Failure | None
    duration: float


class DryRun(NamedTuple):
    results: list[Result]
    warnings: dict[str, str]  # by subject: what the daemon would log, beside the collectors' own failures

    def rows(self, measurement: Measurement) -> list[Row]:
        return [row for result in self.results for row in measurement.rows(result.points)]


class _FailureList(FailureLog):
    def __init__(self) -> None:
        self.causes: dict[str, str] = {}

    def failing(self, subject: str, cause: str) -> None:
        self.causes[subject] = cause

    def working(self, subject: str) -> None:
        pass


def dry_run(config: Config, context: Context, build: BuildTasks) -> DryRun:
    failures, output = _FailureList(), MemoryOutput()
    context = replace(context, failure_log=failures, trial=True)
    group = runners([replace(task, reports_health=False) for task in build(config, context)], context, [output])
    try:
        run_once(group, int(time.time()))
    finally:
        close_all(group, Deadline(0))
        context.children.end_all()
    results = [Result(one.task, output.points[one.task.label], one.failure, one.duration) for one in group]
    return DryRun(
        results, {subject: cause for subject, cause in failures.causes.items() if subject not in output.points}
    )
