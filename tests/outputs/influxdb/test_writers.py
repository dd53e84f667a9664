"""Both write APIs: routes, credentials, TLS and deadlines."""

import base64
import subprocess
import sys

import pytest
import trustme

from exporter.agent.config import load
from exporter.core.config.keys import Secret
from exporter.core.errors import ConfigError
from tests.support.delivery import EPOCH, Rig, lines, unreachable_url, values
from tests.support.program import eventually
from tests.support.servers.victoria import VictoriaMetrics
from tests.support.standins.influx import FLOOD, HANG, TRICKLE, TRICKLE_HEADERS, FaultProxy


def test_influxdb_1_stores_each_value_at_its_time(rig, database, caplog):
    assert rig.once(lines(2))
    rows = database.query("SELECT value FROM probe")
    assert [(row["time"], row["value"]) for row in rows] == [(EPOCH * 10**9, 0), (EPOCH * 10**9 + 10**6, 1)]
    assert (rig.files(), rig.status.stored, caplog.messages) == ([], 2, [])


def test_a_retention_policy_is_written_to(rig, database):
    database.query(f"CREATE RETENTION POLICY week ON {database.name} DURATION 7d REPLICATION 1")
    assert rig.once(lines(2), retention_policy="week")
    assert (values(database, "week.probe"), values(database)) == ([0, 1], [])


@pytest.mark.server
def test_the_v2_route_of_a_real_server_stores_each_value_at_its_time(tmp_path):
    with VictoriaMetrics(tmp_path) as server:
        assert Rig(tmp_path / "state", server.url, bucket="b", org="o", token=Secret.of("t")).once(lines(3))
        (series,) = eventually(lambda: server.export("probe_value"))
    assert series["values"] == [0, 1, 2]
    assert series["timestamps"] == [EPOCH * 1000 + number for number in range(3)]


def test_a_bucket_on_an_influxdb_without_the_v2_api_names_the_fix(rig):
    assert not rig.once(lines(1), database=None, bucket="cluster")
    assert "takes database in place of bucket" in rig.status.last_error


def test_the_v1_request(tmp_path, standin):
    assert Rig(tmp_path, f"{standin.url}/db/", database="a&b c", username="ü", password=Secret.of("p:ß")).once(lines(1))
    (request,) = standin.requests
    assert (request.path, request.params) == ("/db/write", {"db": "a&b c", "precision": "ns"})
    assert request.headers["Authorization"] == "Basic " + base64.b64encode("ü:p:ß".encode()).decode()


def test_the_v2_request(tmp_path, standin):
    assert Rig(tmp_path, f"{standin.url}/db/", bucket="a&b c", org="hpc", token=Secret.of("t0k==")).once(lines(1))
    (request,) = standin.requests
    assert (request.path, request.params) == ("/db/api/v2/write", {"bucket": "a&b c", "org": "hpc", "precision": "ns"})
    assert request.headers["Authorization"] == "Token t0k=="


def test_the_body_is_gzipped_once_and_has_a_length(each_api, standin):
    assert each_api.once(lines(100))
    (request,) = standin.requests
    assert request.lines == lines(100)
    assert (request.headers["Content-Encoding"], request.headers["Content-Length"]) == ("gzip", str(len(request.body)))


def test_a_rotated_token_is_used_without_a_reload(each_api, standin, tmp_path):
    file = tmp_path / "token"
    output = each_api.daemon(token=Secret.in_file(file, "token_file"))
    for count, token in enumerate(["first", "second"], 1):
        file.write_text(f"{token}\n")
        output.write_lines(lines(1))
        eventually(lambda count=count: len(standin.stored) == count)
    assert [request.headers["Authorization"] for request in standin.requests] == ["Token first", "Token second"]


@pytest.mark.parametrize("token", ["hunter2", "hunter2\u2019", "hunter2\r"])
def test_a_token_reaches_no_log_and_no_file(each_api, caplog, token):
    caplog.set_level("DEBUG", "exporter")
    assert not each_api.once(lines(1), url=unreachable_url(), token=Secret.of(token))
    assert caplog.text
    assert "hunter2" not in caplog.text
    assert not any(b"hunter2" in path.read_bytes() for path in each_api.state_dir.rglob("*") if path.is_file())


def test_tls_is_verified_by_default_and_trusts_a_ca_file(each_api, tmp_path):
    authority, ca_file = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(ca_file)
    with FaultProxy(certificate=authority.issue_cert("127.0.0.1")) as server:
        assert not each_api.once(lines(1), url=server.url)
        assert "set ca_file" in each_api.status.last_error
        assert each_api.once(lines(1, 2), url=server.url, ca_file=ca_file)
        assert each_api.once(lines(2, 3), url=server.url, verify_tls=False)
        assert sorted(server.stored) == lines(3)
    with FaultProxy(certificate=authority.issue_cert("other.example.org")) as server:
        assert not each_api.once(lines(1), url=server.url, ca_file=ca_file)
        assert server.requests == []


def test_only_the_configured_proxy_is_used(each_api, standin, monkeypatch):
    monkeypatch.setenv("http_proxy", unreachable_url())
    assert each_api.once(lines(1))
    assert each_api.once(lines(1, 2), url=unreachable_url(), proxy=standin.url)
    assert standin.stored == lines(2)


@pytest.mark.parametrize("fault", [HANG, TRICKLE, TRICKLE_HEADERS])
def test_a_reply_that_never_ends_is_cut_at_the_timeout(each_api, standin, fault):
    standin.always(fault)
    assert not each_api.once(lines(2), timeout=0.5)
    assert "did not answer within 0.5 s" in each_api.status.last_error
    assert each_api.zcat() == lines(2)


def test_an_endless_reply_is_cut_by_its_size(each_api, standin):
    standin.always(FLOOD)
    assert not each_api.once(lines(2), timeout=1000)
    assert each_api.zcat() == lines(2)


def test_the_v2_library_does_not_bring_numpy_and_leaves_it_importable():
    script = (
        "import sys; from exporter.sources.influxdb.writer import *; open_writer(InfluxSettings(bucket='b'));"
        "print('numpy' in sys.modules); import numpy"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("", "database: missing"),
        ('database = "a"\nbucket = "b"', "bucket: database is given too"),
        ('database = "a"\norg = "b"', "org: goes with bucket"),
        ('bucket = "a"\nretention_policy = "b"', "retention_policy: goes with database"),
        ('database = "a"\nusername = "b"', "password: missing"),
        ('database = "a"\nread_password = "b"', "read_username: missing"),
        ('database = "a"\nusername = "b"\npassword = "c"\ntoken = "d"', "token: username is given too"),
        ('database = "a"\nurl = "localhost:8086"', "url: must be a URL"),
        ('database = "a"\nurl = "http://localhost:8086/write?db=a"', "url: must name the server alone"),
        ('database = "a"\nca_file = "absent.pem"', "ca_file: .*absent.pem is missing"),
    ],
)
def test_config_errors(program, keys, error):
    with pytest.raises(ConfigError, match=f"influxdb.{error}"):
        load(program.configure(f"[influxdb]\n{keys}\n"))
