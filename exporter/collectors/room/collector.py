"""A room's temperature and humidity, and the health of its sensor."""

from collections.abc import Iterator

from exporter.core.contracts import Round
from exporter.core.errors import as_failure
from exporter.core.points import Field, Measurement, Metrics, Point
from exporter.sources.sensors.records import Thermometer
from exporter.sources.sensors.registry import sensor_failure

_ROOM = {"room": "The room's `name` in the config."}

TEMPERATURE = Measurement(
    "room_temperature",
    "The air's temperature, stamped with the reading's own time.",
    tags=_ROOM,
    fields={"value": Field(float, "Temperature.", "°C")},
)
HUMIDITY = Measurement(
    "room_humidity",
    "The air's humidity, where the sensor has it, stamped with the reading's own time.",
    tags=_ROOM,
    fields={"value": Field(float, "Relative humidity.", "%")},
)
SENSOR = Measurement(
    "room_sensor",
    "The health of each room's sensor, in every round.",
    tags=_ROOM | {"source": "The kind of thermometer. `ipmi` and `redfish` measure a server's inlet, not the room."},
    fields={
        "ok": Field(int, "1 if it gave a valid, current temperature, else 0."),
        "error": Field(str, "Why it did not."),
        "age": Field(float, "How old the reading is, where the device says when it measured.", "s"),
        "battery": Field(float, "Charge left, in a sensor that reports it.", "%"),
    },
    metrics=Metrics(health=True),
)


class RoomCollector:
    def __init__(self, room: str, source: str, thermometer: Thermometer) -> None:
        self._room = room
        self._source = source
        self._thermometer = thermometer

    def collect(self, round: Round) -> Iterator[Point]:
        try:
            reading = self._thermometer.read(round.deadline)
        except Exception as error:
            failure = as_failure(error)
            yield SENSOR.point(round.time, self._room, self._source, ok=0, error=str(failure))
            raise failure from None
        if reading.celsius is not None:
            yield TEMPERATURE.point(reading.time or round.time, self._room, value=reading.celsius)
            yield HUMIDITY.point(reading.time or round.time, self._room, value=reading.humidity)
        fault = sensor_failure(reading) if reading.problem else None
        yield SENSOR.point(
            round.time,
            self._room,
            self._source,
            ok=not fault,
            error=str(fault) if fault else None,
            age=max(0, round.time - reading.time) if reading.time else None,
            battery=reading.battery,
        )
        if fault:
            raise fault

    def close(self) -> None:
        self._thermometer.close()
