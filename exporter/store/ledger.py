"""Which hours are rolled up. They have no gap between them, since they grow only at their two ends."""

import time
from typing import NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.points import Field, Kind, Measurement
from exporter.core.times import HOUR
from exporter.store.store import Store, Window

VERSION = 1
LONGEST_LAG_SECONDS = 3 * HOUR  # rollups that are further behind are not being made

HOURS = Measurement(
    "exporter_rollup_hour",
    "Each hour that is rolled up, at its start. It is written once all the hour's rollups are stored.",
    tags={},
    fields={
        "version": Field(int, f"The format of the rollups, which is {VERSION}.", kind=Kind.STATE),
        "host": Field(str, "The exporter that made them."),
        "points": Field(int, "The rounds and events that the hour had. If it gets more, it is rolled up again."),
    },
    event=True,
    long_term=True,
)


class Ledger(NamedTuple):
    hours: Window  # without its end
    host: str  # that rolled up the last of them


def read_ledger(long_term: Store, deadline: Deadline) -> Ledger | None:
    always = Window(0, time.time())
    if not (last := long_term.select(HOURS, ["version", "host"], always, deadline, by=(), only="last").series):
        return None
    stamp, version, host = last[0].values[0]
    if version != VERSION:
        raise Failure(f"the rollups have format version {version}, and this release reads {VERSION}: upgrade")
    (first,) = long_term.select(HOURS, ["version"], always, deadline, by=(), only="first").series
    return Ledger(Window(first.values[0][0] // 1000, stamp // 1000 + HOUR), host)
