"""The whole config: the top-level keys, the outputs, and a section for each plugin."""

import os
from collections import Counter
from functools import cache
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, cast

from msgspec import Struct, defstruct, field

from exporter.collectors import plugins, sections
from exporter.core.config.keys import BadKey, Key, Seconds
from exporter.core.config.load import check_secrets, read
from exporter.core.plugin import Plugin
from exporter.outputs.notify.settings import NotifySettings
from exporter.outputs.prometheus.settings import PrometheusSettings
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings

SYSTEM_STATE_DIR = Path("/var/lib/cluster-exporter")


def default_state_dir() -> Path:
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.partition(":")[0])
    system = SYSTEM_STATE_DIR
    # Its owner too, so that the service user finds the daemon's state from a shell and from cron.
    if os.geteuid() == 0 or (os.path.isdir(system) and system.stat().st_uid == os.geteuid()):
        return system
    return personal_state_dir()


def personal_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "cluster-exporter"


class Config(Struct, kw_only=True, frozen=True):
    cluster: Annotated[
        str | None, Key("A tag on every point. It starts new series, so leave it out to continue old ones.", '"zbox"')
    ] = None
    interval: Annotated[Seconds, Key("Time between rounds.", least=1)] = 60
    state_dir: Annotated[
        Path,
        Key(
            "Holds the spool, tokens and what is remembered between rounds. Default: `$STATE_DIRECTORY`, "
            "else `/var/lib/cluster-exporter` for root and for its owner, else `~/.local/state/cluster-exporter`.",
            '"/var/lib/cluster-exporter"',
        ),
    ] = field(default_factory=default_state_dir)
    influxdb: Annotated[
        InfluxSettings | None, Key("Where points go. Without it or `[prometheus]`, they are printed.")
    ] = None
    prometheus: Annotated[
        PrometheusSettings | None, Key("Serves the last round to Prometheus, beside `[influxdb]` or without it.")
    ] = None
    spool: Annotated[SpoolSettings, Key("Points wait on disk until InfluxDB has stored them.")] = SpoolSettings()
    notify: Annotated[
        NotifySettings | None,
        Key("When `cluster-exporter notify` tells a job's owner, and how. The daemon sends nothing."),
    ] = None

    def section(self, name: str) -> Any:
        """A plugin's section: None, or an empty tuple, if the config lacks it."""
        return getattr(self, name, None)

    def enabled(self) -> list[tuple[Plugin[Any], Any]]:
        """Each plugin that is to run, with its settings; one with a repeated section once for each table."""
        return [
            (plugin, settings)
            for plugin in plugins()
            if (section := self.section(plugin.section))
            for settings in (section if plugin.repeated else [section])
            if plugin.enabled(settings)
        ]

    @property
    def makes_rollups(self) -> bool:
        if not (place := self.influxdb and self.influxdb.long_term):
            return False
        return any(plugin.name == "slurm" for plugin, _ in self.enabled()) if place.rollups is None else place.rollups

    def check_secrets(self) -> None:
        check_secrets(self.influxdb, self.prometheus, *(settings for _, settings in self.enabled()))

    def __post_init__(self) -> None:
        for section, plugin in sections().items():
            names = Counter(table.name for table in self.section(section) or ()) if plugin.repeated else {}
            for name in (name for name, times in names.items() if times > 1):
                raise BadKey(section, f"two {section}s are named {name!r}: give each its own name")


@cache
def config_type() -> type[Config]:
    """Config, with a field for each plugin's section."""
    fields = []
    for section, plugin in sections().items():
        kind: Any = GenericAlias(tuple, (plugin.settings, ...)) if plugin.repeated else plugin.settings | None
        fields.append((section, Annotated[kind, Key(plugin.description)], () if plugin.repeated else None))
    return cast(type[Config], defstruct("Config", fields, bases=(Config,), kw_only=True))


def load(path: Path | None) -> Config:
    return read(path, config_type()) if path else config_type()()
