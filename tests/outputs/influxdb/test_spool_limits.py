"""A spool at `max_size` or `min_free`: sending comes before evicting, and a loss fails the run."""

from unittest.mock import Mock

import pytest

from exporter.core.deadline import Deadline
from exporter.outputs.influxdb.spool import spool
from tests.support.delivery import large_lines, line, lines, unreachable_url, values
from tests.support.program import eventually

FLOOR = 10**9
BLOCK = 4096


@pytest.fixture
def fill(rig, monkeypatch):
    """Another program leaves the disk this many blocks below the floor."""

    def files():
        return len(rig.files() + rig.files("refused"))

    def leave(blocks):
        free = FLOOR + BLOCK * (files() - blocks)
        monkeypatch.setattr(spool.shutil, "disk_usage", lambda path: Mock(total=2 * FLOOR, free=free - BLOCK * files()))
        rig.spool["min_free"] = FLOOR

    return leave


def one_per_round(*span):
    return [[text] for text in lines(*span)]


@pytest.mark.parametrize("blocks", [3, 1000])
@pytest.mark.parametrize("daemon", [False, True])
def test_below_the_floor_the_backlog_is_sent_and_not_evicted(rig, database, fill, blocks, daemon):
    rig.backlog(*one_per_round(10))
    fill(blocks)
    if daemon:
        output = rig.output()
        output.write_lines([line(10)])
        output.start()
        eventually(lambda: rig.status.stored + rig.status.evicted == 11)
    else:
        assert rig.once([line(10)])
    assert (values(database), rig.status.evicted) == (list(range(11)), 0)


def test_above_the_cap_the_backlog_is_sent_and_not_evicted(rig, database, caplog):
    rig.backlog(*one_per_round(40))
    rig.spool["max_size"] = 16 * BLOCK
    caplog.clear()
    assert rig.once([line(40)])
    assert (values(database), rig.status.evicted) == (list(range(41)), 0)
    assert [text.partition(" (")[0] for text in caplog.messages] == ["delivery: back to normal"]


def test_an_outage_evicts_just_what_reaches_the_floor(rig, fill):
    rig.backlog(*one_per_round(10))
    fill(3)
    rig.backlog([line(10)])
    assert (rig.zcat(), rig.status.evicted) == (lines(4, 11), 4)


@pytest.mark.parametrize("blocks", [10, 1000])
def test_nothing_is_evicted_where_that_would_not_reach_the_floor(rig, fill, caplog, blocks):
    rig.backlog(*one_per_round(10))
    fill(blocks)
    rig.backlog(lines(10, 12))
    assert (rig.zcat(), rig.status.evicted) == (lines(10), 2)
    assert "2 points" in caplog.messages[-1]


def test_files_that_another_run_is_sending_do_not_count_as_room(rig, fill):
    rig.backlog(*one_per_round(3))
    other = rig.output(url=unreachable_url())
    for batch in one_per_round(3, 10):
        other.write_lines(batch)
    fill(5)
    rig.backlog([line(10)])
    assert rig.zcat() == lines(10)


@pytest.mark.parametrize("answer", [(502, b""), (429, b"", {"Retry-After": "600"})])
@pytest.mark.parametrize("daemon", [False, True])
def test_in_an_outage_at_the_cap_new_rounds_reach_the_disk(rig, proxy, quick_backoff, answer, daemon):
    rig.spool["max_size"] = 16 * BLOCK
    rig.backlog(*one_per_round(16))
    proxy.always(answer)
    output = rig.daemon() if daemon else None
    for number in (16, 17):
        if output:
            output.write_lines([line(number)])
            eventually(lambda number=number: line(number) in rig.zcat(), seconds=10)
        else:
            assert not rig.once([line(number)])
    assert len(rig.files()) == 16
    assert rig.zcat()[-2:] == lines(16, 18)


def test_below_the_floor_the_rest_of_a_half_sent_file_stays_on_disk(rig, proxy, database, fill):
    rig.backlog(lines(2000))
    fill(1000)
    proxy.rule = lambda request: (413, b"") if len(request.lines) > 300 else (500, b"") if values(database) else None
    assert not rig.once()
    sent = len(values(database))
    assert (0 < sent <= 300, rig.zcat(), rig.status.evicted) == (True, lines(sent, 2000), 0)


def test_below_the_floor_resend_loses_neither_good_nor_refused_lines(rig, proxy, database, program):
    proxy.refuse("clash", (400, {"error": "field type conflict"}))
    rig.once([line(0, "clash")])
    rig.backlog(large_lines(20000), large_lines(20000, 20001))
    influx = f'[influxdb]\nurl = "{proxy.url}"\ndatabase = "{database.name}"\n'
    program.configure(f"{influx}[spool]\nmin_free = '900TiB'\n")
    assert program.run("spool", "--resend").returncode == 1
    assert (len(values(database)), rig.refused, rig.status.evicted) == (20001, [line(0, "clash")], 0)


def test_once_sends_the_backlog_from_a_disk_below_the_floor(rig, proxy, database, program, room_config):
    rig.backlog(lines(1000))
    influx = f'[influxdb]\nurl = "{proxy.url}"\ndatabase = "{database.name}"\n'
    program.configure(f"{influx}[spool]\nmin_free = '900TiB'\n{room_config}")
    assert program.run("--once").returncode == 0
    assert (values(database), values(database, "room_temperature")) == (list(range(1000)), [21.5])


def test_a_run_that_evicts_refused_lines_fails_and_says_so(rig, proxy, caplog):
    proxy.always((400, {"error": "field type conflict"}))
    for batch in one_per_round(16):
        rig.once(batch)
    proxy.always(None)
    rig.spool["max_size"] = 16 * BLOCK
    assert not rig.once([line(16)])
    assert (rig.refused, rig.status.evicted, "lost" in caplog.messages[-1]) == (lines(1, 16), 1, True)
    assert rig.once([line(17)])


def test_refused_lines_stay_if_sending_the_backlog_makes_room(rig, proxy):
    proxy.always((400, {"error": "field type conflict"}))
    for batch in one_per_round(8):
        rig.once(batch)
    rig.backlog(*one_per_round(8, 16))
    proxy.always(None)
    rig.spool["max_size"] = 16 * BLOCK
    assert rig.once([line(16)])
    assert (rig.refused, rig.status.stored) == (lines(8), 9)


def test_resend_fails_if_a_file_of_refused_lines_is_damaged(rig, proxy, database, program):
    proxy.always((400, {"error": "field type conflict"}))
    rig.once(lines(3))
    rig.files("refused")[0].write_bytes(b"")
    program.configure(database.config)
    done = program.run("spool", "--resend")
    assert (done.returncode, "Lost: 3." in done.stdout) == (1, True)


def test_a_stopping_daemon_evicts_no_backlog_for_want_of_time(rig, proxy, fill):
    rig.backlog(*one_per_round(10))
    fill(5)
    proxy.always((502, b""))
    output = rig.output()
    output.write_lines([line(10)])
    output.close(Deadline(30))
    assert (rig.zcat(), rig.status.evicted) == (lines(10), 1)
