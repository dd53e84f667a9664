import json
from contextlib import closing

import pytest

from exporter.agent.config import load
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.sensors.registry import list_sensors, open_thermometer, sensor_failure
from tests.support.standins.site import Site


class Room:
    """Asks the thermometer that these keys of a `[[room]]` describe. A key of None is left out."""

    def __init__(self, file, context, keys):
        self._file, self._context, self._keys = file, context, keys

    def text(self, **keys):
        table = {"name": "hall"} | self._keys | keys
        lines = [f"{key} = {json.dumps(value, default=str)}\n" for key, value in table.items() if value is not None]
        return "[[room]]\n" + "".join(lines)

    def settings(self, **keys):
        self._file.write_text(self.text(**keys))
        return load(self._file).room[0]

    def read(self, **keys):
        settings = self.settings(**keys)
        with closing(open_thermometer(settings, self._context)) as thermometer:
            reading = thermometer.read(Deadline(settings.timeout))
        if reading.problem:
            raise sensor_failure(reading)
        return reading

    def fault(self, **keys):
        with pytest.raises(Failure) as raised:
            self.read(**keys)
        return str(raised.value)

    def offers(self, **keys):
        return {reading.name: reading.celsius for reading in list_sensors(self.settings(**keys), self._context)}


@pytest.fixture
def room_of(tmp_path, context):
    return lambda **keys: Room(tmp_path / "room.toml", context, keys)


@pytest.fixture
def serve():
    """Starts a Site, and closes it after the test."""
    sites = []

    def start(answer):
        sites.append(Site(answer))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


@pytest.fixture
def fake_program(tmp_path):
    """Writes a shell script, and returns its folder for PATH."""

    def write(name, script):
        path = tmp_path / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path.parent

    return write
