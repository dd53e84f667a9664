"""`cluster-exporter check`."""

import os
import sys
from pathlib import Path

import click

from exporter.cli.options import config_option

_EXAMPLES = """\b
Examples:
  sudo -u cluster-exporter cluster-exporter check    as the user that the service runs as
  cluster-exporter check --config new.toml           before putting a config in place

Exit status: 0 nothing failed; 1 something did; 2 the config is bad."""

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command("check", epilog=_EXAMPLES)
@config_option
def command(config_path: Path | None) -> None:
    """Try the config, each source and InfluxDB, without writing a point."""
    from exporter.cli.check.sources import check
    from exporter.cli.site import open_site
    from exporter.core.errors import printable

    site = open_site(config_path)
    config = site.read_config()
    config.check_secrets()
    status = 0
    for subject, verdict, text, bad_config in check(config, site.config_path, site.build, demo=site.demo):
        status = max(status, 2 if bad_config else int(verdict == "failed"))
        mark = click.style(f"{verdict:8}", fg=_COLOURS[verdict], bold=True)
        lines = map(printable, f"{subject}: {text}".split("\n"))
        click.echo(mark + ("\n" + " " * 10).join(lines), color=False if os.environ.get("NO_COLOR") else None)
    sys.exit(status)
