"""`cluster-exporter status`."""

import json
import sys
from pathlib import Path

import click

from exporter.cli.options import config_option, named_config

_EXAMPLES = """\b
Examples:
  cluster-exporter status                the exporter, then the cluster
  cluster-exporter status --own --json   for a script: asks no source
  cluster-exporter --demo status         the bundled cluster

Exit status: 1 if a source or the state folder could not be read, else 0."""


@click.command("status", epilog=_EXAMPLES)
@config_option
@click.option("--own", is_flag=True, help="Only the exporter's own state, which needs no live source.")
@click.option("--all", "whole", is_flag=True, help="Every row of long tables, not the first 25.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
def command(config_path: Path | None, own: bool, whole: bool, as_json: bool) -> None:
    """Show the exporter's own state, then partitions, nodes, GPUs and rooms."""
    from exporter.cli.site import open_site
    from exporter.cli.status_tables import Tables
    from exporter.commands.status import live_state, own_state
    from exporter.context import Context

    site = open_site(named_config(config_path))
    config = site.read_config()
    context = Context.open(config.state_dir, once=True, dry=True)
    if site.demo:
        from exporter.demo.setup import warm_up

        warm_up(config, context)
    tables = Tables(whole=whole)
    exporter = own_state(config, context.state)
    if not as_json:
        tables.own(exporter)  # before any source can keep us waiting
    live = {} if own else live_state(config, context, site.wire)
    if as_json:
        click.echo(json.dumps({"exporter": exporter, **live}, indent=2))
    elif live:
        tables.live(live)
    sys.exit(1 if exporter["error"] or live.get("errors") else 0)
