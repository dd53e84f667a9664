"""The output. A thread of its own makes the page after each round, so neither a round nor a scrape waits for that."""

import gzip
import math
import os
import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from exporter.core.context import Context
from exporter.core.contracts import Ended
from exporter.core.deadline import Deadline, start_thread
from exporter.core.errors import Failure, as_failure
from exporter.core.files import replacing
from exporter.core.points import Measurement, Point
from exporter.outputs.prometheus.render import render
from exporter.outputs.prometheus.rounds import LastRounds
from exporter.outputs.prometheus.settings import PrometheusSettings

if TYPE_CHECKING:
    from exporter.outputs.prometheus.server import Server

TEXTFILE_HINT = "let this user write in that folder; a systemd unit also needs it in ReadWritePaths"
_Text = tuple[list[Sequence[Point]], str | None, bytes]  # a measurement's points, the cluster, and their text


class PrometheusOutput:
    def __init__(self, settings: PrometheusSettings, context: Context) -> None:
        self.cluster: str | None = None
        self._settings = settings
        self._context = context
        self._rounds = LastRounds(context.state)
        self._texts: dict[Measurement, _Text] = {}
        self._server: Server | None = None
        self._thread: threading.Thread | None = None
        self._written: Path | None = None
        self._changed = threading.Event()
        self._closed = False

    def start(self) -> None:
        """For the daemon. Raises Failure if it cannot listen."""
        if self._settings.served_at:
            from exporter.outputs.prometheus.server import Server

            self._server = Server(self._settings)
        self._thread = start_thread("prometheus", self._keep_current)

    def reconfigure(self, settings: PrometheusSettings) -> None:
        if self._server:
            self._server.reconfigure(settings)
        self._settings = settings

    def expect(self, tasks: Collection[str]) -> None:
        self._rounds.restart(tasks)

    def write(self, task: str, points: Sequence[Point]) -> None:
        self._rounds.add(task, points)

    def round_ended(self, ended: Ended) -> None:
        # In a single round, a quick collector must not go stale while a slow one works.
        self._rounds.end(ended._replace(fresh_for=math.inf) if self._context.once else ended)
        self._changed.set()

    def health(self, time: float) -> Iterable[Point]:
        return ()

    def flush(self) -> bool:
        return self._publish()[0]

    def close(self, deadline: Deadline) -> None:
        self._closed = True
        self._changed.set()
        if self._server:
            self._server.close(deadline)
        if self._thread:
            self._thread.join(deadline.remaining)

    def _keep_current(self) -> None:
        seconds = None
        while True:
            self._changed.wait(seconds)
            self._changed.clear()
            if self._closed:
                return self._remove_textfile()
            seconds = self._publish()[1]

    def _text(self, measurement: Measurement, parts: list[Sequence[Point]]) -> _Text:
        known = self._texts.get(measurement)
        if known and known[1] == self.cluster and list(map(id, known[0])) == list(map(id, parts)):
            return known
        return parts, self.cluster, render(measurement, list(chain.from_iterable(parts)), self.cluster)

    def _publish(self) -> tuple[bool, float | None]:
        """Whether it went well, and the seconds until something is stale."""
        current, seconds = self._rounds.current()
        try:
            self._texts = {one: self._text(one, current[one]) for one in sorted(current, key=lambda one: one.name)}
            page = b"".join(text for *_, text in self._texts.values())
            if self._server:
                self._server.page = page, gzip.compress(page, 1)
            self._write_textfile(page)
        except Exception as error:
            self._context.failure_log.failing("prometheus", str(as_failure(error)))
            return False, seconds
        self._context.failure_log.working("prometheus")
        return True, seconds

    def _write_textfile(self, page: bytes) -> None:
        if (path := self._settings.textfile) != self._written:
            self._remove_textfile()
        self._written = path
        if path:
            try:
                with replacing(path, sync=False) as file:
                    os.fchmod(file.fileno(), 0o644)  # node_exporter is another user
                    file.write(page)
            except OSError as error:
                raise Failure(f"cannot write {path} ({error.strerror}): {TEXTFILE_HINT}") from None

    def _remove_textfile(self) -> None:
        """node_exporter would serve its values for ever."""
        if self._written:
            with suppress(OSError):
                self._written.unlink()
