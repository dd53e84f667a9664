"""Queries on mocks of the InfluxDB releases that cannot be installed."""

import time

import pytest

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.store.influxql import NotFound, Reader
from tests.support.delivery import Rig, line, lines
from tests.support.standins.influx_releases import THREE, InfluxDB2, on, settings

DAY = 86400
NOW = int(time.time())


def read_values(server, **keys):
    with Reader(settings(server, **keys)) as reader:
        found = reader.query("SELECT value FROM probe", Deadline(60))
    return [row["value"] for series in found for row in series.rows()]


@on(InfluxDB2, *THREE)
def test_a_result_without_rows_is_empty(server):
    server.create("cluster")
    assert read_values(server) == []


def test_an_empty_body_in_place_of_rows_is_asked_for_again(proxy, database):
    database.write(lines(2))
    proxy.rule = lambda request: (200, b"") if len(proxy.requests) == 1 else None
    assert read_values(proxy, database=database.name) == [0, 1]


@on(InfluxDB2, *THREE)
def test_a_bucket_with_a_slash_is_read_where_it_is_written(server, tmp_path):
    server.write("a", [line(1)])
    server.create("a/b")
    assert Rig(tmp_path, server.url, bucket="a/b").once([line(2)])
    assert (read_values(server, bucket="a"), read_values(server, bucket="a/b")) == ([1], [2])


@on(*THREE)
@pytest.mark.parametrize(("policy", "stored_in"), [("Week", "a/week"), ("autogen", "a")])
def test_a_retention_policy_is_read_where_3_writes_it(server, tmp_path, policy, stored_in):
    assert Rig(tmp_path, server.url, database="a", retention_policy=policy).once([line(2)])
    assert (list(server.buckets), read_values(server, database="a", retention_policy=policy)) == ([stored_in], [2])


@on(*THREE)
def test_a_missing_database_with_a_slash_is_not_read_from_another(server):
    server.write("a", [line(1)])
    with pytest.raises(NotFound):
        read_values(server, bucket="a/b")
    server.rule = lambda request: (502, b"") if request.path == "/ping" else server.answer(request)
    with pytest.raises(Failure, match="502"):
        read_values(server, bucket="a/b")


@on(*THREE)
@pytest.mark.parametrize("file_limit", [432, 100])
def test_a_long_window_gives_each_row_once_and_keeps_hours_whole(server, file_limit):
    start = NOW // DAY * DAY - 5 * DAY
    server.write("cluster", [f"probe value={at}i {(start + 600 * at) * 10**9}" for at in range(721)])
    server.file_limit = file_limit
    with Reader(settings(server)) as reader:

        def over(statement):
            (series,) = reader.query_window(statement.format, start - 1000, start + 5 * DAY, Deadline(60))
            return [value for _, value in series.values]

        assert over("SELECT value FROM probe WHERE {}") == list(range(721))
        assert over("SELECT count(value) FROM probe WHERE {} GROUP BY time(1h) fill(none)") == [6] * 120 + [1]
        server.file_limit = 3
        with pytest.raises(Failure, match="raise --query-file-limit"):
            over("SELECT value FROM probe WHERE {}")
