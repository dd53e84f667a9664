"""The cluster that a command is about: the configured one, or with `--demo` the bundled one."""

import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

import click
from msgspec.structs import replace

from exporter.agent.config import Config, load
from exporter.agent.tasks import BuildTasks, build_tasks, select
from exporter.cli.options import named_config
from exporter.core.config.load import locate
from exporter.core.context import Context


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


def open_site(named: Path | None, *, only: Collection[str] = (), send: bool = True) -> Site:
    root, named = click.get_current_context().find_root(), named_config(named)
    if not root.params["demo"]:
        path = locate(named)
        return Site(path, lambda: _sending(select(load(locate(named)), only), send), build_tasks, demo=False)

    import tempfile

    from exporter.demo import setup

    folder = root.with_resource(tempfile.TemporaryDirectory(prefix="cluster-exporter-", ignore_cleanup_errors=True))

    def read_config() -> Config:
        config = _sending(select(setup.config(named, Path(folder)), only), send)
        if config.influxdb:
            setup.refuse_real_database(config.influxdb)
        return config

    return Site(named, read_config, setup.tasks, demo=True)


def _sending(config: Config, send: bool) -> Config:
    return config if send else replace(config, influxdb=None)


def write_history(config: Config, context: Context, seconds: float) -> None:
    """The demo's past, with a progress bar where a person waits for it."""
    from exporter.demo.history import fill

    start, shown = time.time() - seconds, bool(config.influxdb) and sys.stderr.isatty()
    with click.progressbar(length=int(seconds), label="Writing the past", file=sys.stderr, hidden=not shown) as bar:
        for reached in fill(config, context, seconds):
            bar.update(max(int(reached - start) - bar.pos, 0))
