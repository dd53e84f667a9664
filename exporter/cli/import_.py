"""`cluster-exporter import`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import Duration, Time, config_option, timeout_option, until_option, window_of
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.core.wording import count, local_minute, span

if TYPE_CHECKING:
    from exporter.agent.importer.run import Status

_EXAMPLES = """\b
Examples:
  cluster-exporter import --since 2020-01-01
  cluster-exporter import --since 90d --pause 5s     easier on a busy slurmdbd

It goes from the newest job to the oldest, and may run beside the daemon.
After an interruption, the same command goes on where it stopped.
Importing a period twice doubles nothing."""

_LOG_SECONDS = 30  # between lines of progress, where they cannot replace each other


class _ProgressLine:
    def __init__(self) -> None:
        self.last: Status | None = None
        self._began, self._next = time.monotonic(), Deadline(0)
        self._terminal = sys.stderr.isatty()

    def show(self, status: "Status") -> None:
        self.last = status
        if not self._terminal and not self._next.passed:
            return
        self._next, took = Deadline(_LOG_SECONDS), time.monotonic() - self._began
        left = f", about {span(took * (1 - status.done) / (status.done - status.resumed))} left" * (took > 5)
        text = f"{status.done:.0%}: back to {local_minute(status.reached)}, {count(status.jobs, 'job')}{left}"
        click.echo(f"\r{text}\x1b[K" if self._terminal else text, nl=not self._terminal, err=True)

    def close(self) -> None:
        if self._terminal and self.last:
            click.echo(err=True)


@click.command(name="import", epilog=_EXAMPLES)
@config_option
@click.option("--since", type=Time(), required=True, help="A date, a date and time, or a duration ago.")
@until_option
@click.option("--pause", type=Duration(), default="0s", help="Wait this long before each day's query.")
@click.option("--restart", is_flag=True, help="Do again what an interrupted import has done.")
@timeout_option("15m", "Timeout for each query to Slurm.")
def command(
    config_path: Path | None, since: float, until: float | None, pause: float, restart: bool, timeout: float
) -> None:
    """Load past jobs and usage from slurmdbd into InfluxDB."""
    from exporter.agent.importer.periods import Pace
    from exporter.agent.importer.run import Importer
    from exporter.cli.site import open_history
    from exporter.core.context import Context

    window = window_of(since, until)
    config, history_of = open_history(config_path)
    if not config.influxdb:
        raise ConfigError("import needs a config with [influxdb]: pass the exporter's config with --config")
    context, line = Context.open(config.state_dir, once=True, interactive=True), _ProgressLine()
    importer = Importer(history_of(context), config, config.influxdb, context)
    try:
        status = importer.run(window, Pace(timeout, pause), restart=restart, show=line.show)
    except (Failure, KeyboardInterrupt) as error:
        line.close()
        if line.last:
            click.echo(f"Stored back to {local_minute(line.last.reached)}. Run it again to go on from there.", err=True)
        raise error if isinstance(error, Failure) else SystemExit(130) from None
    line.close()
    earlier = f" An earlier run had stored {status.resumed:.0%} of that period." if status.resumed > 0 else ""
    period = f"from {local_minute(status.start)} to {local_minute(status.end)}"
    click.echo(f"Stored {count(status.jobs, 'job')} and the hourly usage {period}.{earlier}")
