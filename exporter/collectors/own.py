"""The exporter's own figures."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from exporter import __version__
from exporter.collectors.contract import Feed, Round
from exporter.context import Context
from exporter.points import Field, Measurement, Point

if TYPE_CHECKING:
    from exporter.delivery.shipper import Shipper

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


class OwnCollector:
    def __init__(self, host: str, shipper: "Shipper | None") -> None:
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

    def close(self) -> None:
        pass


def own_feed(interval: float, context: Context, shipper: "Shipper | None") -> Feed:
    return Feed("exporter", OwnCollector(context.host, shipper), interval, timeout=10, reports_health=False)
