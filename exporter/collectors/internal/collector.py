"""The exporter's own figures."""

import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from exporter import __version__
from exporter.core.context import Context
from exporter.core.contracts import Output, Round, Task
from exporter.core.points import Field, Kind, Measurement, Metrics, Point, Rollup

COLLECTOR = Measurement(
    "exporter_collector",
    "Each collector's health, in every round. A skipped round has only `skipped`.",
    tags={"collector": "The collector.", "host": "The exporter's host.", "room": "The room, for a `room` collector."},
    fields={
        "ok": Field(int, "1 if the source as a whole answered, else 0."),
        "duration": Field(float, "How long the round took.", "s"),
        "points": Field(int, "Points collected in the round."),
        "skipped": Field(
            int, "Rounds lost so far: behind a slow one, unable to start, or cut short by a stop.", kind=Kind.COUNTER
        ),
        "last_success": Field(int, "When a round last succeeded.", "epoch s"),
        "last_error": Field(str, "Why a round last failed."),
        "last_error_time": Field(int, "When a round last failed.", "epoch s"),
    },
    rollup=Rollup(("ok", "duration", "skipped", "last_success", "last_error", "last_error_time"), without_peak=("ok",)),
)

PROCESS = Measurement(
    "exporter_process",
    "The exporter's main process. A host whose points stop has a silent exporter.",
    tags={"host": "The exporter's host."},
    fields={
        "memory": Field(int, "Resident memory.", "bytes"),
        "cpu_time": Field(float, "CPU time used since it started.", "s", kind=Kind.COUNTER),
        "threads": Field(int, "Threads."),
        "open_files": Field(int, "Open files and sockets."),
        "version": Field(str, "The exporter's version."),
    },
    rollup=Rollup(("memory", "cpu_time", "version")),
    metrics=Metrics(labels=("version",)),
)


class InternalCollector:
    def __init__(self, host: str, outputs: Sequence[Output]) -> None:
        self._host = host
        self._outputs = outputs

    def collect(self, round: Round) -> Iterator[Point]:
        times = os.times()
        yield PROCESS.point(
            round.time,
            self._host,
            memory=int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE"),
            cpu_time=int((times.user + times.system) * 100) / 100,
            threads=threading.active_count(),
            open_files=len(os.listdir("/proc/self/fd")) - 1,
            version=__version__,
        )
        for output in self._outputs:
            yield from output.health(round.time)

    def close(self) -> None:
        pass


def internal_task(interval: float, context: Context, outputs: Sequence[Output]) -> Task:
    return Task("exporter", InternalCollector(context.host, outputs), interval, timeout=10, reports_health=False)
