"""Options and parameter types that several commands share."""

from pathlib import Path

import click

from exporter.core.config.keys import parse_seconds

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="The config. Default: $CLUSTER_EXPORTER_CONFIG, else /etc/cluster-exporter/config.toml.",
)


def named_config(config_path: Path | None) -> Path | None:
    """A command's `--config`, which may also stand before the command's name."""
    before: Path | None = click.get_current_context().find_root().params.get("config_path")
    return config_path or before


class Duration(click.ParamType[float]):
    """Seconds, from `90`, `0.5`, `30s` or `7d`."""

    name = "duration"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_seconds(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)
