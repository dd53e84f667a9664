"""What IPMI and Redfish have in common: a server's sensors, of which the inlet is nearest to the room's air."""

import re
from collections.abc import Sequence

from exporter.sources.sensors.records import SensorReading, Unit, parse_temperature

# The whole name, as a power supply or a DIMM bank has an "inlet" too.
_INLET = re.compile(
    r"(\d+ )?((system board|system|sys|chassis|front|temp) )?(inlet|intake|ambient)( ambient| air)?( temp(erature)?)?"
)
# Less certain names, without spaces. IPMI cuts a name at 16 characters, so its last word may be a part of one.
_LIKELY_INLET = re.compile(
    r"\d*(temp|temperature)?(systemboard|system|sys|chassis|front|mb|board)?(air)?(inlet|intake|ambient|frontpanel)"
    r"(ambient|air)?(t|te|tem|temp|tempe|temper|tempera|temperat|temperatu|temperatur|temperature)?c?"
)
_POWER_SUPPLY = re.compile(r"(\b|\d)(p/?su?|power supply)(\b|\d)")


def _normalize(name: str) -> str:
    """OpenBMC puts a sensor's type before its name, as in `temperature_Inlet_Temp`."""
    return re.sub(r"[\s_-]+", " ", name.removeprefix("temperature_").lower()).strip()


def named_inlets(readings: Sequence[SensorReading]) -> list[SensorReading]:
    return [reading for reading in readings if _INLET.fullmatch(_normalize(reading.name))]


def inlets(readings: Sequence[SensorReading], marked: Sequence[SensorReading] = ()) -> list[SensorReading]:
    """The best candidates for the chassis' inlet. `marked` are those that the BMC calls an intake."""
    return (
        named_inlets(readings)
        or [reading for reading in marked if not _POWER_SUPPLY.search(_normalize(reading.name))]
        or [reading for reading in readings if _LIKELY_INLET.fullmatch(_normalize(reading.name).replace(" ", ""))]
        or list(marked)
    )


def server_reading(name: str, value: object, unit: Unit = "C") -> SensorReading:
    reading = parse_temperature(name, value, unit=unit, sentinels=(0,))  # an empty socket reads 0
    if reading.celsius is not None and reading.celsius < 0:
        return SensorReading(
            name, problem=f"reads {reading.celsius:g}, which is a margin to a limit: choose another sensor"
        )
    return reading
