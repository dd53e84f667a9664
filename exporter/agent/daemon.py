"""Joins the collectors, the schedule and the outputs. A head node and a GPU node differ only in their config."""

import threading
import time
from typing import TYPE_CHECKING

from exporter.agent.config import Config
from exporter.agent.rollups.task import rollup_tasks
from exporter.agent.runner import Runner, close_all, run_once, runners
from exporter.agent.tasks import BuildTasks, build_tasks
from exporter.collectors.internal.collector import internal_task
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, ProcessLimit
from exporter.outputs.stdout import StdoutOutput

if TYPE_CHECKING:
    from exporter.core.scheduler import Schedule
    from exporter.outputs.influxdb.router import Router
    from exporter.outputs.prometheus.output import PrometheusOutput


def _jitter(tasks: list[Task]) -> float:
    return max((task.jitter for task in tasks), default=0)


def _fixed(config: Config) -> tuple[object, ...]:
    """What a reload cannot change."""
    return config.state_dir, bool(config.influxdb), config.prometheus and [config.prometheus.served_at]


class Daemon:
    """Prints its points if the config has no output. Starting or stopping twice is harmless, from any thread."""

    def __init__(self, config: Config, context: Context, build: BuildTasks = build_tasks) -> None:
        config.check_secrets()
        self.stdout = StdoutOutput(config.cluster, buffered=context.once)
        self._config = config
        self._context = context
        self._build = build
        self._switch = threading.Lock()
        self._schedule: Schedule | None = None
        self._runners: list[Runner] = []
        self._last_stamp = 0.0  # of the runners that were halted last
        self._influxdb: Router | None = None
        self._prometheus: PrometheusOutput | None = None

    def once(self) -> int:
        """One round, sent with any backlog. Returns the exit status."""
        try:
            self._open_outputs(tasks := self._tasks(self._config))
            self._runners = self._runners_of(tasks)
            stamp = int(time.time())
            collected = run_once(self._runners[:-1], stamp)
            run_once(self._runners[-1:], stamp)  # the exporter's own figures count this round
            stored = [output.flush() for output in self._outputs]
            for runner in self._runners:
                if isinstance(runner.failure, ProcessLimit):  # no thread could log it
                    raise runner.failure
            if any(isinstance(runner.failure, ConfigError) for runner in self._runners):
                return 2
            return 0 if collected and all(stored) else 1
        finally:
            self._halt(Deadline(0))
            self._close_outputs(Deadline(1))

    def start(self) -> None:
        from exporter.core.scheduler import Schedule

        with self._switch:
            if not self._schedule:
                self._open_outputs(tasks := self._tasks(self._config))
                if self._prometheus:
                    self._prometheus.start()
                if self._influxdb:
                    self._influxdb.start()
                schedule = Schedule()
                schedule.start()
                self._schedule = schedule
                self._launch(tasks, schedule)

    def stop(self) -> None:
        """Takes 4 seconds at most. What is not sent by then stays in the spool."""
        with self._switch:
            deadline = Deadline(4)
            if self._schedule:
                self._schedule.stop()
                self._schedule = None
            self._halt(deadline.sooner(1))
            self._close_outputs(deadline.sooner(1.5))

    def reload(self, config: Config) -> None:
        """Go on with another config. After a ConfigError the old one is still running."""
        if _fixed(config) != _fixed(self._config):
            raise ConfigError(
                "changing state_dir or prometheus.listen, or adding or removing [influxdb] or [prometheus], "
                "needs a restart"
            )
        config.check_secrets()
        with self._switch:
            tasks = self._tasks(config)
            if self._prometheus and config.prometheus:
                self._prometheus.reconfigure(config.prometheus)
            if self._influxdb and config.influxdb:
                self._influxdb.reconfigure(config.influxdb, config.spool, jitter=_jitter(tasks))
            self._config = config
            if self._schedule:
                self._schedule.replace(())
                self._halt(Deadline(1))
                self._launch(tasks, self._schedule)

    def release(self) -> None:
        """Release the GPUs for a while, so that they can be reset."""
        for runner in self._runners:
            if runner.task.release:
                runner.task.release()

    @property
    def collecting(self) -> bool:
        return bool(self._schedule) and not any(runner.stalled for runner in self._runners)

    def _tasks(self, config: Config) -> list[Task]:
        """A collector of events would move on past those that nothing has stored."""
        only_prometheus = config.prometheus and not config.influxdb
        return [task for task in self._build(config, self._context) if not (task.only_events and only_prometheus)]

    def _open_outputs(self, tasks: list[Task]) -> None:
        if self._config.influxdb:
            from exporter.outputs.influxdb.router import Router

            jitter = 0 if self._context.once else _jitter(tasks)
            self._influxdb = Router(self._config.influxdb, self._config.spool, self._context, jitter=jitter)
        if (settings := self._config.prometheus) and (settings.textfile or not self._context.once):
            from exporter.outputs.prometheus.output import PrometheusOutput

            self._prometheus = PrometheusOutput(settings, self._context)

    @property
    def _outputs(self) -> "list[PrometheusOutput | Router | StdoutOutput]":
        return [output for output in (self._prometheus, self._influxdb) if output] or [self.stdout]

    def _close_outputs(self, deadline: Deadline) -> None:
        for output in self._outputs:
            output.close(deadline)
        self._influxdb = self._prometheus = None

    def _runners_of(self, tasks: list[Task]) -> list[Runner]:
        for output in (outputs := self._outputs):
            output.cluster = self._config.cluster
        own = [*rollup_tasks(self._config, self._context), internal_task(self._config.interval, self._context, outputs)]
        group = runners([*tasks, *own], self._context, outputs)
        if self._prometheus:
            self._prometheus.expect([runner.task.label for runner in group])
            for runner in group:
                runner.on_end = self._prometheus.round_ended
        return group

    def _launch(self, tasks: list[Task], schedule: "Schedule") -> None:
        self._runners = group = self._runners_of(tasks)
        stamp: float = int(time.time())
        if stamp <= self._last_stamp < stamp + 1:  # points of the same time would replace those of that round
            stamp = round(self._last_stamp + 0.001, 3)
        for runner in group:
            runner.begin(stamp)
        schedule.replace([(runner.task.interval, runner.begin) for runner in group])

    def _halt(self, rounds_end: Deadline) -> None:
        group, self._runners = self._runners, []
        close_all(group, rounds_end)
        self._last_stamp = max((runner.stamp or 0 for runner in group), default=self._last_stamp)
        self._context.children.end_all()
