"""The kinds of `[[room]]`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from exporter.settings import Key, Polled


@dataclass(frozen=True, kw_only=True)
class RoomSettings(Polled):
    name: Annotated[str, Key("The `room` tag.", '"machine_room"')]
    source: Annotated[Literal["netatmo"], Key("The kind of thermometer.")]
