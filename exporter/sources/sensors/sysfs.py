"""This host's 1-wire probes and hwmon chips."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.sources.sensors.naming import pick, with_unique_names
from exporter.sources.sensors.records import BaseThermometer, SensorReading, parse_humidity, parse_temperature
from exporter.sources.sensors.settings import SysfsSettings

_THERMOMETER_FAMILIES = ("10-", "22-", "28-", "3b-", "42-")
_POWER_ON, _WEAK_SUPPLY = 85000, 127937


def parse_w1_slave(content: str) -> SensorReading:
    match = re.fullmatch(r"(.*) : crc=\w\w (YES|NO)\n.* t=(\S+)", content)
    if not match or match[2] == "NO":
        return SensorReading("", problem="sent a damaged reply: check its wire and the pull-up resistor")
    if not match[1].strip("0 "):  # they pass the CRC
        return SensorReading("", problem="sent only zeros: check its wire for a short circuit")
    return parse_temperature("", match[3], scale=0.001, sentinels=(_POWER_ON, _WEAK_SUPPLY))


def _label(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


class Sysfs(BaseThermometer[SysfsSettings]):
    def read(self, deadline: Deadline) -> SensorReading:
        files = self._files()
        # A hwmon sensor is never the default, as most measure a chip.
        probes = [sensor for sensor, file in files.items() if not file.name.endswith("_input")]
        chosen = pick(list(files), self._settings.sensor, "sensor", probes)
        file = dict(zip(with_unique_names(list(files)), files.values(), strict=True))[chosen]
        return self._measure(chosen, file, deadline)

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        return [self._measure(sensor, file, deadline) for sensor, file in self._files().items()]

    def _files(self) -> dict[SensorReading, Path]:
        """Each sensor's names and file. Nothing is measured yet: one probe can take two seconds."""
        try:
            found = dict([*self._probes(), *self._chips()])
        except OSError as error:
            raise Failure(f"cannot read {error.filename} ({error.strerror}): let this user read it") from None
        if not found:
            raise Failure(
                f"{self._settings.directory} has no 1-wire probe and no hwmon temperature: "
                "check the wire, and that the driver (such as w1_therm) is loaded"
            )
        return found

    def _probes(self) -> Iterator[tuple[SensorReading, Path]]:
        for folder in sorted(self._settings.directory.glob("bus/w1/devices/*")):
            if folder.name.startswith(_THERMOMETER_FAMILIES):
                raw = folder / "w1_slave"
                yield SensorReading(folder.name), raw if raw.exists() else folder / "temperature"

    def _chips(self) -> Iterator[tuple[SensorReading, Path]]:
        # Never named after hwmonN, which changes from boot to boot.
        for file in sorted(self._settings.directory.glob("class/hwmon/*/temp*_input")):
            chip, channel = _label(file.with_name("name")), file.name.removesuffix("_input")
            if chip != "w1_slave_temp":  # a probe again, without the bytes that show its faults
                label = _label(file.with_name(f"{channel}_label")) or channel
                device = file.with_name("device").resolve().name
                aliases = (f"{chip}/{channel}", f"{chip}@{device}/{label}", f"{chip}@{device}/{channel}")
                yield SensorReading(f"{chip}/{label}", aliases=aliases), file

    def _measure(self, sensor: SensorReading, file: Path, deadline: Deadline) -> SensorReading:
        def beside(name: str) -> str | None:
            return self._cat(file.with_name(name), deadline)[0] if file.with_name(name).exists() else None

        content, error = self._cat(file, deadline)
        if content is None:
            reading = SensorReading("", problem=f"cannot be read ({error})")
        elif file.name == "w1_slave":
            reading = parse_w1_slave(content)
        elif file.name == "temperature":  # here a dead wire cannot be told from 0 °C
            reading = parse_temperature("", content, scale=0.001, sentinels=(0, _POWER_ON, _WEAK_SUPPLY))
        elif file.with_name(flag := file.name.replace("_input", "_fault")).exists() and beside(flag) != "0":
            reading = SensorReading("", problem=f"reports a fault, or its {flag} cannot be read: check the probe")
        else:
            humidity = parse_humidity(beside(file.name.replace("temp", "humidity")), 0.001)
            reading = parse_temperature("", content, scale=0.001)._replace(humidity=humidity)
        return reading._replace(name=sensor.name, aliases=sensor.aliases)

    def _cat(self, file: Path, deadline: Deadline) -> tuple[str | None, str]:
        """The content, or why there is none. In a child, as a read of a hung bus cannot be interrupted."""
        slot, env = f"the sensor of {self._settings.name}", {"PATH": os.defpath}
        done = self._context.children.run(slot, ["cat", str(file.absolute())], deadline, env=env, limit=4096)
        content = None if done.status else done.stdout.decode(errors="replace").strip()
        return content, excerpt(done.stderr.rpartition(b": ")[2])
