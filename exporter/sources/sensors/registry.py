"""From a room's settings to its thermometer. Each kind is imported only if it is used."""

from contextlib import closing
from pkgutil import resolve_name

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.sources.sensors.naming import with_unique_names
from exporter.sources.sensors.records import SensorReading, Thermometer
from exporter.sources.sensors.settings import RoomSettings

# By `source`. Each class is created with its settings and the Context.
THERMOMETERS = {
    "netatmo": "exporter.sources.sensors.netatmo.account:Netatmo",
    "snmp": "exporter.sources.sensors.snmp.probes:Snmp",
    "ipmi": "exporter.sources.sensors.ipmi:Ipmi",
    "redfish": "exporter.sources.sensors.redfish:Redfish",
    "sysfs": "exporter.sources.sensors.sysfs:Sysfs",
    "http": "exporter.sources.sensors.http:Http",
    "command": "exporter.sources.sensors.command:Command",
}


def open_thermometer(settings: RoomSettings, context: Context) -> Thermometer:
    thermometer: Thermometer = resolve_name(THERMOMETERS[settings.source])(settings, context)
    return thermometer


def sensor_failure(reading: SensorReading) -> Failure:
    """A reading's problem, as a sentence."""
    subject = f'sensor "{excerpt(reading.name, 120)}"' if reading.name else "the sensor"
    return Failure(f"{subject} {reading.problem}")


def list_sensors(settings: RoomSettings, context: Context) -> list[SensorReading]:
    """What the room's device offers, each named as the config wants it. Raises Failure if it does not answer."""
    with closing(open_thermometer(settings, context)) as thermometer:
        return with_unique_names(thermometer.sensors(Deadline(settings.timeout)))
