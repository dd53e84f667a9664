"""From a room's settings to its thermometer. Each kind is imported only if it is used."""

from contextlib import closing

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.sources.sensors.naming import distinct
from exporter.sources.sensors.records import SensorReading, Thermometer
from exporter.sources.sensors.settings import RoomSettings


def open_thermometer(settings: RoomSettings, context: Context) -> Thermometer:
    match settings.source:
        case "netatmo":
            from exporter.sources.sensors.netatmo.account import Netatmo

            return Netatmo(settings, context.state)
        case "snmp":
            from exporter.sources.sensors.snmp.probes import Snmp

            return Snmp(settings, context.children)
        case "ipmi":
            from exporter.sources.sensors.ipmi import Ipmi

            return Ipmi(settings, context.children)
        case "redfish":
            from exporter.sources.sensors.redfish import Redfish

            return Redfish(settings)
        case "sysfs":
            from exporter.sources.sensors.sysfs import Sysfs

            return Sysfs(settings, context.children)
        case "http":
            from exporter.sources.sensors.http import Http

            return Http(settings)
        case "command":
            from exporter.sources.sensors.command import Command

            return Command(settings, context.children)


def complaint(reading: SensorReading) -> Failure:
    """A reading's problem, as a sentence."""
    subject = f'sensor "{excerpt(reading.name, 120)}"' if reading.name else "the sensor"
    return Failure(f"{subject} {reading.problem}")


def list_sensors(settings: RoomSettings, context: Context) -> list[SensorReading]:
    """What the room's device offers, each named as the config wants it. Raises Failure if it does not answer."""
    with closing(open_thermometer(settings, context)) as thermometer:
        return distinct(thermometer.sensors(Deadline(settings.timeout)))
