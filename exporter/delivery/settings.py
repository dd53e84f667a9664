"""The `[influxdb]` and `[spool]` sections."""

from dataclasses import dataclass
from typing import Annotated

from exporter.settings import Key, Size


@dataclass(frozen=True, kw_only=True)
class InfluxSettings:
    url: Annotated[str, Key("The server.")] = "http://localhost:8086"


@dataclass(frozen=True, kw_only=True)
class SpoolSettings:
    max_size: Annotated[Size, Key("The most that the spool may hold. The oldest points go first.")] = 2**30
