"""From a room's settings to its thermometer. Each kind is imported only if it is used."""

from contextlib import closing

from exporter.context import Context
from exporter.deadline import Deadline
from exporter.errors import Failure, excerpt
from exporter.sensors.kinds import RoomSettings
from exporter.sensors.naming import distinct
from exporter.sensors.reading import Reading, Thermometer


def open_thermometer(settings: RoomSettings, context: Context) -> Thermometer:
    from exporter.sensors.netatmo.account import Netatmo

    return Netatmo(settings, context.state)


def complaint(reading: Reading) -> Failure:
    """A reading's problem, as a sentence."""
    return Failure(f'sensor "{excerpt(reading.name, 120)}" {reading.problem}')


def read_once(settings: RoomSettings, context: Context) -> Reading:
    """The room's sensor, which has a temperature, within the room's timeout. Otherwise raises Failure."""
    with closing(open_thermometer(settings, context)) as thermometer:
        reading = thermometer.read(Deadline(settings.timeout))
    if reading.problem:
        raise complaint(reading)
    return reading


def list_sensors(settings: RoomSettings, context: Context) -> list[Reading]:
    """What the room's device offers, each named as the config wants it. Raises Failure if it does not answer."""
    with closing(open_thermometer(settings, context)) as thermometer:
        return distinct(thermometer.sensors(Deadline(settings.timeout)))
