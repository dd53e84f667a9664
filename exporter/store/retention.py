"""How long the database keeps points."""

from contextlib import suppress

from exporter.core.config.keys import parse_seconds
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.influxdb.server import database_and_policy
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxql import Reader, identifier


def retention_seconds(settings: InfluxSettings) -> float | None:
    """None if it keeps them for ever, or does not tell: InfluxDB 2 never does, nor does any to a writer."""
    database, policy = database_and_policy(settings)
    with suppress(Failure, ValueError), Reader(settings) as reader:
        for series in reader.query(f"SHOW RETENTION POLICIES ON {identifier(database)}", Deadline(settings.timeout)):
            for row in series.rows():
                if row.get("name") == policy if policy else row.get("default"):
                    return parse_seconds(str(row.get("duration"))) or None
    return None
