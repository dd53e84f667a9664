"""The lines of `check` about InfluxDB and the spool."""

import re
import shlex

import pytest
from msgspec.structs import asdict

from exporter.cli.check.influxdb import check_classic_series, check_influxdb
from exporter.cli.check.spool import check_spool
from exporter.core.config.keys import Secret
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings
from tests.support.delivery import Rig, large_lines, lines, unreachable_url
from tests.support.servers.influxdb import InfluxDB
from tests.support.servers.victoria import VictoriaMetrics


@pytest.fixture(scope="module")
def authenticated(tmp_path_factory):
    with InfluxDB(tmp_path_factory.mktemp("authenticated"), {"INFLUXDB_HTTP_AUTH_ENABLED": "true"}) as server:
        server.query("CREATE USER admin WITH PASSWORD 'a' WITH ALL PRIVILEGES")
        server.http.auth = ("admin", "a")
        server.query("CREATE DATABASE cluster")
        for user, right in (("writer", "WRITE"), ("reader", "READ"), ("newcomer", "READ")):
            server.query(f"CREATE USER {user} WITH PASSWORD 'p'; GRANT {right} ON cluster TO {user}")
        yield server


def login(server, user, password="p", **keys):
    return InfluxSettings(url=server.url, database="cluster", username=user, password=Secret.of(password), **keys)


def verdicts(settings):
    return [finding.verdict for finding in check_influxdb(settings)]


def follow_advice(server, settings):
    (finding,) = check_influxdb(settings)
    program, option, statement = shlex.split(finding.text.splitlines()[-1])
    assert (finding.verdict, program, option) == ("failed", "influx", "-execute")
    server.query(statement)


def test_a_healthy_server_passes_and_gets_no_point(influxdb, database):
    writing, reading = check_influxdb(InfluxSettings(url=influxdb.url, database=database.name))
    assert (writing.verdict, reading.verdict, "InfluxDB 1." in writing.text) == ("ok", "ok", True)
    assert database.query("SHOW MEASUREMENTS") == []


def test_the_commands_for_a_missing_database_and_policy_work(influxdb):
    settings = InfluxSettings(url=influxdb.url, database='it\'s "new"', retention_policy="a year")
    follow_advice(influxdb, settings)
    follow_advice(influxdb, settings)
    assert verdicts(settings) == ["ok", "ok"]


@pytest.mark.server
def test_the_command_for_a_missing_right_works(authenticated):
    follow_advice(authenticated, login(authenticated, "newcomer"))
    assert verdicts(login(authenticated, "newcomer")) == ["ok", "ok"]


@pytest.mark.server
def test_write_only_credentials_pass_and_deliver(authenticated, tmp_path):
    settings = login(authenticated, "writer")
    assert verdicts(settings) == ["ok", "ok"]
    assert "may only write" in check_influxdb(settings)[1].text
    assert check_classic_series(settings, [("nodes", {"partition": "a"})]) == []
    assert Rig(tmp_path, **asdict(settings)).once(lines(1))


@pytest.mark.server
def test_wrong_credentials_fail(authenticated):
    assert verdicts(login(authenticated, "writer", "wrong")) == ["failed"]
    assert verdicts(login(authenticated, "writer", read_username="reader", read_password=Secret.of("p"))) == [
        "ok",
        "ok",
    ]
    assert verdicts(login(authenticated, "writer", read_username="reader", read_password=Secret.of("x"))) == [
        "ok",
        "failed",
    ]


def test_no_server_and_a_login_page_fail(standin):
    assert verdicts(InfluxSettings(url=unreachable_url(), bucket="b")) == ["failed"]
    standin.always((200, b"<html>Sign in</html>"))
    assert verdicts(InfluxSettings(url=standin.url, bucket="b")) == ["failed"]


@pytest.mark.server
def test_a_server_without_influxql_is_a_warning(tmp_path):
    with VictoriaMetrics(tmp_path) as server:
        assert verdicts(InfluxSettings(url=server.url, bucket="b")) == ["ok", "warning"]


def test_the_commands_for_a_missing_bucket_and_mapping(standin):
    settings = InfluxSettings(url=standin.url, bucket="gpu data", org="hpc")
    standin.always((404, {"code": "not found", "message": 'bucket "gpu data" not found'}))
    assert check_influxdb(settings)[0].text.endswith("\ninflux bucket create --org hpc --name 'gpu data'")
    standin.rule = lambda request: {
        "/api/v2/write": (400, {"code": "invalid", "message": "writing requires points"}),
        "/ping": (204, b"", {"X-Influxdb-Version": "v2.3.0"}),
        "/query": (200, {"results": [{"statement_id": 0, "error": "database not found: gpu data"}]}),
    }[request.path]
    writing, reading = check_influxdb(settings)
    assert (writing.verdict, reading.verdict) == ("ok", "warning")
    assert "\ninflux v1 dbrp create --org hpc --db 'gpu data' --rp autogen --default --bucket-id " in reading.text
    assert not any(request.lines for request in standin.requests)


def compare(database, stored, ours):
    database.write(stored)
    keys = [(key.split(",")[0], dict(tag.split("=") for tag in key.split(",")[1:])) for key in ours]
    return check_classic_series(InfluxSettings(url=database.server.url, database=database.name), keys, "head")


@pytest.mark.parametrize(
    ("stored", "ours", "named"),
    [
        ("jobs,partition=a,state=running", "jobs,cluster=z,partition=a,state=running", "->"),
        ("nodes,partition=a", "nodes,partition=a,state=down", "->"),
        ("nodes,cluster=y,partition=a,state=down", "nodes,cluster=z,partition=a,state=down", "->"),
        ("gpu_temperature,node=n1.example.org,uuid=U", "gpu_temperature,node=n1,uuid=U", "->"),
        ("ncpus_allocated,partition=cpu", "ncpus_allocated,partition=cpus", "would stop"),
        ("room_temperature,room=old", "room_temperature,room=new", "would stop"),
        ("room_temperature,room=hall", "nodes,partition=a,state=down", "would stop"),
    ],
)
def test_series_that_would_fork_or_stop_are_named(database, stored, ours, named):
    value = "1.5" if "temperature" in stored else "1i"
    (finding,) = compare(database, [f"{stored} value={value}"], [ours])
    assert (finding.verdict, named in finding.text) == ("warning", True)
    assert finding.text.splitlines()[1:] == [f"{stored} -> {ours}" if named == "->" else stored]


def test_series_that_go_on_are_old_or_are_anothers_raise_no_warning(database):
    stored = [
        "nodes,partition=a,state=down value=1i",
        "nodes,partition=ancient,state=down value=1i 1000000000",
        "nodes,cluster=other,partition=a,state=down value=1i",
        "nodes,cluster=other,partition=b,state=down value=1i",
        "gpu_temperature,node=n1,uuid=U value=60",
        "exporter_collector,collector=gpu,host=n1 ok=1i",
    ]
    (finding,) = compare(database, stored, ["nodes,partition=a,state=down", "slurm_nodes,partition=a"])
    assert (finding.verdict, finding.text[:2]) == ("ok", "1 ")


def test_a_stored_value_of_another_type_is_named(database):
    (finding,) = compare(database, ["nodes,partition=a,state=down value=3"], ["nodes,partition=a,state=down"])
    assert "stored as float and would be written as integer" in finding.text


def test_the_hours_that_the_spool_covers_match_a_real_outage(tmp_path):
    rig = Rig(tmp_path, unreachable_url(), database="cluster")
    rig.spool["max_size"] = 2**20
    (finding,) = check_spool(SpoolSettings(**rig.spool), tmp_path, [(large_lines(1000), 3600)])
    hours = 0
    while not rig.status.evicted:
        rig.backlog(large_lines(1000))
        hours += 1
    assert float(re.search(r"about ([\d.]+) hours", finding.text)[1]) == pytest.approx(hours, abs=1.6)
    assert (finding.verdict, "raise spool.max_size" in finding.text) == ("warning", True)


def test_a_spool_with_no_room_or_no_folder_fails(tmp_path):
    (tmp_path / "file").touch()
    assert check_spool(SpoolSettings(min_free=0), tmp_path / "new", [(lines(9), 60)])[0].verdict == "ok"
    assert check_spool(SpoolSettings(min_free=2**60), tmp_path / "new", [])[0].verdict == "failed"
    assert check_spool(SpoolSettings(), tmp_path / "file/state", [])[0].verdict == "failed"
    assert not (tmp_path / "new").exists()
