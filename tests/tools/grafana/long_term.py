"""Fills a long-term place from raw points, with the exporter's own code."""

from contextlib import closing

from exporter.agent.rollups.progress import progress_point
from exporter.agent.rollups.roller import Roller
from exporter.core.deadline import Deadline
from exporter.core.points import encode
from exporter.sources.influxdb.settings import InfluxSettings, LongTermSettings
from exporter.store.store import Window


def _settings(raw, place):
    return InfluxSettings(url=raw.server.url, database=raw.name, long_term=LongTermSettings(database=place.name))


def roll_up(raw, place, cluster, start, end):
    with closing(Roller(_settings(raw, place), cluster, "head", 60)) as roller:
        roller.roll(Window(start, end), Deadline(120))


def announce(raw, place, cluster, now, hours, raw_since):
    """Write the point that tells the dashboards of the rollups."""
    target = _settings(raw, place).long_term_target
    raw.write(encode([progress_point(now, "head", target, Window(*hours), raw_since)], cluster))
