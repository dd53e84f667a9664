"""A real InfluxDB's database with a long-term policy, whose raw points a test can roll up and drop."""

from contextlib import closing

import pytest

from exporter.agent.rollups.roller import Roller
from exporter.collectors.internal.collector import COLLECTOR
from exporter.core.deadline import Deadline
from exporter.sources.influxdb.settings import InfluxSettings, LongTermSettings
from exporter.store.influxdb import InfluxStore
from exporter.store.store import Window
from exporter.store.tiered import TieredStore
from tests.support.program import parse

SECTION = '[influxdb.long_term]\nretention_policy = "long_term"\n'


def rounds(start, end, step=60, host="head"):
    """The exporter's own point in each round, by which the reports know that raw points are there."""
    return [f"exporter_collector,collector=slurm,host={host} ok=1i {at * 10**9}" for at in range(start, end, step)]


class Places:
    def __init__(self, database):
        self.database = database
        self.config = database.config + SECTION
        self.write = database.write
        self.settings = InfluxSettings(
            url=database.server.url, database=database.name, long_term=LongTermSettings(retention_policy="long_term")
        )
        database.query(
            f"CREATE RETENTION POLICY long_term ON {database.name} DURATION INF REPLICATION 1 SHARD DURATION 52w"
        )

    def roll_up(self, start, end, cluster=None):
        with closing(Roller(self.settings, cluster, "head", 60)) as roller:
            roller.roll(Window(start, end), Deadline(120))

    def expire(self, keep=()):
        """Drop all raw points, and write some again. A DELETE would reach both policies."""
        name = self.database.name
        self.database.query(f"DROP RETENTION POLICY autogen ON {name}")
        self.database.query(f"CREATE RETENTION POLICY autogen ON {name} DURATION INF REPLICATION 1 DEFAULT")
        self.write(keep)

    def rollups(self, measurement):
        """Without the absent fields, and with the time in seconds."""
        rows = self.database.query(f'SELECT * FROM long_term."{measurement}"')
        return [
            {key: value for key, value in row.items() if value is not None and key != "_name"}
            | {"time": row["time"] / 10**9}
            for row in rows
        ]

    def raw_store(self):
        return closing(InfluxStore(self.settings, None))

    def store(self):
        long_term = InfluxStore(self.settings.long_term_target, None)
        return closing(TieredStore(InfluxStore(self.settings, None), long_term, COLLECTOR))


def since(lines, time):
    return [line for line, parsed in zip(lines, parse(lines), strict=True) if parsed.time >= time * 10**9]


@pytest.fixture
def places(database):
    return Places(database)
