"""What IPMI and Redfish have in common: a server's sensors, of which the inlet is nearest to the room's air."""

import re

from exporter.sensors.reading import Reading, Unit, measured

# The whole name, as a power supply or a DIMM bank has an "inlet" too.
_INLET = re.compile(
    r"(\d+ )?((system board|system|sys|chassis|front|temp) )?(inlet|intake|ambient)( ambient| air)?( temp(erature)?)?"
)


def named_like_inlet(name: str) -> bool:
    return bool(_INLET.fullmatch(re.sub(r"[\s_-]+", " ", name.lower()).strip()))


def server_reading(name: str, value: object, unit: Unit = "C") -> Reading:
    reading = measured(name, value, unit=unit, sentinels=(0,))  # an empty socket reads 0
    if reading.celsius is not None and reading.celsius < 0:
        return Reading(name, problem=f"reads {reading.celsius:g}, which is a margin to a limit and no temperature")
    return reading
