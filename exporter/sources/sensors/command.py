"""A thermometer that a program of the site's reads."""

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import Children, NotInstalled
from exporter.sources.sensors.documents import MAX_BYTES
from exporter.sources.sensors.paths import Answer
from exporter.sources.sensors.records import SensorReading
from exporter.sources.sensors.settings import CommandSettings


class Command:
    def __init__(self, settings: CommandSettings, children: Children) -> None:
        self._settings = settings
        self._children = children

    def read(self, deadline: Deadline) -> SensorReading:
        return self._run(deadline).reading()

    def sensors(self, deadline: Deadline) -> list[SensorReading]:
        return self._run(deadline).sensors()

    def close(self) -> None:
        pass

    def _run(self, deadline: Deadline) -> Answer:
        settings, program = self._settings, self._settings.command[0]
        try:
            done = self._children.run(f"the command of {settings.name}", settings.command, deadline, limit=MAX_BYTES)
        except NotInstalled as missing:
            raise Failure(f"{missing}: give an executable's full path, and each argument as a word apart") from None
        if done.status:
            said = f": {excerpt(done.stderr)}" if done.stderr.strip() else ""
            raise Failure(f"{program} ended with status {done.status}{said}")
        return Answer(done.stdout, settings, f"the output of {program}")
