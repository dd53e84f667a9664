"""Requests shrink for a server that cannot take them, and grow again when it can."""

import time

import pytest

from exporter.outputs.influxdb.batch_writer import BatchWriter
from exporter.outputs.influxdb.request_size import RequestSize
from exporter.outputs.influxdb.spool.batch import pack
from exporter.outputs.influxdb.spool.spool import Spool
from exporter.sources.influxdb.settings import InfluxSettings
from tests.support.delivery import line, lines
from tests.support.program import eventually
from tests.support.standins.influx import HANG

CACHE_FULL = (500, {"error": "engine: cache-max-memory-size exceeded: (2000/1000)"})
TIMEOUTS = [(500, {"error": "timeout"}), (504, b"<html>Gateway Time-out</html>"), (408, b"")]


def above(standin, count, answer):
    """Returns the list of the requests that got the answer."""
    failed = []
    standin.rule = lambda request: (failed.append(request) or answer) if len(request.lines) > count else None
    return failed


def requests_for(rig, standin, batch):
    standin.always(None)
    standin.requests.clear()
    assert rig.once(batch)
    return len(standin.requests)


@pytest.mark.parametrize("answer", [HANG, *TIMEOUTS], ids=str)
@pytest.mark.slow
def test_cron_runs_get_a_large_file_to_a_server_that_times_out(each_api, standin, answer):
    each_api.backlog(lines(20000))
    each_api.spool["drain_time"] = 0.01  # one batch a run, so that each must start from what the last one learnt
    above(standin, 4500, answer)
    for number in range(20000, 20030):
        each_api.once([line(number)], timeout=0.5)
        if not each_api.files():
            break
    assert set(standin.stored) == set(lines(number + 1))  # on a busy host, a stored request can time out too


def test_a_batch_that_is_slow_to_read_still_gets_its_whole_timeout(each_api, standin, monkeypatch):
    each_api.backlog(lines(2000))
    each_api.spool["drain_time"] = 0.2
    take = Spool.take
    monkeypatch.setattr(Spool, "take", lambda *arguments: time.sleep(0.3) or take(*arguments))
    standin.always(HANG)
    assert not each_api.once(timeout=0.2)
    assert "within 0.2 s" in each_api.status.last_error
    standin.always(None)
    standin.requests.clear()
    each_api.once()
    assert len(standin.requests[0].lines) < 2000


def test_the_daemon_gets_a_large_file_to_a_server_that_times_out(each_api, standin, quick_backoff):
    each_api.backlog(lines(20000))
    above(standin, 4500, HANG)
    each_api.daemon(timeout=0.5)
    eventually(lambda: set(standin.stored) == set(lines(20000)))


def test_a_run_that_gets_all_through_by_shrinking_succeeds(each_api, standin):
    each_api.backlog(lines(20000))
    above(standin, 1000, TIMEOUTS[0])
    assert each_api.once()
    assert standin.stored == lines(20000)


def test_a_lasting_limit_is_rarely_tried_again_and_fails_no_run(each_api, standin):
    failed = above(standin, 250, TIMEOUTS[0])
    results = [each_api.once(lines(start, start + 1000)) for start in range(0, 30000, 1000)]
    assert all(results[3:])
    assert 3 <= len(failed) <= 8
    assert sorted(standin.stored) == sorted(lines(30000))


@pytest.mark.parametrize("answer", [CACHE_FULL, TIMEOUTS[0]], ids=str)
def test_a_tiny_request_that_fails_says_nothing_about_size(each_api, standin, answer):
    standin.always(answer)
    assert not each_api.once(lines(2))
    assert requests_for(each_api, standin, lines(2, 20000)) == 2  # the round, and the backlog


@pytest.mark.parametrize("answer", [CACHE_FULL, TIMEOUTS[0]], ids=str)
def test_after_an_outage_requests_double_back_to_full_size(each_api, standin, answer):
    standin.always(answer)
    for _ in range(6):
        assert not each_api.once(lines(1000))
    assert len(standin.requests[-1].lines) < 100
    assert requests_for(each_api, standin, lines(30000)) < 15
    assert requests_for(each_api, standin, lines(20000)) == 1


def test_requests_grow_again_once_a_limit_is_lifted(each_api, standin):
    above(standin, 300, (413, b""))
    assert each_api.once(lines(2000))
    requests_for(each_api, standin, lines(40000))
    assert requests_for(each_api, standin, lines(20000)) == 1


def test_running_out_of_time_amid_small_requests_is_no_failure(each_api, standin):
    each_api.backlog(lines(20000))
    each_api.spool["drain_time"] = 0.5
    standin.rule = lambda request: (413, b"") if len(request.lines) > 200 else time.sleep(0.05)
    assert each_api.once(timeout=2)
    assert standin.stored
    assert standin.stored + each_api.zcat() == lines(20000)


def test_a_run_that_ends_on_a_timeout_fails(each_api, standin):
    each_api.backlog(lines(20000))
    each_api.spool["drain_time"] = 0.2
    standin.always(HANG)
    assert not each_api.once(timeout=0.3)


def test_a_request_that_is_cut_short_by_the_runs_deadline_says_nothing_about_size(each_api, standin):
    writer = BatchWriter(InfluxSettings(**each_api.influx), size := RequestSize())
    standin.always(HANG)
    outcome = writer.write(pack([text.encode() for text in lines(1000)]), 0.2)
    assert ("did not answer" in outcome.failure.reason, size) == (True, RequestSize())


def test_the_rest_of_a_half_sent_file_keeps_its_place(each_api, standin):
    each_api.backlog(lines(20000), lines(20000, 20001))
    standin.rule = lambda request: (413, b"") if len(request.lines) > 9000 else (429, b"") if standin.stored else None
    assert not each_api.once()
    assert standin.stored
    assert standin.stored + each_api.zcat() == lines(20001)
