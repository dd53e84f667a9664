"""Queries, `check` and `waste` on mocks of the InfluxDB releases that cannot be installed."""

import json
import re
import time

import pytest

from exporter.cli.check.influxdb import check_classic_series, check_influxdb
from exporter.core.config.keys import Secret
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxql import NotFound, Reader
from tests.outputs.influxdb.rig import Rig, line, lines
from tests.support.standins.influx_releases import Cloud, InfluxDB2, InfluxDB36, InfluxDB310

HOUR, DAY = 3600, 86400
NOW = int(time.time())
THREE = [InfluxDB36, InfluxDB310]


def on(*releases):
    return pytest.mark.parametrize("server", releases, indirect=True)


@pytest.fixture
def server(request, influxdb):
    with request.param(influxdb) as made:
        yield made


def settings(server, **keys):
    return InfluxSettings(url=server.url, **keys or {"bucket": "cluster"})


def read_values(server, **keys):
    with Reader(settings(server, **keys)) as reader:
        found = reader.query("SELECT value FROM probe", Deadline(60))
    return [row["value"] for series in found for row in series.rows()]


def tally(measurement, job, since, until, *, idx=0, idle=0, more=""):
    return (
        f'{measurement},node=g{idx},idx={idx},view=node job="{job}",job_start={since}i,job_gpus=1i,since={since},'
        f"seen_seconds={until - since},idle_seconds={idle}{more} {until * 10**9}"
    )


def waste(program, config, *options):
    program.configure(config)
    done = program.run("waste", "--format", "json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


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


@on(InfluxDB2, *THREE)
@pytest.mark.parametrize(("since", "jobs"), [("7d", 864), ("365d", 865)])
def test_waste_has_the_same_totals_as_on_influxdb_1(server, program, database, since, jobs):
    """Six days of jobs of ten minutes, a third of them idle. The last one still runs."""
    points = [tally("gpu_job_summary", "old", NOW - 200 * DAY, NOW - 200 * DAY + 600, idx=1)]
    for number in range(864):
        start, idle = NOW - 6 * DAY + 600 * number, 600 * (number % 3 == 0)
        points.append(tally("gpu_job", number, start, start + 600, idle=idle))
        points += [tally("gpu_job_summary", number, start, start + 600, idle=idle)] * (number < 863)
    server.write("cluster", points)
    database.write(points)
    rows = waste(program, server.config("cluster"), "--since", since)
    assert (len(rows), sum(row["idle_gpu_hours"] for row in rows)) == (jobs, pytest.approx(48, abs=0.001))
    assert rows == waste(program, database.config, "--since", since)
    if isinstance(server, InfluxDB2):
        summaries = [text for text in server.statements if 'FROM "gpu_job_summary"' in text]
        assert len({re.search("time >= (\\d+)", text)[1] for text in summaries}) == 1, "the window was split"
    assert len(server.requests) < 1000


@on(InfluxDB310)
def test_waste_cuts_a_period_at_the_first_round_in_the_window(server, program):
    """Idle throughout. Its user is a field that only later rounds have."""
    rounds = [
        tally("gpu_job", "1", NOW - 3 * HOUR, NOW - ago, idle=3 * HOUR - ago, more=more)
        for ago, more in ((HOUR, ""), (HOUR // 2, ',user="a"'), (0, ',user="a"'))
    ]
    server.write("cluster", rounds)
    (row,) = waste(program, server.config("cluster"), "--since", "2h")
    assert (row["seen_gpu_hours"], row["idle_gpu_hours"]) == (1, 1)


@on(InfluxDB310)
def test_waste_takes_no_older_value_of_a_field_for_part_of_the_last_round(server, program):
    ambiguous = ',state="ambiguous",reason="two orders"'
    server.write(
        "cluster",
        [
            tally("gpu_job", "gone", NOW - HOUR, NOW - 120, more=ambiguous),
            f'gpu_job,node=g0,idx=0,view=node state="free" {(NOW - 60) * 10**9}',
            tally("gpu_job", "running", NOW - HOUR, NOW - 60, idx=1, more=',state="busy"'),
        ],
    )
    assert [row["job"] for row in waste(program, server.config("cluster"))] == ["running"]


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
def test_check_passes_a_sound_server(server):
    server.create("cluster")
    writing, reading = check_influxdb(settings(server))
    assert (writing.verdict, reading.verdict, reading.text[:8]) == ("ok", "ok", "may read")
    assert ("InfluxDB v2.7.12 " if isinstance(server, InfluxDB2) else f"InfluxDB {server.version} ") in writing.text


@on(InfluxDB2, *THREE)
def test_check_compares_the_classic_series(server):
    """Only this host, whose name needs quoting, has written the series that stops."""
    stored = [f"room_temperature,room=old value=20 {(NOW - 600 * at) * 10**9}" for at in range(280)]
    server.write("cluster", [*stored, f"exporter_collector,collector=room,host=o'neil ok=1i {NOW * 10**9}"])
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
