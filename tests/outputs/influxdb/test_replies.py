"""What each reply of a server does to the points."""

import time
from email.utils import formatdate

import pytest

from exporter.core.http import Reply
from exporter.outputs.influxdb.batch_writer import MAX_BISECT_REQUESTS, REFUSED_AS_GROUP
from exporter.sources.influxdb.replies import MAX_RETRY_AFTER_SECONDS, classify
from exporter.sources.influxdb.settings import InfluxSettings
from tests.support.delivery import Rig, line, lines, values
from tests.support.program import eventually
from tests.support.servers.influxdb import InfluxDB
from tests.support.standins.influx import LOSE_REPLY, RESET, FaultProxy

DAY = 86400


@pytest.mark.parametrize("answer", [(204, b""), (201, {"accepted": 3})])
def test_an_acknowledgement_empties_the_spool(each_api, standin, answer):
    standin.always(answer)
    assert each_api.once(lines(3))
    assert (each_api.files(), each_api.status.stored) == ([], 3)


@pytest.mark.parametrize(
    ("answer", "named", "requests"),
    [
        ((200, b"<html>Sign in</html>"), "login page", 1),
        ((200, b""), "not InfluxDB's acknowledgement", 1),
        ((200, b"\xff\xfe"), "not InfluxDB's acknowledgement", 1),
        *(((status, b"", {"Location": "/login"}), "redirect", 1) for status in (301, 302, 303, 307, 308)),
        ((400, {"error": "database is required"}), "database is required", 3),
        ((400, {"error": 'invalid precision "us" (use n, u, ms, s, m or h)'}), "invalid precision", 3),
        ((400, {"error": "unexpected EOF"}), "unexpected EOF", 3),
        ((400, b"<html>Bad Request</html>"), "HTTP 400", 3),
        ((401, {"code": "unauthorized", "message": "unauthorized access"}), "right to write", 1),
        ((403, {"error": "not authorized to write"}), "right to write", 1),
        ((404, {"code": "not found", "message": 'bucket "cluster" not found'}), "create", 1),
        ((405, b""), "HTTP 405", 1),
        ((411, b"Length Required"), "HTTP 411", 1),
        ((429, b""), "busy", 1),
        ((500, {"error": "timeout"}), "timeout", 1),
        ((502, b"\x1b[2J" + b"x" * 10**6), "HTTP 502", 1),
        ((503, b"request throttled, queue full"), "queue full", 1),
        (RESET, "cannot reach", 1),
    ],
    ids=lambda value: str(value)[:40],
)
def test_everything_else_keeps_the_points(each_api, standin, caplog, answer, named, requests):
    standin.always(answer)
    assert not each_api.once(lines(8))
    assert (each_api.zcat(), each_api.refused, len(standin.requests)) == (lines(8), [], requests)
    (logged,) = caplog.messages
    assert named in logged
    assert logged.isprintable()
    assert len(logged) < 600
    standin.always(None)
    assert each_api.once(lines(8, 9))
    assert sorted(standin.stored) == lines(9)


@pytest.mark.parametrize(
    "answer",
    [
        (400, {"code": "invalid", "message": "unable to parse 'bad': missing fields"}),
        (400, {"error": "parsing failed for write_lp endpoint", "data": {"error_message": "invalid column type"}}),
        (400, {"code": "invalid", "message": "dml handler error: service limit reached: couldn't create columns"}),
        (400, {"error": "words that no known server uses"}),
        (422, {"message": "failure writing points to database: partial write: field type conflict dropped=0"}),
        (422, {"error": "Update to schema would exceed number of tables limit of 2000 tables"}),
        (500, {"message": "unexpected error writing points: partial write: field type conflict dropped=1"}),
    ],
    ids=lambda answer: str(answer)[:60],
)
def test_one_bad_line_costs_only_itself_where_a_server_refuses_the_whole_batch(each_api, standin, answer):
    standin.refuse("value=77i", answer)
    assert not each_api.once(lines(200))
    assert each_api.refused == [line(77)]
    assert set(standin.stored) == set(lines(200)) - {line(77)}
    assert f"HTTP {answer[0]}" in each_api.zcat("refused")[0]
    assert (each_api.files(), each_api.status.stored, each_api.status.refused) == ([], 199, 1)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("probe,source=a value=1.5 1", "field type conflict"),
        ("probe,source=a value= 1", "unable to parse"),
        ('probe,source=a text="unclosed 1', "unable to parse"),
    ],
)
def test_the_real_servers_refusals_are_set_aside_with_its_reason(rig, database, bad, reason):
    bad = f"{bad[:-1]}{line(5000).split()[-1]}"
    database.write(lines(1))
    assert not rig.once([*lines(1, 300), bad, *lines(300, 1000)])
    assert (values(database), rig.refused) == (list(range(1000)), [bad])
    assert reason in rig.zcat("refused")[0]
    assert rig.once(lines(1000, 1001))


def test_a_measurement_that_is_all_bad_costs_no_other_line(each_api, standin):
    standin.refuse("clash", (400, {"error": "field type conflict"}))
    mixed = [line(number, name) for number in range(1500) for name in ("before", "clash", "later")]
    assert not each_api.once(mixed)
    assert len(standin.requests) <= 1 + MAX_BISECT_REQUESTS
    assert sorted(each_api.refused) == sorted(text for text in mixed if "clash" in text)
    assert sorted(standin.stored) == sorted(text for text in mixed if "clash" not in text)
    assert any(REFUSED_AS_GROUP in text for text in each_api.zcat("refused"))


def test_an_expired_backlog_is_split_by_time_in_few_requests(rig, proxy, database):
    database.query(f"ALTER RETENTION POLICY autogen ON {database.name} DURATION 2d SHARD DURATION 1h")
    expired = [line(number, ago=30 * DAY) for number in range(5000)]
    assert not rig.once(expired)
    assert len(proxy.requests) == 2
    assert not rig.once([*lines(100), *expired, *lines(100, 300)])
    assert len(proxy.requests) < 50
    assert (values(database), sorted(rig.refused)) == (list(range(300)), sorted(expired * 2))


def test_expired_points_that_get_a_500_do_not_block_new_ones(each_api, standin):
    each_api.backlog([line(number, "old", ago=30 * DAY) for number in range(50)], lines(3))
    standin.refuse("old", (500, {"message": "partial write: points beyond retention policy dropped=50"}))
    assert not each_api.once(lines(3, 5))
    assert (set(standin.stored), len(each_api.refused), each_api.files()) == (set(lines(5)), 50, [])


def test_a_line_from_the_future_does_not_get_older_ones_refused(each_api, standin):
    standin.refuse("future", (400, {"error": "partial write: points beyond retention policy dropped=1"}))
    assert not each_api.once([*lines(9), line(1, "future", ago=-DAY)])
    assert (sorted(standin.stored), len(each_api.refused)) == (lines(9), 1)


@pytest.mark.server
def test_the_real_limits_on_series_and_on_size(tmp_path):
    limits = {"INFLUXDB_DATA_MAX_SERIES_PER_DATABASE": "3"}
    with InfluxDB(tmp_path / "limited", limits) as server:
        database = server.new_database()
        rig = Rig(tmp_path / "state", server.url, database=database.name)
        assert rig.once(lines(1), [line(0, "second"), line(0, "third")])
        assert not rig.once([*lines(1, 3), line(0, "fourth")])
        assert "max-series-per-database" in rig.zcat("refused")[0]
        assert line(0, "fourth") in rig.refused
        assert values(database) == [0, 1, 2]
    with InfluxDB(tmp_path / "small", {"INFLUXDB_HTTP_MAX_BODY_SIZE": "20000"}) as server:
        database = server.new_database()
        assert Rig(tmp_path / "state2", server.url, database=database.name).once(lines(5000))
        assert values(database) == list(range(5000))


def test_batches_shrink_on_413_and_the_next_run_remembers(each_api, standin):
    too_large = []
    standin.rule = lambda request: (too_large.append(1) or (413, b"")) if len(request.lines) > 300 else None
    assert each_api.once(lines(2000))
    assert len(too_large) == 3
    assert each_api.once(lines(2000, 4000))
    assert (len(too_large), standin.stored) == (3, lines(4000))


def test_a_lone_line_that_is_too_large_is_set_aside(each_api, standin):
    standin.refuse("value=3i", (413, b""))
    assert not each_api.once(lines(9))
    assert (each_api.refused, len(standin.stored)) == ([line(3)], 8)


def test_a_full_cache_backs_off_and_shrinks_batches(rig, proxy, database, quick_backoff):
    full = (500, {"error": "engine: cache-max-memory-size exceeded: (2000/1000)"})
    proxy.rule = lambda request: full if len(request.lines) > 300 else None
    rig.daemon().write_lines(lines(2000))
    eventually(lambda: rig.status.stored == 2000)
    first, second = proxy.requests[:2]
    assert second.time - first.time >= 0.01
    assert values(database) == list(range(2000))


def test_a_failure_amid_small_requests_keeps_just_what_is_left(each_api, standin):
    standin.rule = lambda request: (413, b"") if len(request.lines) > 300 else (500, b"") if standin.stored else None
    assert not each_api.once(lines(2000))
    assert standin.stored
    assert standin.stored + each_api.zcat() == lines(2000)
    assert each_api.status.stored + each_api.status.backlog_points == 2000


def test_a_lost_acknowledgement_resends_the_same_bytes(rig, proxy, database, quick_backoff):
    proxy.rule = lambda request: LOSE_REPLY if len(proxy.requests) == 1 else None
    rig.daemon().write_lines(lines(5))
    eventually(lambda: rig.status.stored)
    first, second = proxy.requests
    assert first.body == second.body
    assert (values(database), rig.status.stored) == (list(range(5)), 5)


@pytest.mark.parametrize("status", [429, 503])
def test_the_daemon_honours_retry_after(each_api, standin, quick_backoff, status):
    standin.rule = lambda request: (status, b"", {"Retry-After": "1"}) if len(standin.requests) == 1 else None
    output = each_api.daemon()
    output.write_lines(lines(1))
    eventually(lambda: standin.requests)
    output.write_lines(lines(1, 2))
    eventually(lambda: len(standin.stored) == 2)
    assert standin.requests[1].time - standin.requests[0].time >= 1


def test_the_next_cron_run_honours_retry_after(each_api, standin):
    standin.always((429, b"", {"Retry-After": "600"}))
    assert not each_api.once(lines(1))
    assert not each_api.once(lines(1, 2))
    assert (len(standin.requests), each_api.zcat()) == (1, lines(2))


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": " 2.0 "}, 2),
        ({"Retry-After": formatdate(1030, usegmt=True), "Date": formatdate(1000, usegmt=True)}, 30),
        ({"Retry-After": formatdate(time.time() + 9 * DAY, usegmt=True)}, MAX_RETRY_AFTER_SECONDS),
        ({"Retry-After": "9" * 20}, MAX_RETRY_AFTER_SECONDS),
        *(({"Retry-After": text}, 0) for text in ("-5", "soon", "nan", "", "1 Jan 99999999999 00:00")),
    ],
)
def test_retry_after_in_seconds_or_as_a_date_is_capped(headers, seconds):
    assert classify(Reply(429, headers, b""), InfluxSettings(database="a")).retry_after == seconds


@pytest.mark.parametrize("answer", [(429, b""), (500, {"error": "engine: cache-max-memory-size exceeded"})])
def test_a_cron_run_leaves_a_busy_server_alone(each_api, standin, answer):
    each_api.backlog(lines(1000))
    standin.always(answer)
    assert not each_api.once()
    assert len(standin.requests) == 1


def test_a_pause_that_one_server_asked_for_does_not_hold_for_another(each_api, standin):
    standin.always((429, b"", {"Retry-After": "600"}))
    assert not each_api.once(lines(1))
    with FaultProxy() as other:
        assert each_api.once(url=other.url)
    assert other.stored == lines(1)


def test_refusals_count_as_over_after_an_hour_without_any(each_api, standin, monkeypatch, caplog):
    standin.refuse("clash", (400, {"error": "field type conflict"}))
    assert not each_api.once([line(0, "clash")])
    assert each_api.once(lines(1))
    assert len(caplog.messages) == 1
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert each_api.once(lines(1))
    assert caplog.messages[1].startswith("refused lines: back to normal")
