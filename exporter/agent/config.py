"""The whole config."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from exporter.core.config.keys import BadKey, Key, Seconds
from exporter.core.config.load import read
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings
from exporter.sources.sensors.settings import RoomSettings
from exporter.sources.slurm.settings import SlurmSettings


def default_state_dir() -> Path:
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.partition(":")[0])
    system = Path("/var/lib/cluster-exporter")
    # Its owner too, so that the service user finds the daemon's state from a shell and from cron.
    if os.geteuid() == 0 or (os.path.isdir(system) and system.stat().st_uid == os.geteuid()):
        return system
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "cluster-exporter"


@dataclass(frozen=True, kw_only=True)
class Config:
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
    influxdb: Annotated[InfluxSettings | None, Key("Where points go. Without it they are printed.")] = None
    spool: Annotated[SpoolSettings, Key("Points wait on disk until InfluxDB has stored them.")] = field(
        default_factory=SpoolSettings
    )
    slurm: Annotated[SlurmSettings | None, Key("Nodes, partitions and jobs.")] = None
    gpu: Annotated[GpuSettings | None, Key("The GPUs of this host, or of the whole cluster.")] = None
    room: Annotated[tuple[RoomSettings, ...], Key("One table for each thermometer.")] = ()

    @property
    def sections(self) -> list[object]:
        """Those whose secrets a round needs."""
        return [self.influxdb, self.slurm if self.slurm and self.slurm.collect else None, self.gpu, *self.room]

    def __post_init__(self) -> None:
        names = [room.name for room in self.room]
        for name in names:
            if names.count(name) > 1:
                raise BadKey("room", f"two rooms are named {name!r}: give each its own name")


def load(path: Path | None) -> Config:
    return read(path, Config) if path else Config()
