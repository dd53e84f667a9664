"""The demo's config and tasks, and the guards that keep it apart from real figures."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from exporter.agent.config import Config, load
from exporter.agent.tasks import build_tasks
from exporter.collectors import sections
from exporter.core.config.keys import Secret
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, excerpt
from exporter.demo import accounting, hardware, job_usage, slurm
from exporter.sources.cgroups.settings import JobUsageSettings
from exporter.sources.devices.job_settings import JobSettings
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.sensors.settings import NetatmoSettings
from exporter.sources.slurm.accounting.settings import AccountingSettings
from exporter.sources.slurm.cli.parsers import cli_parsers
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.source import Source, StaticTransport

CLUSTER = "demo"


def config(named: Path | None, state_dir: Path) -> Config:
    """Of a named config it takes only where to send, how often, and `[notify]`."""
    given = load(named) if named else replace(load(None), interval=10)
    login: dict[str, Any] = dict.fromkeys(("client_id", "client_secret", "refresh_token"), Secret.of(""))
    ours = {
        "slurm": SlurmSettings(groups={"cpu": ("batch", "debug")}),
        "gpu": GpuSettings(source="ssh", jobs=JobSettings(idle_after=60)),
        "job_usage": JobUsageSettings(),
        "room": tuple(NetatmoSettings(name=room, source="netatmo", **login) for room in hardware.ROOMS),
        "accounting": AccountingSettings(
            interval=given.interval, since="1h", delay=0, currency="EUR", price_per_kwh=0.25, co2_grams_per_kwh=350
        ),
    }
    return replace(given, cluster=CLUSTER, state_dir=state_dir, **dict.fromkeys(sections()) | ours)


def refuse_real_database(settings: InfluxSettings) -> None:
    """A server that does not answer is refused too: the spool would deliver to it later, unseen."""
    from exporter.store.influxql import AccessDenied, NotFound, Reader

    try:
        with Reader(settings) as reader:
            statement = f"""SELECT * FROM /.*/ WHERE "cluster"::tag != '{CLUSTER}' LIMIT 1"""
            found = reader.query(statement, Deadline(settings.timeout))
    except (AccessDenied, NotFound):
        return
    if real := [series.name for series in found if "time" in series.columns and series.values]:
        raise ConfigError(
            f"--demo: {settings.target} holds real points (in {excerpt(', '.join(real), 80)}): "
            "give the demo a database of its own"
        )


def refuse_real_textfile(path: Path) -> None:
    with suppress(OSError):
        if re.search(rb'(?m)^(?!#|.*cluster="%b").' % CLUSTER.encode(), path.read_bytes()):
            raise ConfigError(f"--demo: {path} holds real metrics: give the demo a textfile of its own")


def tasks(config: Config, context: Context, clock: Callable[[], float] = time.time) -> list[Task]:
    listed_at = [0.0]

    def replies(time: float) -> dict[str, bytes]:
        listed_at[0] = time
        return slurm.replies(time)

    sources = {
        "slurm": Source(StaticTransport(replies), cli_parsers()),
        "gpu": hardware.Gpus(config.interval),
        "jobs": lambda commands, _deadline: slurm.job_details(listed_at[0], commands),
        "job_usage": job_usage.DemoUsage(),
        "room": partial(hardware.Station, clock),
        "accounting": accounting.DemoHistory(clock),
        "fairshare": accounting.DemoFairShare(clock),
    }
    return build_tasks(config, context, sources)
