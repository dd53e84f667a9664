"""The order and the timing of sending, stopping, and runs that overlap."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles

import pytest

from exporter.core.deadline import Deadline
from exporter.outputs.influxdb import sender
from exporter.outputs.influxdb.output import jitter_fraction
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings
from tests.support.delivery import line, lines, unreachable_url, values
from tests.support.program import eventually
from tests.support.standins.influx import HANG, TRICKLE


def test_points_are_on_disk_when_write_returns(rig, proxy):
    rig.output().write_lines(lines(3))
    assert (rig.zcat(), proxy.requests) == (lines(3), [])


def test_a_cron_run_sends_its_own_round_and_then_the_oldest(rig, proxy):
    rig.backlog(lines(1), lines(1, 2), lines(2, 3))
    assert rig.once([line(9)])
    assert [request.lines for request in proxy.requests] == [[line(9)], lines(3)]


def test_after_an_outage_the_daemon_sends_the_newest_round_first(rig, proxy, database, quick_backoff):
    proxy.always((500, b""))
    output = rig.daemon()
    for number in range(5):
        output.write_lines([line(number)])
        eventually(lambda number=number: [request.lines for request in proxy.requests[-2:]] == [[line(number)]] * 2)
    accepted = []
    proxy.rule = lambda request: accepted.append(request.lines)
    eventually(lambda: rig.status.stored == 5)
    assert accepted == [[line(4)], lines(4)]


def test_a_database_that_is_created_late_gets_everything(rig, influxdb, caplog):
    for number in range(3):
        assert not rig.once([line(number)], database="late")
    influxdb.query("CREATE DATABASE late")
    assert rig.once([line(3)], database="late")
    assert [row["value"] for row in influxdb.query("SELECT value FROM probe", "late")] == [0, 1, 2, 3]
    began, ended = caplog.messages
    assert "database not found" in began
    assert "back to normal" in ended


def test_a_missing_retention_policy_is_named_and_keeps_the_points(rig):
    assert not rig.once(lines(2), retention_policy="absent")
    assert "retention policy not found: absent" in rig.status.last_error
    assert rig.zcat() == lines(2)


def test_what_was_delivered_is_not_sent_again_after_a_restart(rig, proxy):
    rig.backlog(lines(5))
    assert rig.once([line(5)])
    proxy.requests.clear()
    assert rig.once([line(6)])
    assert [request.lines for request in proxy.requests] == [[line(6)]]


def test_a_file_that_always_fails_blocks_no_other_in_cron_runs(rig, proxy, database, caplog):
    rig.backlog(*([line(number)] for number in range(40)))
    proxy.refuse("value=17i", (500, {"error": "internal"}))
    caplog.clear()
    for number in range(40, 50):
        assert not rig.once([line(number)])
    assert rig.zcat() == [line(17)]
    assert len(values(database)) == 49
    assert [text.partition(":")[0] for text in caplog.messages] == ["delivery", "backlog"]


def test_a_round_that_always_fails_blocks_no_other_in_the_daemon(rig, proxy, quick_backoff):
    rig.backlog(*([line(number)] for number in range(20)))
    proxy.rule = lambda request: (500, b"") if {line(3), line(20)} & set(request.lines) else None
    output = rig.daemon()
    output.write_lines([line(20)])
    eventually(lambda: any(request.lines == [line(20)] for request in proxy.requests))
    output.write_lines([line(21)])
    eventually(lambda: rig.status.stored == 20)
    assert rig.zcat() == [line(3), line(20)]


def test_an_outage_brings_no_storm_of_requests_or_log_lines(rig, proxy, caplog):
    rig.backlog(*(lines(start, start + 30000) for start in (0, 30000, 60000)))
    caplog.clear()
    proxy.always((502, b""))
    output = rig.output()
    output.write_lines(lines(1))
    output.start()
    while len(proxy.requests) < 3:
        output.write_lines(lines(1))
        time.sleep(0.05)
    first, second, third = (request.time for request in proxy.requests[:3])
    assert second - first >= 0.5
    assert third - second >= 1
    assert len(caplog.messages) == 1


def test_back_off_doubles_to_a_cap_with_jitter():
    backoff, waits = sender.Backoff(), []
    for _ in range(40):
        backoff.failed()
        waits.append(backoff.until.seconds)
    assert all(min(2**step, 60) / 2 <= wait <= min(2**step, 60) for step, wait in enumerate(waits))
    assert len(set(waits)) == 40


def test_a_slow_server_gets_a_pause_as_long_as_its_request(rig, proxy, monkeypatch):
    monkeypatch.setattr(sender, "_SLOW_SECONDS", 0.1)
    rig.backlog(lines(60000))
    proxy.rule = lambda request: time.sleep(0.3)
    assert rig.once()
    assert proxy.requests[1].time - proxy.requests[0].time >= 0.6


def test_a_cron_run_gives_the_backlog_a_bounded_time(rig, proxy):
    rig.backlog(lines(120000))
    rig.spool["drain_time"] = 0.2
    proxy.rule = lambda request: time.sleep(0.3)
    assert rig.once([line(0, "own")])
    assert len(proxy.requests) <= 2
    assert rig.status.stored + rig.status.backlog_points == 120001


def test_nodes_with_one_config_spread_their_writes_evenly():
    deciles = quantiles([jitter_fraction(f"gpu{number:04}") for number in range(2000)], n=10)
    assert deciles == pytest.approx([step / 10 for step in range(1, 10)], abs=0.04)


def test_a_round_waits_for_its_jitter_and_is_no_backlog(rig, proxy, monkeypatch):
    monkeypatch.setattr("exporter.outputs.influxdb.output.jitter_fraction", lambda host: 0.5)
    output, began = rig.output(jitter=2), time.monotonic()
    output.write_lines(lines(2))
    output.write_lines(lines(2, 4))
    assert output.status().backlog_points == 0
    output.start()
    assert eventually(lambda: proxy.requests)[0].time - began >= 1
    assert proxy.requests[0].lines == lines(4)


def test_stopping_sends_what_waits_for_its_jitter(rig, database):
    output = rig.daemon(jitter=10**9)
    output.write_lines(lines(2))
    output.close(Deadline(30))
    assert (values(database), rig.status.stored) == ([0, 1], 2)


@pytest.mark.parametrize("fault", [HANG, TRICKLE])
def test_stopping_does_not_wait_for_a_hung_server(each_api, standin, caplog, fault):
    standin.always(fault)
    output = each_api.daemon(timeout=10000)
    output.write_lines(lines(2))
    eventually(lambda: standin.requests)
    output.write_lines(lines(2, 4))
    output.close(Deadline(1))
    assert (each_api.zcat(), caplog.messages) == (lines(4), [])


def test_new_settings_end_the_back_off_and_lose_nothing(rig, database, monkeypatch):
    monkeypatch.setattr(sender, "FIRST_BACKOFF_SECONDS", 10000)
    monkeypatch.setattr(sender, "MAX_BACKOFF_SECONDS", 10000)
    output = rig.daemon(url=unreachable_url())
    output.write_lines(lines(2))
    eventually(lambda: rig.status.last_error)
    output.write_lines(lines(2, 4))
    output.reconfigure(InfluxSettings(**rig.influx), SpoolSettings(min_free=0), jitter=0)
    eventually(lambda: values(database) == [0, 1, 2, 3])


def test_the_output_outlives_a_bug(rig, database, quick_backoff, monkeypatch, caplog):
    with monkeypatch.context() as broken:
        broken.setattr(sender.BatchWriter, "write", lambda *_: 1 / 0)
        rig.daemon().write_lines(lines(2))
        eventually(lambda: "ZeroDivisionError" in caplog.text)
    eventually(lambda: values(database) == [0, 1])


def test_overlapping_runs_beside_a_daemon_send_and_count_each_point_once(rig, proxy, caplog):
    rig.backlog(*(lines(start, start + 10) for start in range(1000, 4000, 10)))
    daemon = rig.daemon()

    def run(number):
        daemon.write_lines([line(500 + number)])
        return rig.once([line(number)], [line(100 + number)])

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(run, range(24)))
    eventually(lambda: not rig.files())
    daemon.close(Deadline(30))
    expected = lines(24) + lines(100, 124) + lines(500, 524) + lines(1000, 4000)
    assert sorted(text for request in proxy.requests for text in request.lines) == sorted(expected)
    assert rig.status.stored == len(expected)


def test_a_run_does_not_wait_for_another_whose_request_hangs(rig, proxy, database):
    proxy.refuse("value=0i", HANG)
    rig.daemon(timeout=10000).write_lines(lines(1))
    eventually(lambda: proxy.requests)
    assert rig.once([line(1)])
    assert (values(database), rig.zcat()) == ([1], lines(1))


def test_a_round_that_is_being_spooled_is_no_backlog(rig):
    output, seen = rig.output(), set()
    with ThreadPoolExecutor(1) as pool:
        spooling = pool.submit(lambda: [output.write_lines([line(number)]) for number in range(30)])
        while not spooling.done():
            seen.add(output.status().backlog_points)
    assert seen <= {0}


def test_the_end_of_a_failing_backlog_is_logged(rig, proxy, caplog):
    rig.backlog([line(0)])
    proxy.refuse("value=0i", (500, b""))
    assert not rig.once([line(1)])
    proxy.always(None)
    assert rig.once([line(2)])
    assert caplog.messages[-1].startswith("backlog: back to normal")
