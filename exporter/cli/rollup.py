"""`cluster-exporter rollup`."""

import time
from contextlib import closing
from itertools import chain
from pathlib import Path

import click

from exporter.cli.options import Time, config_option, named_config, timeout_option, window_of
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.core.wording import count, local_minute

_EXAMPLES = """\b
Examples:
  cluster-exporter rollup                 all stored points that are not rolled up
  cluster-exporter rollup --since 90d

The exporter does the same by itself, a little at a time. This command may
run beside it. After an interruption, it goes on where it stopped."""

_LOG_SECONDS = 30
_STEP_SECONDS = 60


@click.command(name="rollup", epilog=_EXAMPLES)
@config_option
@click.option("--since", type=Time(), help="A date, a date and time, or a duration ago. Default: the oldest raw point.")
@timeout_option("20m", "Timeout for each step, which is an hour to a day of points.")
def command(config_path: Path | None, since: float | None, timeout: float) -> None:
    """Make the hourly rollups of stored points now."""
    from exporter.agent.config import load
    from exporter.agent.rollups.progress import progress_point
    from exporter.agent.rollups.roller import Roller
    from exporter.core.config.load import locate
    from exporter.core.context import Context
    from exporter.core.times import DAY, HOUR, hour_start
    from exporter.outputs.influxdb.direct import DirectWriter
    from exporter.store.store import Window

    if since is not None:
        window_of(since, None)
    config = load(locate(named_config(config_path)))
    if not config.influxdb or not (long_term := config.influxdb.long_term_target):
        raise ConfigError("rollup needs a config with [influxdb.long_term]: add it, and run `cluster-exporter setup`")
    now, host = time.time(), Context.open(config.state_dir, once=True, dry=True).host
    done, quiet = 0, Deadline(_LOG_SECONDS)
    step_seconds = min(_STEP_SECONDS, timeout / 4)
    with closing(Roller(config.influxdb, config.cluster, host, config.interval, step_seconds)) as roller:
        roller.open(now, Deadline(timeout))
        oldest = roller.oldest_raw(now, Deadline(timeout))
        start = since if since is not None else oldest or now
        days = range(hour_start(max(start, roller.hours.start)), int(roller.hours.end), DAY)
        late = (hours for day in days for hours in roller.late_hours(Window(day, day + DAY), Deadline(timeout)))
        try:
            for hours in chain(roller.new_hours(now), late, roller.old_hours(start)):
                roller.roll(hours, Deadline(timeout))
                done += round(hours.end - hours.start) // HOUR
                if quiet.passed:
                    quiet = Deadline(_LOG_SECONDS)
                    click.echo(f"{count(done, 'hour')} done, now at {local_minute(hours.start)}", err=True)
        except (Failure, KeyboardInterrupt) as error:
            if done:
                click.echo(f"Rolled up {count(done, 'hour')}. Run it again to go on from there.", err=True)
            raise error if isinstance(error, Failure) else SystemExit(130) from None
    with closing(DirectWriter(config.influxdb, config.cluster)) as raw:
        raw.write([progress_point(int(time.time()), host, long_term, roller.hours, oldest)])
    start, end = roller.hours
    if start == end:
        click.echo("There is nothing to roll up: no stored hour is over yet.")
    else:
        click.echo(f"Rolled up {count(done, 'hour')}. The rollups cover {local_minute(start)} to {local_minute(end)}.")
