"""Joins collectors, schedule and delivery. A head node and a GPU node differ only in their config."""

import os
import threading
import time
from typing import TYPE_CHECKING

from exporter.agent import tasks as wiring
from exporter.agent.config import Config
from exporter.agent.runner import Runner, close_all, run_once, runners
from exporter.collectors.internal.collector import internal_task
from exporter.core.config.load import check_secrets
from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure, ProcessLimit

if TYPE_CHECKING:
    from exporter.core.scheduler import Schedule
    from exporter.outputs.influxdb.output import InfluxOutput


def _spread(config: Config) -> float:
    """Thousands of GPU nodes collect at the same instant, so each delays its write by its own part of this."""
    on_node = config.gpu and config.gpu.local and not (config.slurm and config.slurm.collect)
    return config.gpu.interval or config.interval if config.gpu and on_node else 0


class Daemon:
    """Prints its points if the config has no `[influxdb]`. Starting or stopping twice is harmless, from any thread."""

    def __init__(self, config: Config, context: Context, wire: wiring.Wire = wiring.tasks) -> None:
        check_secrets(*config.sections)
        self.output_closed = False
        self.output_failure: Failure | None = None  # a reader that has ended is none
        self._config = config
        self._context = context
        self._wire = wire
        self._switch = threading.Lock()
        self._printing = threading.Lock()
        self._unprinted: list[str] = []
        self._schedule: Schedule | None = None
        self._runners: list[Runner] = []
        self._last_stamp = 0.0  # of the runners that were halted last
        self._shipper: InfluxOutput | None = None

    def once(self) -> int:
        """One round, sent with any backlog. Returns the exit status."""
        try:
            self._open_shipper()
            self._runners = self._build(self._config)
            stamp = int(time.time())
            collected = run_once(self._runners[:-1], stamp)
            run_once(self._runners[-1:], stamp)  # the exporter's own figures count this round
            self._print(self._unprinted)
            stored = self._shipper.drain() if self._shipper else True
            for runner in self._runners:
                if isinstance(runner.failure, ProcessLimit):  # no thread could log it
                    raise runner.failure
            if any(isinstance(runner.failure, ConfigError) for runner in self._runners):
                return 2
            return 0 if collected and stored else 1
        finally:
            self._halt(Deadline(0))
            self._close_shipper(Deadline(1))

    def start(self) -> None:
        from exporter.core.scheduler import Schedule

        with self._switch:
            if not self._schedule:
                self._open_shipper()
                group = self._build(self._config)
                if self._shipper:
                    self._shipper.start()
                schedule = Schedule()
                schedule.start()
                self._schedule = schedule
                self._launch(group, schedule)

    def stop(self) -> None:
        """Takes 4 seconds at most. What is not sent by then stays in the spool."""
        with self._switch:
            deadline = Deadline(4)
            if self._schedule:
                self._schedule.stop()
                self._schedule = None
            self._halt(deadline.sooner(1))
            self._close_shipper(deadline.sooner(1.5))

    def reload(self, config: Config) -> None:
        """Go on with another config. After a ConfigError the old one is still running."""
        if config.state_dir != self._config.state_dir or bool(config.influxdb) != bool(self._config.influxdb):
            raise ConfigError("changing state_dir, or adding or removing [influxdb], needs a restart")
        check_secrets(*config.sections)
        with self._switch:
            group = self._build(config)
            if self._shipper and config.influxdb:
                self._shipper.reconfigure(config.influxdb, config.spool, spread=_spread(config))
            self._config = config
            if self._schedule:
                self._schedule.replace(())
                self._halt(Deadline(1))
                self._launch(group, self._schedule)

    def release(self) -> None:
        """Let go of the GPUs for a while."""
        for runner in self._runners:
            if runner.task.release:
                runner.task.release()

    @property
    def collecting(self) -> bool:
        return bool(self._schedule) and not any(runner.stalled for runner in self._runners)

    def _open_shipper(self) -> None:
        if self._config.influxdb:
            from exporter.outputs.influxdb.output import InfluxOutput

            spread = 0 if self._context.once else _spread(self._config)
            self._shipper = InfluxOutput(self._config.influxdb, self._config.spool, self._context, spread=spread)

    def _close_shipper(self, deadline: Deadline) -> None:
        if self._shipper:
            self._shipper.stop(deadline)
            self._shipper = None

    def _build(self, config: Config) -> list[Runner]:
        tasks = [*self._wire(config, self._context), internal_task(config.interval, self._context, self._shipper)]
        # A single round is printed once it is over, so that a slow reader, such as a pager, is not cut off mid-line.
        show = self._unprinted.extend if self._context.once else self._print
        return runners(tasks, self._context, config.cluster, self._shipper.submit if self._shipper else show)

    def _launch(self, group: list[Runner], schedule: "Schedule") -> None:
        self._runners = group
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

    def _print(self, lines: list[str]) -> None:
        data = memoryview("\n".join([*lines, ""]).encode())
        with self._printing:
            try:
                # Unbuffered, so that a reader who has stopped cannot block our exit. Nothing may follow a cut line.
                while data and not self.output_closed:
                    data = data[os.write(1, data) :]
            except OSError as error:
                if not isinstance(error, BrokenPipeError):
                    self.output_failure = Failure(
                        f"cannot print the points ({error.strerror}): check where stdout goes"
                    )
                self.output_closed = True
