import pytest

from exporter.core.config.keys import Secret
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxql import AccessDenied, NotFound, Reader, identifier, literal
from tests.support.delivery import EPOCH, lines
from tests.support.servers.influxdb import InfluxDB


def ask(url, statement="SELECT value FROM probe", **keys):
    with Reader(InfluxSettings(url=url, **keys)) as reader:
        return reader.query(statement, Deadline(60))


@pytest.mark.parametrize("key", ["database", "bucket"])
def test_rows_come_with_their_tags_and_times_in_milliseconds(influxdb, database, key):
    database.write(lines(2))
    (series,) = ask(influxdb.url, "SELECT value FROM probe GROUP BY *", **{key: database.name})
    assert series.rows() == [{"source": "a", "time": EPOCH * 1000 + number, "value": number} for number in range(2)]
    assert ask(influxdb.url, "SELECT value FROM absent", **{key: database.name}) == []


def test_the_configured_retention_policy_is_read(influxdb, database, rig):
    database.query(f"CREATE RETENTION POLICY week ON {database.name} DURATION 7d REPLICATION 1")
    rig.once(lines(2), retention_policy="week")
    assert len(ask(influxdb.url, database=database.name, retention_policy="week")[0].values) == 2
    assert len(ask(influxdb.url, bucket=f"{database.name}/week")[0].values) == 2


@pytest.mark.parametrize("text", ["o'neil", "' OR who != '", "\\' OR who != \\'", "ends in \\", 'two\n"lines"'])
def test_text_stays_text(influxdb, database, text):
    stored = text.replace("\\", "\\\\").replace('"', '\\"')
    database.write(['a"b who="other",value=2i 1', f'a"b who="{stored}",value=1i 2'])
    statement = "SELECT value FROM " + identifier('a"b') + f" WHERE who = {literal(text)}"
    (series,) = ask(influxdb.url, statement, database=database.name)
    assert [row["value"] for row in series.rows()] == [1]


@pytest.mark.server
def test_a_result_is_whole_despite_max_row_limit(tmp_path):
    with InfluxDB(tmp_path, {"INFLUXDB_HTTP_MAX_ROW_LIMIT": "100"}) as server:
        database = server.new_database()
        database.write(lines(25000))
        (series,) = ask(server.url, database=database.name)
    assert [value for _, value in series.values] == list(range(25000))


def test_errors_inside_a_200_are_errors(influxdb, database):
    with pytest.raises(NotFound, match="database not found"):
        ask(influxdb.url, database="absent")
    with pytest.raises(Failure, match="undefined function"):
        ask(influxdb.url, "SELECT nonsense(value) FROM probe", database=database.name)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b'{"results":[{"series":[{"name":"m","values":[[1]],"partial":true}]}]}', "only part"),
        (b'{"results":[{"series":[{"name":"m","values":[[1]]}],"partial":true}]}\n', "only part"),
        (b'{"results":[{"series":[],"partial":true}]}\n{"results":[{"error":"max-select-point"}]}', "max-select-point"),
        (b'{"results":[{"series":[{"name":"m","values":[[1', "did not answer in InfluxQL"),
        (b"<html>Sign in</html>", "did not answer in InfluxQL"),
        (b"{}", "did not answer in InfluxQL"),
        (b"", "did not answer in InfluxQL"),
    ],
)
def test_part_of_a_result_or_none_is_never_taken_for_the_whole(standin, body, error):
    standin.always((200, body))
    with pytest.raises(Failure, match=error):
        ask(standin.url, bucket="b")


def test_the_read_token_is_preferred_and_a_refusal_names_it(standin):
    standin.always((401, {"code": "unauthorized", "message": "unauthorized access"}))
    with pytest.raises(AccessDenied, match="read_token"):
        ask(standin.url, bucket="b", token=Secret.of("write"), read_token=Secret.of("read"))
    assert standin.requests[0].headers["Authorization"] == "Token read"
