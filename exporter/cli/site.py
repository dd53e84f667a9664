"""The cluster that a command is about: the configured one, or with `--demo` the bundled one."""

import os
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
from msgspec.structs import replace

from exporter.agent.config import Config, load
from exporter.agent.tasks import BuildTasks, build_tasks, select
from exporter.cli.options import named_config
from exporter.core.config.load import DEFAULT_PATH, locate
from exporter.core.context import Context
from exporter.core.errors import ConfigError
from exporter.sources.influxdb.settings import InfluxSettings

if TYPE_CHECKING:
    from exporter.sources.slurm.accounting.source import History
    from exporter.sources.slurm.job.source import JobSource
    from exporter.store.store import Store


class Site(NamedTuple):
    config_path: Path | None
    read_config: Callable[[], Config]
    build: BuildTasks
    demo: bool

    def for_status(self) -> tuple[Config, Context]:
        config = self.read_config()
        context = Context.open(config.state_dir, once=True, dry=True)
        if self.demo:
            from exporter.demo.history import warm_up

            warm_up(config, context)
        return config, context


def _is_demo() -> bool:
    return bool(click.get_current_context().find_root().params["demo"])


def open_site(named: Path | None, *, only: Collection[str] = (), send: bool = True) -> Site:
    root, named = click.get_current_context().find_root(), named_config(named)
    if not _is_demo():
        path = locate(named)
        return Site(path, lambda: _sending(select(load(locate(named)), only), send), build_tasks, demo=False)

    import tempfile

    from exporter.demo import setup

    folder = root.with_resource(tempfile.TemporaryDirectory(prefix="cluster-exporter-", ignore_cleanup_errors=True))

    def read_config() -> Config:
        config = _sending(select(setup.config(named, Path(folder)), only), send)
        for place in config.influxdb.places if config.influxdb else ():
            setup.refuse_real_database(place)
        if config.prometheus and config.prometheus.textfile:
            setup.refuse_real_textfile(config.prometheus.textfile)
        return config

    return Site(named, read_config, setup.tasks, demo=True)


def open_store(named: Path | None, command: str) -> tuple[Config, "Store"]:
    """For a command that reads stored points. The demo makes its own up."""
    if _is_demo():
        from exporter.demo.store import DemoStore

        return open_site(named, send=False).read_config(), DemoStore()
    config = load(locate(named_config(named)))
    if not config.influxdb:
        raise ConfigError(f"{command} needs a config with [influxdb]: pass the exporter's config with --config")
    return config, _store(config.influxdb, config.cluster)


def _store(settings: InfluxSettings, cluster: str | None) -> "Store":
    from exporter.collectors.internal.collector import COLLECTOR
    from exporter.store.influxdb import InfluxStore
    from exporter.store.tiered import TieredStore

    raw, long_term = InfluxStore(settings, cluster), settings.long_term_target
    return TieredStore(raw, InfluxStore(long_term, cluster), COLLECTOR) if long_term else raw


def open_history(named: Path | None) -> tuple[Config, Callable[[Context], "History"]]:
    if _is_demo():
        from exporter.demo.accounting import DemoHistory

        return open_site(named).read_config(), lambda _: DemoHistory()
    from exporter.sources.slurm.accounting.source import SlurmHistory
    from exporter.sources.slurm.clients import Clients
    from exporter.sources.slurm.settings import SlurmSettings

    config = load(locate(named_config(named)))
    config.check_secrets()
    return config, lambda context: SlurmHistory(Clients(config.section("slurm") or SlurmSettings(), context.children))


def open_jobs(named: Path | None) -> tuple["JobSource", "Store | str"]:
    """For any user: Slurm, and the store or why there is none."""
    if _is_demo():
        from exporter.demo.job import DemoJobs
        from exporter.demo.store import DemoStore

        return DemoJobs(), DemoStore()

    path = locate(named_config(named))
    closed = path == DEFAULT_PATH and not os.access(DEFAULT_PATH, os.R_OK)
    config = load(None if closed else path)
    jobs = _slurm_jobs(config)
    if not config.influxdb:
        return jobs, f"you may not read {path}" if closed else "there is no config with [influxdb]"
    from exporter.store.influxql import read_login

    try:
        read_login(config.influxdb)
    except ConfigError:  # its own hint would give every user the login that writes
        return jobs, f"you cannot read the password or token in {path}: ask your administrators for a read login"

    return jobs, _store(config.influxdb, config.cluster)


def _slurm_jobs(config: Config) -> "JobSource":
    from exporter.sources.slurm.clients import Clients
    from exporter.sources.slurm.job.source import SlurmJobs
    from exporter.sources.slurm.settings import SlurmSettings

    children = Context.open(config.state_dir, once=True, dry=True).children
    click.get_current_context().call_on_close(children.end_all)
    return SlurmJobs(Clients(config.section("slurm") or SlurmSettings(), children))


def open_notify(named: Path | None, *, send: bool) -> tuple[Config, "Store", "JobSource"]:
    if not _is_demo():
        config, store = open_store(named, "notify")
        return config, store, _slurm_jobs(config)
    from exporter.demo import notify
    from exporter.demo.job import DemoJobs

    if send:
        raise click.UsageError("--send cannot be used with --demo: its users are made up")
    config = open_site(named, send=False).read_config()
    return replace(config, notify=config.notify or notify.SETTINGS), notify.NotifyStore(), DemoJobs()


def _sending(config: Config, send: bool) -> Config:
    return config if send else replace(config, influxdb=None, prometheus=None)


def write_history(config: Config, context: Context, seconds: float) -> None:
    """The demo's past, with a progress bar where a person waits for it."""
    from exporter.demo.history import fill

    start, shown = time.time() - seconds, bool(config.influxdb) and sys.stderr.isatty()
    with click.progressbar(length=int(seconds), label="Writing the past", file=sys.stderr, hidden=not shown) as bar:
        for reached in fill(config, context, seconds):
            bar.update(max(int(reached - start) - bar.pos, 0))
