"""The files: damage, `max_size`, `min_free`, and disks that refuse."""

import errno
import fcntl
import os
import shutil
import time
import tracemalloc
from unittest.mock import Mock

import pytest

from exporter.core.deadline import Deadline
from exporter.outputs.influxdb.spool import segments, spool
from exporter.outputs.influxdb.spool.batch import Batch, pack
from tests.support.delivery import Rig, large_lines, line, lines, unreachable_url, values
from tests.support.program import eventually


def test_a_file_cut_at_any_offset_yields_no_point_and_costs_no_other(rig, proxy, database):
    rig.backlog(large_lines(10, 13), lines(2))
    cut, _ = rig.files()
    data = cut.read_bytes()
    for offset in range(len(data)):
        cut.with_name(cut.name.replace(".v1.", f"{offset:x}.v1.")).write_bytes(data[:offset])
    cut.unlink()
    assert not rig.once([line(2)])
    assert [request.lines for request in proxy.requests] == [[line(2)], lines(2)]
    assert sorted(path.read_bytes() for path in rig.files("damaged")) == [data[:offset] for offset in range(len(data))]
    assert (values(database), rig.files(), rig.status.damaged) == ([0, 1, 2], [], 3 * len(data))


def test_no_changed_byte_passes_for_other_lines():
    batch = pack([text.encode() for text in large_lines(3)])
    for offset in range(len(batch.packed)):
        changed = bytearray(batch.packed)
        changed[offset] ^= 0x10
        damaged = batch._replace(packed=bytes(changed))
        assert not damaged.intact or damaged.text == batch.text
    assert not batch._replace(packed=batch.packed + b"\0").intact
    assert not Batch.of(b"probe value=12", 1).intact


def test_the_daemon_starts_on_an_overwritten_file_and_names_it(rig, database, caplog):
    rig.backlog(lines(50), lines(50, 52))
    with rig.files()[0].open("r+b") as file:
        file.seek(40)
        file.write(b"\0" * 20)
    rig.daemon()
    eventually(lambda: values(database) == [50, 51])
    assert "a damaged file of 50 points" in caplog.text


def test_files_copied_back_in_are_sent_and_foreign_files_are_left_alone(rig, database, tmp_path):
    rig.backlog(lines(3))
    (old,) = rig.files()
    shutil.move(old, tmp_path)
    assert rig.once([line(3)])
    shutil.copy(tmp_path / old.name, rig.folder)
    foreign = [rig.folder / "notes.txt", rig.folder / old.name.replace(".v1.", ".v2.")]
    for path in foreign:
        path.write_text("kept")
    unreadable = rig.folder / old.name.replace(".v1.", "0.v1.")
    unreadable.mkdir()
    assert rig.once([line(4)])
    assert values(database) == [0, 1, 2, 3, 4]
    assert all(path.exists() for path in [*foreign, unreadable])


def test_while_another_process_writes_only_old_temp_files_are_removed(rig):
    rig.backlog(lines(1))
    old, new = (rig.folder / f".{rig.files()[0].name}.{token * 12}.tmp" for token in "ab")
    new.touch()
    old.touch()
    os.utime(old, (0, 0))
    writer = os.open(rig.folder, os.O_RDONLY)
    fcntl.flock(writer, fcntl.LOCK_SH)
    rig.once()
    os.close(writer)
    assert (old.exists(), new.exists()) == (False, True)


def test_order_does_not_follow_a_clock_that_was_stepped_back(rig, monkeypatch):
    rig.backlog(lines(1))
    monkeypatch.setattr(segments, "time", Mock(time=lambda: time.time() - 86400))
    rig.backlog(lines(1, 2))
    assert rig.zcat() == lines(2)


def test_the_cap_evicts_the_oldest_and_counts_them(rig, caplog):
    rig.spool["max_size"] = 100_000
    for start in range(0, 4000, 200):
        rig.backlog(large_lines(start, start + 200))
        assert sum(path.stat().st_blocks * 512 for path in rig.files()) <= 100_000
    evicted = rig.status.evicted
    assert 0 < evicted < 3600
    assert rig.zcat() == large_lines(evicted, 4000)
    assert caplog.text.count("the oldest points are lost") == 1


def test_refused_lines_give_way_to_the_backlog(rig, proxy):
    rig.spool["max_size"] = 20 * 4096
    proxy.always((400, {"error": "field type conflict"}))
    for number in range(20):
        rig.once([line(number)])
    assert len(rig.refused) >= 19
    rig.backlog(*([line(number)] for number in range(100, 117)))
    assert rig.zcat() == lines(100, 117)
    assert rig.refused == lines(17, 20)


def test_the_floor_evicts_the_oldest(rig, monkeypatch):
    def usage(path):
        return Mock(total=10**9, free=10**6 + 4096 * (3 - len(rig.files())))

    monkeypatch.setattr(spool.shutil, "disk_usage", usage)
    rig.spool["min_free"] = 10**6
    for number in range(5):
        rig.backlog([line(number)])
    assert (rig.zcat(), rig.status.evicted) == (lines(2, 5), 2)


def test_below_the_floor_points_go_from_memory(rig, database, caplog):
    rig.spool["min_free"] = 2**60
    assert rig.once(lines(2))
    assert rig.once(lines(2, 4))
    (logged,) = caplog.messages
    assert "spool.min_free" in logged
    rig.backlog(lines(4, 9))
    assert (values(database), rig.files(), rig.status.evicted) == ([0, 1, 2, 3], [], 5)


def test_a_state_folder_that_cannot_be_made_stops_nothing(rig, database, tmp_path):
    (tmp_path / "file").touch()
    assert Rig(tmp_path / "file/state", **rig.influx).once(lines(2))
    assert values(database) == [0, 1]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_an_outage_with_a_bad_disk_is_bridged_in_memory(rig, proxy, database, quick_backoff, monkeypatch, code):
    monkeypatch.setattr(segments, "write_atomically", Mock(side_effect=OSError(code, os.strerror(code))))
    proxy.always((500, b""))
    output = rig.daemon()
    for number in range(100):
        output.write_lines([line(number)])
    eventually(lambda: proxy.requests)
    proxy.always(None)
    eventually(lambda: values(database) == list(range(100)))


def test_memory_has_a_cap_and_moves_to_a_disk_that_recovers(rig, monkeypatch):
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 2000)
    output = rig.output(url=unreachable_url())
    with monkeypatch.context() as full:
        full.setattr(segments, "write_atomically", Mock(side_effect=OSError(errno.ENOSPC, "full")))
        for number in range(100):
            output.write_lines([line(number)])
    output.close(Deadline(30))
    evicted = rig.status.evicted
    assert 0 < evicted < 100
    assert rig.zcat() == lines(evicted, 100)


@pytest.mark.parametrize("daemon", [False, True])
def test_a_long_outage_leaves_few_files_and_drains_in_few_requests(rig, proxy, database, daemon):
    output = rig.daemon(url=unreachable_url()) if daemon else None
    for start in range(0, 400, 4):
        rounds = [[line(number)] for number in range(start, start + 4)]
        for batch in rounds if output else ():
            output.write_lines(batch)
        if not output:
            rig.backlog(*rounds)
    eventually(lambda: len(rig.files()) < 100)
    rig.close()
    assert rig.once()
    assert len(proxy.requests) == 1
    assert (values(database), rig.status.stored) == (list(range(400)), 400)


def test_a_round_does_not_list_a_long_backlog_again(rig, monkeypatch):
    rig.backlog(lines(1))
    (model,) = rig.files()
    for number in range(10000):
        os.link(model, model.with_name(model.name.replace(".v1.", f"{number:x}.v1.")))
    output = rig.output(url=unreachable_url())
    output.write_lines([line(1)])
    listdir = Mock(wraps=os.listdir)
    monkeypatch.setattr(os, "listdir", listdir)
    output.write_lines([line(2)])
    assert output.status().backlog_points == 10001
    assert rig.folder not in [call.args[0] for call in listdir.call_args_list]


@pytest.mark.slow
def test_a_backlog_is_never_in_memory_as_a_whole(tmp_path, standin):
    rig = Rig(tmp_path, standin.url, database="cluster")
    rig.backlog(lines(40000))
    model = rig.files()[0]
    for number in range(500):  # a gigabyte of lines
        os.link(model, model.with_name(model.name.replace(".v1.", f"{number:x}.v1.")))
    standin.rule = lambda request: standin.requests.clear() or (204, b"")
    rig.spool["drain_time"] = 1000
    tracemalloc.start()
    try:
        assert rig.once()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (rig.files(), peak < 20 * 2**20) == ([], True)


def test_stopping_sends_what_is_in_memory_alone(rig, database, monkeypatch):
    monkeypatch.setattr(segments, "write_atomically", Mock(side_effect=OSError(errno.ENOSPC, "full")))
    output = rig.output()
    for number in range(100):
        output.write_lines([line(number)])
    output.close(Deadline(30))
    assert (values(database), rig.status.evicted) == (list(range(100)), 0)


def test_rounds_that_wait_do_not_each_hold_a_file_open(rig):
    output, before = rig.output(), len(os.listdir("/proc/self/fd"))
    for number in range(100):
        output.write_lines([line(number)])
    assert len(os.listdir("/proc/self/fd")) - before < 50


def test_a_file_system_that_reports_no_size_has_no_floor(rig, monkeypatch):
    monkeypatch.setattr(spool.shutil, "disk_usage", lambda path: Mock(total=0, free=0))
    rig.backlog(lines(2))
    assert rig.zcat() == lines(2)


def test_a_backlog_that_cannot_be_removed_is_not_sent_over_and_over(rig, proxy, monkeypatch):
    rig.backlog(lines(2))
    rig.spool["drain_time"] = 0.5
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(segments.Path, "unlink", Mock(side_effect=OSError(errno.EROFS, "read-only")))
    rig.once()
    assert (proxy.requests, rig.zcat()) == ([], lines(2))


def test_lasting_refusals_leave_few_files(rig, proxy, monkeypatch):
    monkeypatch.setattr(spool, "_MERGE_FROM_FILES", 4)
    proxy.always((400, {"error": "field type conflict"}))
    for number in range(10):
        rig.once([line(number)])
    assert (len(rig.files("refused")) < 4, rig.refused) == (True, lines(10))
