"""`cluster-exporter spool`."""

import sys
from pathlib import Path

import click

from exporter.cli.options import config_option, named_config

_EXAMPLES = """\b
Examples:
  cluster-exporter spool                      show the backlog and why lines were refused
  cluster-exporter spool --refused > bad.lp   save every refused line with its reason
  cluster-exporter spool --resend             send them again after fixing the cause

It is safe to run while the exporter is running."""


@click.command("spool", epilog=_EXAMPLES)
@config_option
@click.option("--refused", is_flag=True, help="Print the refused lines as line protocol.")
@click.option("--resend", is_flag=True, help="Send the refused lines again, with the backlog.")
def command(config_path: Path | None, refused: bool, resend: bool) -> None:
    """Show the backlog and the refused lines, or send them again."""
    from exporter.agent.config import load
    from exporter.cli.spool import actions
    from exporter.core.config.load import locate
    from exporter.outputs.influxdb.tiers import tiers_in

    if refused and resend:
        raise click.UsageError("give --refused or --resend, not both")
    config = load(locate(named_config(config_path)))
    if resend:
        summary, stored = actions.resend(config)
        click.echo(summary)
        sys.exit(0 if stored else 1)
    elif refused:
        for tier in tiers_in(config.state_dir):
            for text in actions.refused_text(config.state_dir, tier):
                click.echo(text, nl=False)
    else:
        for line in actions.overview(config):
            click.echo(line)
