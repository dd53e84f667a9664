"""`cluster-exporter status`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from exporter.cli.options import config_option, named_config
from exporter.core.errors import ConfigError, as_failure

if TYPE_CHECKING:
    from exporter.agent.config import Config
    from exporter.agent.tasks import BuildTasks
    from exporter.core.context import Context

_EXAMPLES = """\b
Examples:
  cluster-exporter status                the exporter, then the cluster
  cluster-exporter status --own --json   for a script: asks no source
  cluster-exporter status --check        for Nagios or Icinga: one line
  cluster-exporter --demo status         the bundled cluster

Exit status: 1 if a source or the state folder could not be read, else 0.
With --check: 0 OK, 1 WARNING, 2 CRITICAL, 3 UNKNOWN."""


@click.command("status", epilog=_EXAMPLES)
@config_option
@click.option("--own", is_flag=True, help="Only the exporter's own state, which needs no live source.")
@click.option("--all", "whole", is_flag=True, help="Every row of long tables, not the first 25.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
@click.option("--check", is_flag=True, help="The exporter's own state as one line, with Nagios' exit statuses.")
def command(config_path: Path | None, own: bool, whole: bool, as_json: bool, check: bool) -> None:
    """Show the exporter's own state, then partitions, nodes, GPUs and rooms."""
    if check:
        _check(config_path, alone=not (whole or as_json))
    from exporter.cli.status.state import live_state, own_state
    from exporter.cli.status.tables import Tables

    config, context, build = _open(config_path)
    tables = Tables(whole=whole)
    exporter = own_state(config, context.state)
    if not as_json:
        tables.own(exporter)  # before any source can keep us waiting
    live = {} if own else live_state(config, context, build)
    if as_json:
        click.echo(json.dumps({"exporter": exporter, **live}, indent=2))
    elif live:
        tables.live(live)
    sys.exit(1 if exporter["error"] or live.get("errors") else 0)


def _open(config_path: Path | None) -> tuple["Config", "Context", "BuildTasks"]:
    from exporter.cli.site import open_site
    from exporter.core.context import Context

    site = open_site(named_config(config_path))
    config = site.read_config()
    context = Context.open(config.state_dir, once=True, dry=True)
    if site.demo:
        from exporter.demo.setup import warm_up

        warm_up(config, context)
    return config, context, site.build


def _check(config_path: Path | None, *, alone: bool) -> NoReturn:
    from exporter.cli.status.nagios import Level, check, line

    try:
        if not alone:
            raise ConfigError("--check prints one line, so it cannot be used with --json or --all")
        config, context, _ = _open(config_path)
        level, text = check(config, context.state)
    except Exception as error:  # our usual status 2 would mean CRITICAL
        level, text = Level.UNKNOWN, line(Level.UNKNOWN, str(as_failure(error)))
    click.echo(text)
    sys.exit(level)
