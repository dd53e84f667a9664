"""A BMC's temperature sensors, through ipmitool: this host's own, or over the LAN."""

import os
import re

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import NotInstalled
from exporter.sources.sensors.documents import MAX_BYTES
from exporter.sources.sensors.inlet import inlets, named_inlets, server_reading
from exporter.sources.sensors.naming import pick
from exporter.sources.sensors.records import BaseThermometer, SensorReading
from exporter.sources.sensors.settings import IpmiSettings

_ROW = re.compile(r"^(.*?) *\| ([0-9A-F]{2}h) \| (\w+) *\| *([\d.]+) *\| ?(.*?) *$", re.MULTILINE)


def parse_sensors(output: str) -> list[SensorReading]:
    """The rows of `ipmitool sdr type Temperature`: name, number, status, entity and reading."""
    readings = []
    for name, sensor_number, status, entity, value in _ROW.findall(output):
        # A crossed threshold (nc, cr, nr) leaves the value true, and is when it matters most.
        if status != "ns" and (degrees := re.fullmatch(r"(\S+) degrees ([CF])", value)):
            reading = server_reading(name, degrees[1], "F" if degrees[2] == "F" else "C")
        else:
            reading = SensorReading(name, problem=f"gives no temperature ({excerpt(value, 60) or 'a discrete sensor'})")
        readings.append(reading._replace(aliases=(f"{name}/{sensor_number}", f"{name}/{sensor_number}/{entity}")))
    return readings


class Ipmi(BaseThermometer[IpmiSettings]):
    def read(self, deadline: Deadline) -> SensorReading:
        readings, error = self._list(deadline)
        # An incomplete list may lack the best candidate, so only a certain name counts then.
        likely = named_inlets(readings) if error else inlets(readings)
        return pick(readings, self._settings.sensor, "sensor", likely, list_error=error)

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        return self._list(deadline)[0]

    def _list(self, deadline: Deadline) -> tuple[list[SensorReading], str | None]:
        """The rows, and why some may be missing."""
        settings = self._settings
        env = {name: value for name, value in os.environ.items() if not name.startswith("IPMI")} | {"LC_ALL": "C"}
        if settings.host and settings.password:
            env["IPMI_PASSWORD"] = settings.password.reveal()
            route = ["-I", "lanplus", "-H", settings.host, "-p", str(settings.port), "-L", "USER", "-E"]
            route += ["-U", settings.username] if settings.username else []
            route += ["-C", str(settings.cipher_suite)] if settings.cipher_suite is not None else []
            hint = "check host, username, password and cipher_suite, and that IPMI over LAN is on"
        else:
            route = ["-I", "open"]
            hint = "load the modules ipmi_si and ipmi_devintf, and let this user read and write /dev/ipmi0"
        command = ["ipmitool", *route, "sdr", "type", "Temperature"]
        try:
            done = self._context.children.run(
                f"ipmitool for {settings.name}", command, deadline, env=env, limit=MAX_BYTES
            )
        except NotInstalled as missing:
            raise Failure(f"{missing}: install the package ipmitool") from None
        readings = parse_sensors(done.stdout.decode(errors="replace"))
        error = f"ipmitool failed ({excerpt(done.stderr) or f'status {done.status}'})" if done.status else None
        if error and not readings:  # one bad record fails the run, and leaves the other rows good
            raise Failure(f"{error}: {hint}")
        return readings, error
