import re
from contextlib import closing

import pytest

from exporter.core.deadline import Deadline
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxdb import InfluxStore
from exporter.store.store import Window
from tests.support.delivery import EPOCH
from tests.support.standins.collectors import PROBE
from tests.support.standins.influx_releases import THREE, InfluxDB2, on, settings

DAY = 86400


def point(tags, value, ago=0):
    return f"probe,{tags} value={value}i {(EPOCH - ago) * 10**9}"


def select(influx, cluster=None, **options):
    with closing(InfluxStore(influx, cluster)) as store:
        found = store.select(PROBE, ["value"], Window(EPOCH - 5 * DAY, EPOCH), Deadline(60), by=["source"], **options)
    values = {series.tags["source"]: [value for _, value in series.values] for series in found.series}
    return values, found.other_clusters


@pytest.fixture
def influx(influxdb, database):
    return InfluxSettings(url=influxdb.url, database=database.name)


def test_only_its_own_cluster_is_read_and_the_others_are_named(influx, database):
    database.write([point("source=a", 1), point("cluster=x,source=a", 2), point("cluster=y,source=b", 3)])
    assert select(influx) == ({"a": [1]}, {"x", "y"})
    assert select(influx, "x") == ({"a": [2]}, {"", "y"})


def test_a_tag_is_matched_as_text_or_by_a_pattern(influx, database):
    database.write([point("source=o'neil", 1), point("source=a/b", 2), point("source=a.b", 3)])
    assert select(influx, where={"source": "o'neil"})[0] == {"o'neil": [1]}
    assert select(influx, where={"source": "a.b"})[0] == {"a.b": [3]}
    assert select(influx, where={"source": re.compile("^a/")})[0] == {"a/b": [2]}


@on(InfluxDB2, *THREE)
def test_a_window_that_is_split_has_one_first_row_and_one_last(server):
    server.write("cluster", [point("source=a", at, ago=600 * (700 - at)) for at in range(701)])
    assert select(settings(server), only="first")[0] == {"a": [0]}
    assert select(settings(server), only="last")[0] == {"a": [700]}


@on(InfluxDB2, *THREE)
def test_sparse_series_are_the_same_series(server):
    tagged = [point("source=a", 1, 4 * DAY), point("source=a", 2), point("source=b", 3), point("cluster=x,source=a", 4)]
    server.write("cluster", [*tagged, f"probe value=5i {EPOCH * 10**9}"])
    assert select(settings(server), sparse=True) == ({"a": [1, 2], "b": [3], "": [5]}, {"x"})
    assert select(settings(server), sparse=True, only="last", where={"source": "a"})[0] == {"a": [2]}
