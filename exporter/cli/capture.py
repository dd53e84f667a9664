"""`cluster-exporter capture`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import config_option, named_config

if TYPE_CHECKING:
    from exporter.core.context import Context
    from exporter.sources.devices.settings import GpuSettings

_EXAMPLES = """\b
Examples:
  cluster-exporter capture bug-report
  cluster-exporter capture --devices bug-report

\b
To replay Slurm's replies, use this config with --once --stdout:
  [slurm]
  source = "replay"
  directory = "bug-report\""""


@click.command("capture", epilog=_EXAMPLES)
@config_option
@click.option("--devices", is_flag=True, help="Save what this host's GPUs or NPUs report instead.")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="slurm-capture")
def command(config_path: Path | None, devices: bool, folder: Path) -> None:
    """Save Slurm's raw replies for a bug report.

    They go into FOLDER (default: slurm-capture), with the names of users, accounts and jobs replaced.
    """
    from exporter.agent.config import load
    from exporter.core.config.load import locate
    from exporter.core.context import Context
    from exporter.sources.slurm.capture.save import capture
    from exporter.sources.slurm.settings import SlurmSettings

    config = load(locate(named_config(config_path)))
    context = Context.open(config.state_dir, once=True, dry=True)
    if devices:
        _devices(config.section("gpu"), context, folder)
        return
    for failure in capture(config.section("slurm") or SlurmSettings(), context, folder):
        click.echo(f"cluster-exporter: left out: {failure}", err=True)
    click.echo(f"Saved in {folder}. Node and partition names and drain reasons are kept: read it before you share it.")


def _devices(settings: "GpuSettings | None", context: "Context", folder: Path) -> None:
    from exporter.core.wording import count
    from exporter.sources.devices.capture import capture
    from exporter.sources.devices.settings import GpuSettings

    path, reading = capture(settings or GpuSettings(), context, folder)
    if reading.error:
        click.echo(f"cluster-exporter: {reading.error}", err=True)
    click.echo(
        f"Saved in {path}, with {count(len(reading.cards), 'device')} understood. "
        "It has the devices' ids, and may have the names of running programs: read it before you share it."
    )
