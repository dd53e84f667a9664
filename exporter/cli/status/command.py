"""`cluster-exporter status`."""

import json
import sys
from pathlib import Path
from typing import NoReturn

import click

from exporter.cli.options import config_option
from exporter.core.errors import ConfigError, as_failure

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
@click.option("--all", "all_rows", is_flag=True, help="Every row of long tables, not the first 25.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
@click.option("--check", is_flag=True, help="The exporter's own state as one line, with Nagios' exit statuses.")
def command(config_path: Path | None, own: bool, all_rows: bool, as_json: bool, check: bool) -> None:
    """Show the exporter's own state, then partitions, nodes, GPUs and rooms."""
    if check:
        _check(config_path, alone=not (all_rows or as_json))
    from exporter.cli.site import open_site
    from exporter.cli.status.state import live_state, own_state
    from exporter.cli.status.tables import Tables

    site = open_site(config_path)
    config, context = site.for_status()
    tables = Tables(all_rows=all_rows)
    exporter = own_state(config, context.state)
    if not as_json:
        tables.own(exporter)  # before any source can keep us waiting
    live = {} if own else live_state(config, context, site.build)
    if as_json:
        click.echo(json.dumps({"exporter": exporter, **live}, indent=2))
    elif live:
        tables.live(live)
    sys.exit(1 if exporter["error"] or live.get("errors") else 0)


def _check(config_path: Path | None, *, alone: bool) -> NoReturn:
    from exporter.cli.site import open_site
    from exporter.cli.status.nagios import Level, check, line

    try:
        if not alone:
            raise ConfigError("--check prints one line, so it cannot be used with --json or --all")
        config, context = open_site(config_path).for_status()
        level, text = check(config, context.state)
    except Exception as error:  # our usual status 2 would mean CRITICAL
        level, text = Level.UNKNOWN, line(Level.UNKNOWN, str(as_failure(error)))
    click.echo(text)
    sys.exit(level)
