"""Options and parameter types that several commands share."""

import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from exporter.core.config.keys import parse_seconds
from exporter.core.errors import excerpt
from exporter.core.times import parse_month, parse_time
from exporter.core.wording import local_minute

if TYPE_CHECKING:
    from exporter.store.store import Window

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="The config. Default: $CLUSTER_EXPORTER_CONFIG, else /etc/cluster-exporter/config.toml.",
)


def named_config(config_path: Path | None) -> Path | None:
    """A command's `--config`, which may also stand before the command's name."""
    before: Path | None = click.get_current_context().find_root().params.get("config_path")
    return config_path or before


class _Parsed(click.ParamType[T]):
    parse: Callable[[str], T]  # raises ValueError with a message for the user

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> T:
        try:
            return self.parse(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Duration(_Parsed[float]):
    """Seconds, from `90`, `0.5`, `30s` or `7d`."""

    name, parse = "duration", staticmethod(parse_seconds)


class Time(_Parsed[float]):
    """Epoch seconds, from a date, a date and time, or a duration ago."""

    name, parse = "when", staticmethod(lambda text: parse_time(text, _now()))


class Month(_Parsed[datetime]):
    name, parse = "month", staticmethod(parse_month)


def _parse_job_id(text: str) -> str:
    from exporter.sources.slurm.formats import JOB_ID

    # squeue shows the waiting tasks of an array as 7_[4-9].
    if not (found := JOB_ID.fullmatch(job := text.strip().partition("_[")[0])) or int(found[1]) >= 2**32 - 2:
        raise ValueError(f"{excerpt(job, 40)!r} is not a job id: write one like 1234, 1234_7 or 1234+1")
    return job


class JobId(_Parsed[str]):
    name, parse = "id", staticmethod(_parse_job_id)


until_option = click.option("--until", type=Time(), help="Where the period ends, in the same forms. Default: now.")


def timeout_option(default: str, help: str) -> Callable[[F], F]:
    def positive(_ctx: click.Context, _param: click.Parameter, seconds: float) -> float:
        if not seconds:
            raise click.BadParameter("must be longer than 0")
        return seconds

    return click.option("--timeout", type=Duration(), default=default, show_default=True, callback=positive, help=help)


def _now() -> float:
    """One moment for the whole command."""
    now: float = click.get_current_context().meta.setdefault("exporter.now", time.time())
    return now


def window_of(since: float, until: float | None, option: str = "--since") -> "Window":
    """It ends now at the latest."""
    from exporter.store.store import Window

    if since >= _now():
        raise click.BadParameter(f"{local_minute(since)} is not in the past", param_hint=option)
    if until is not None and until <= since:
        raise click.BadParameter(f"must be later than --since, which is {local_minute(since)}", param_hint="--until")
    return Window(since, min(until or _now(), _now()))
