"""A thermometer that a program of the site's reads."""

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import NotInstalled
from exporter.sources.sensors.documents import MAX_BYTES
from exporter.sources.sensors.paths import Document, DocumentThermometer
from exporter.sources.sensors.settings import CommandSettings


class Command(DocumentThermometer[CommandSettings]):
    def _fetch(self, deadline: Deadline) -> Document:
        settings, program = self._settings, self._settings.command[0]
        slot = f"the command of {settings.name}"
        try:
            done = self._context.children.run(slot, settings.command, deadline, limit=MAX_BYTES)
        except NotInstalled as missing:
            raise Failure(f"{missing}: give an executable's full path, and each argument as its own item") from None
        if done.status:
            detail = f": {excerpt(done.stderr)}" if done.stderr.strip() else ""
            raise Failure(f"{program} ended with status {done.status}{detail}")
        return Document(done.stdout, settings, f"the output of {program}")
