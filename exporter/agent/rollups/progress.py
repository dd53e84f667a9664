"""Tells the dashboards where the rollups are."""

from exporter.core.points import Field, Measurement, Point
from exporter.sources.influxdb.server import database_and_policy
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxql import identifier
from exporter.store.store import Window

PROGRESS = Measurement(
    "exporter_rollup",
    "How far the rollups have come. It is written beside the raw points, where the dashboards look for it.",
    tags={"host": "The exporter that makes the rollups."},
    fields={
        "source": Field(str, "What stands before a measurement's name in a query of the long-term place."),
        "since": Field(int, "The start of the first hour that is rolled up.", "epoch s"),
        "until": Field(int, "The end of the last. All hours between the two are rolled up.", "epoch s"),
        "raw_since": Field(int, "The time of the oldest raw point.", "epoch s"),
        "lag": Field(int, "The time since `until`.", "s"),
        "period": Field(str, "The time between rollups, as Grafana writes it: `1h`."),
    },
    rollup=None,
)


def progress_point(time: float, host: str, long_term: InfluxSettings, hours: Window, raw_since: float | None) -> Point:
    database, policy = database_and_policy(long_term)
    source = f"{identifier(database)}.{identifier(policy) if policy else ''}."
    times = {"since": hours.start, "until": hours.end, "raw_since": raw_since, "lag": time - hours.end}
    return PROGRESS.point(time, host, source=source, period="1h", **times)
