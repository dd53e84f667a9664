"""`check` on mocks of the InfluxDB releases that cannot be installed."""

import time

import pytest

from exporter.cli.check.influxdb import check_classic_series, check_influxdb
from exporter.core.config.keys import Secret
from tests.support.standins.influx_releases import THREE, Cloud, InfluxDB2, on, settings

NOW = int(time.time())


@on(*THREE)
@pytest.mark.parametrize("keys", [{"bucket": "clustre"}, {"database": "clustre"}, {"bucket": "cluster/b"}])
def test_check_names_a_missing_database_and_does_not_create_it(server, keys):
    server.create("cluster")
    (finding,) = check_influxdb(settings(server, **keys))
    assert list(server.buckets) == ["cluster"]
    assert (finding.verdict, "does not exist" in finding.text) == ("failed", True)
    assert finding.text.endswith(f"\ninfluxdb3 create database {next(iter(keys.values()))}")


@on(*THREE)
def test_a_wrong_read_token_does_not_make_check_create_the_database(server):
    server.rule = lambda request: (401, b"") if "wrong" in request.headers["Authorization"] else server.answer(request)
    (finding,) = check_influxdb(settings(server, bucket="b", token=Secret.of("admin"), read_token=Secret.of("wrong")))
    assert ("does not exist" in finding.text, server.buckets) == (True, {})


@on(*THREE)
@pytest.mark.parametrize("route", ["/ping", "/query"])
def test_check_does_not_write_while_it_cannot_tell_whether_the_database_exists(server, route):
    server.rule = lambda request: (503, b"busy") if request.path == route else server.answer(request)
    assert [finding.verdict for finding in check_influxdb(settings(server))] == ["failed"]
    assert not server.buckets


@on(InfluxDB2, *THREE)
def test_check_passes_a_healthy_server(server):
    server.create("cluster")
    writing, reading = check_influxdb(settings(server))
    assert (writing.verdict, reading.verdict, reading.text[:8]) == ("ok", "ok", "may read")
    assert ("InfluxDB v2.7.12 " if isinstance(server, InfluxDB2) else f"InfluxDB {server.version} ") in writing.text


@on(InfluxDB2, *THREE)
def test_check_compares_the_classic_series(server):
    """Only this host, whose name needs quoting, has written the series that stops."""
    stored = [f"room_temperature,room=old value=20 {(NOW - 600 * at) * 10**9}" for at in range(280)]
    server.write("cluster", [*stored, f"exporter_collector,collector=room_config,host=o'neil ok=1i {NOW * 10**9}"])
    server.file_limit = 200
    (finding,) = check_classic_series(settings(server), [], "o'neil")
    assert finding.text.splitlines()[1:] == ["room_temperature,room=old"]


@on(InfluxDB2)
def test_a_write_only_token_on_2_gets_no_advice_about_mappings(server, program):
    server.create("cluster")
    token = Secret.of(server.WRITE_ONLY)
    _, reading = check_influxdb(settings(server, bucket="cluster", token=token))
    assert (reading.verdict, "may only write" in reading.text, "dbrp" in reading.text) == ("ok", True, False)
    _, reading = check_influxdb(settings(server, bucket="cluster", token=Secret.of("all"), read_token=token))
    assert (reading.verdict, "read_token" in reading.text, "dbrp" in reading.text) == ("failed", True, False)
    program.configure(server.config("cluster") + f'token = "{server.WRITE_ONLY}"\n')
    done = program.run("waste")
    assert (done.returncode, "read_token" in done.stderr) == (1, True)


@on(Cloud)
def test_cloud_gets_the_command_for_its_mapping(server):
    server.create("cluster")
    _, reading = check_influxdb(settings(server))
    assert (reading.verdict, "\ninflux v1 dbrp create --db cluster " in reading.text) == ("warning", True)
    server.mappings["cluster", None] = "cluster"
    assert [finding.verdict for finding in check_influxdb(settings(server))] == ["ok", "ok"]
