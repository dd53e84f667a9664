"""`cluster-exporter capture`."""

from pathlib import Path

import click

from exporter.cli.options import config_option, named_config

_EXAMPLES = """\b
Example:
  cluster-exporter capture bug-report

\b
To replay it, use this config with --once --stdout:
  [slurm]
  source = "replay"
  directory = "bug-report\""""


@click.command("capture", epilog=_EXAMPLES)
@config_option
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="slurm-capture")
def command(config_path: Path | None, folder: Path) -> None:
    """Save Slurm's raw replies for a bug report.

    They go into FOLDER (default: slurm-capture), with the names of users, accounts and jobs replaced.
    """
    from exporter.agent.config import load
    from exporter.core.config.load import locate
    from exporter.core.context import Context
    from exporter.sources.slurm.capture.save import capture
    from exporter.sources.slurm.settings import SlurmSettings

    config = load(locate(named_config(config_path)))
    for failure in capture(
        config.section("slurm") or SlurmSettings(), Context.open(config.state_dir, once=True, dry=True), folder
    ):
        click.echo(f"cluster-exporter: left out: {failure}", err=True)
    click.echo(f"Saved in {folder}. Node and partition names and drain reasons are kept: read it before you share it.")
