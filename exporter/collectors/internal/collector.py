"""The exporter's own figures."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from exporter import __version__
from exporter.core.context import Context
from exporter.core.contracts import Round, Task
from exporter.core.points import Field, Measurement, Point

COLLECTOR = Measurement(
    "exporter_collector",
    "Each collector's health, in every round. A skipped round has only `skipped`.",
    tags={"collector": "The collector.", "host": "The exporter's host.", "room": "The room, for a `room` collector."},
    fields={
        "ok": Field(int, "1 if the source as a whole answered, else 0."),
        "duration": Field(float, "How long the round took.", "s"),
        "points": Field(int, "Points collected in the round."),
        "skipped": Field(int, "Rounds lost so far: behind a slow one, unable to start, or cut short by a stop."),
        "last_success": Field(int, "When a round last succeeded.", "epoch s"),
        "last_error": Field(str, "Why a round last failed."),
        "last_error_time": Field(int, "When a round last failed.", "epoch s"),
    },
)

PROCESS = Measurement(
    "exporter_process",
    "The exporter's main process. A host whose points stop has a silent exporter.",
    tags={"host": "The exporter's host."},
    fields={
        "memory": Field(int, "Resident memory.", "bytes"),
        "cpu_time": Field(float, "CPU time used since it started.", "s"),
        "threads": Field(int, "Threads."),
        "open_files": Field(int, "Open files and sockets."),
        "version": Field(str, "The exporter's version."),
    },
)

DELIVERY = Measurement(
    "exporter_delivery",
    "The spool and the way to InfluxDB. These points are spooled too, so an outage shows once it is over. "
    "The counters go on across restarts.",
    tags={"host": "The exporter's host."},
    fields={
        "ok": Field(int, "1 if the last attempt to send a round got through, else 0."),
        "backlog_points": Field(int, "Points that wait, without the round that is on its way."),
        "backlog_bytes": Field(int, "Their size on disk.", "bytes"),
        "backlog_age": Field(int, "How long the oldest on disk has waited; 0 with no backlog.", "s"),
        "set_aside": Field(int, "Refused points that are kept for `cluster-exporter spool --resend`."),
        "stored": Field(int, "Counter of points that InfluxDB acknowledged."),
        "refused": Field(int, "Counter of points that InfluxDB refused."),
        "evicted": Field(int, "Counter of points lost for lack of room."),
        "damaged": Field(int, "Counter of points in damaged spool files."),
        "last_success": Field(int, "When points were last stored.", "epoch s"),
        "last_error": Field(str, "Why sending last failed, or lines were last refused."),
        "last_error_time": Field(int, "When that was.", "epoch s"),
    },
)


class InternalCollector:
    def __init__(self, host: str, shipper: Any) -> None:
        self._host = host
        self._shipper = shipper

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
        if self._shipper:
            report = self._shipper.report()
            yield DELIVERY.point(
                round.time,
                self._host,
                ok=report.ok,
                backlog_points=report.backlog_points,
                backlog_bytes=report.backlog_bytes,
                backlog_age=max(0, round.time - (report.backlog_since or round.time)),
                set_aside=report.set_aside_points,
                stored=report.stored,
                refused=report.refused,
                evicted=report.evicted,
                damaged=report.damaged,
                last_success=report.last_delivery,
                last_error=report.last_error,
                last_error_time=report.last_error_time,
            )

    def close(self) -> None:
        pass


def internal_task(interval: float, context: Context, shipper: Any) -> Task:
    return Task("exporter", InternalCollector(context.host, shipper), interval, timeout=10, reports_health=False)
