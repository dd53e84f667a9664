"""Writes without the spool, for a command that can be repeated. Years of points would push the daemon's out of it."""

import time
from collections.abc import Iterable

from exporter.core.errors import Failure
from exporter.core.points import Point, encode
from exporter.outputs.influxdb.batch_writer import BatchWriter
from exporter.outputs.influxdb.request_size import RequestSize
from exporter.outputs.influxdb.sender import Backoff
from exporter.outputs.influxdb.spool.batch import MAX_TEXT_BYTES, chunks, pack
from exporter.sources.influxdb.settings import InfluxSettings

_ATTEMPTS = 4


class Refused(Failure):
    """The server will not take some of the lines."""


class DirectWriter:
    def __init__(self, settings: InfluxSettings, cluster: str | None) -> None:
        self._writer = BatchWriter(settings, RequestSize(MAX_TEXT_BYTES, 1))
        self._seconds = 20 * settings.timeout
        self._cluster = cluster

    def write(self, points: Iterable[Point]) -> None:
        """They are stored when this returns."""
        for lines in chunks(line.encode(errors="replace") for line in encode(points, self._cluster)):
            self._send(lines)

    def _send(self, lines: list[bytes]) -> None:
        backoff, failures = Backoff(), 0
        while lines:
            outcome = self._writer.write(pack(lines), self._seconds)
            for reason in outcome.refused:
                raise Refused(reason)
            lines = outcome.unsent if outcome.progressed else lines
            if outcome.failure and not outcome.shrunk:
                if (failures := failures + 1) == _ATTEMPTS:
                    raise Failure(outcome.failure.reason)
                backoff.failed()
                time.sleep(max(backoff.until.remaining, outcome.failure.retry_after))

    def close(self) -> None:
        self._writer.close()
