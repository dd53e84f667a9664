"""One task for each `[[room]]`."""

import json
from collections.abc import Sequence
from functools import partial

from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.errors import Failure, excerpt
from exporter.core.plugin import BuildContext, Plugin
from exporter.core.points import Point
from exporter.core.wording import listed
from exporter.sources.sensors.settings import RoomSettings

_SENSORS_SHOWN = 60


def _build(settings: RoomSettings, build: BuildContext) -> list[Task]:
    from exporter.collectors.room.collector import RoomCollector
    from exporter.sources.sensors.registry import open_thermometer

    canned = build.sources.get("room")
    thermometer = canned(settings.name) if canned else open_thermometer(settings, build.context)
    collector = RoomCollector(settings.name, settings.source, thermometer)
    details = None if canned else partial(_sensors, settings, build.context)
    return [
        Task("room", collector, settings.interval or build.interval, settings.timeout, settings.name, details=details)
    ]


def _sensors(settings: RoomSettings, context: Context) -> str:
    """The device's sensors, as lines that can be pasted into the config."""
    from exporter.sources.sensors.registry import list_sensors

    try:
        found = [sensor for sensor in list_sensors(settings, context) if sensor.name]
    except Failure:  # the round has reported it
        return ""
    lines = [
        f"{settings.sensor_key} = {json.dumps(excerpt(sensor.name, 120), ensure_ascii=False)}"
        f"  # {sensor.problem or f'{sensor.celsius:g} °C'}"
        for sensor in sorted(found, key=lambda sensor: sensor.celsius is None)
    ]
    return f"\nIt offers:\n{listed(lines, _SENSORS_SHOWN)}" if lines else ""


def _summarize(points: Sequence[Point]) -> str:
    from exporter.collectors.room.collector import HUMIDITY, TEMPERATURE

    figures = [f"{row['value']:g} °C" for row in TEMPERATURE.rows(points)]
    return ", ".join(figures + [f"{row['value']:g} % humidity" for row in HUMIDITY.rows(points)])


PLUGIN: Plugin[RoomSettings] = Plugin(
    name="room",
    title="Rooms",
    section="room",
    settings=RoomSettings,
    description="One table for each thermometer.",
    repeated=True,
    build=_build,
    summarize=_summarize,
)
