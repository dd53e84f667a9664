"""After a passing fault, the next round works and nothing is lost."""

import errno
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

from exporter.core.deadline import Deadline
from exporter.outputs.influxdb import output
from exporter.outputs.influxdb.spool import segments
from exporter.outputs.influxdb.spool.spool import Spool
from exporter.outputs.influxdb.status import DeliveryTracker
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings
from tests.support.delivery import line, lines, unreachable_url, values
from tests.support.program import eventually

pytestmark = pytest.mark.usefixtures("quick_backoff")


@contextmanager
def broken(owner, name, error):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, fault := Mock(side_effect=error))
        yield fault


def no_threads():
    return broken(threading.Thread, "start", RuntimeError("can't start new thread"))


def full_disk():
    return broken(segments, "write_atomically", OSError(errno.ENOSPC, "No space left on device"))


def test_a_sending_thread_that_cannot_start_is_started_with_the_next_round(rig, database, caplog):
    with no_threads():
        daemon = rig.daemon()
        daemon.write_lines([line(0)])
    assert "cannot start a thread" in caplog.text
    daemon.write_lines([line(1)])
    eventually(lambda: values(database) == [0, 1])


def test_requests_that_cannot_start_a_thread_are_tried_again(each_api, standin):
    daemon = each_api.daemon()
    with no_threads() as start:
        daemon.write_lines([line(0)])
        eventually(lambda: start.call_count > 2)
    assert daemon.status().ok is False
    eventually(lambda: standin.stored == [line(0)])


def test_a_cron_run_without_threads_fails_and_keeps_its_points(each_api, standin):
    with no_threads():
        assert not each_api.once([line(0)])
    assert each_api.once([line(1)])
    assert sorted(standin.stored) == lines(2)


def test_stopping_without_threads_still_moves_memory_to_the_disk(rig):
    daemon = rig.output()
    with full_disk():
        daemon.write_lines([line(0)])
    with no_threads():
        daemon.close(Deadline(30))
    assert rig.zcat() == [line(0)]


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (DeliveryTracker, "save"),
        (Spool, "remove_temp_files"),
        (segments.SegmentDir, "remove"),
        (segments.SegmentDir, "oldest_first"),
    ],
)
def test_the_sending_thread_outlives_an_error_anywhere(rig, database, owner, name):
    rig.backlog([line(0)])
    with broken(owner, name, MemoryError()) as fault:
        rig.daemon()
        eventually(lambda: fault.called)
    eventually(lambda: (values(database), rig.files(), rig.status.stored) == ([0], [], 1), seconds=20)


def test_an_error_during_a_reload_does_not_end_delivery(rig, database):
    daemon = rig.daemon(url=unreachable_url())
    with broken(output, "Sender", MemoryError()) as fault:
        daemon.reconfigure(InfluxSettings(**rig.influx), SpoolSettings(min_free=0), jitter=0)
        eventually(lambda: fault.called)
    daemon.write_lines([line(0)])
    eventually(lambda: values(database) == [0], seconds=20)


@pytest.mark.parametrize("clocks", [(10, None), (None, 10)], ids=["from 1970", "to 1970"])
@pytest.mark.parametrize("daemon", [False, True])
def test_a_clock_step_holds_up_nothing(rig, proxy, database, monkeypatch, clocks, daemon):
    today = time.time
    before, after = ((lambda: 10.0) if clock else today for clock in clocks)
    monkeypatch.setattr(time, "time", before)
    proxy.always((429, b"", {"Retry-After": "1" if daemon else "600"}))
    if daemon:
        running = rig.daemon()
        running.write_lines([line(0)])
        eventually(lambda: proxy.requests)
    else:
        assert not rig.once([line(0)])
    monkeypatch.setattr(time, "time", after)
    proxy.always(None)
    if daemon:
        running.write_lines([line(1)])
    else:
        assert rig.once([line(1)])
    eventually(lambda: (values(database), rig.files()) == ([0, 1], []))


def test_a_round_in_memory_reaches_the_disk_as_soon_as_there_is_room(rig):
    daemon = rig.daemon(url=unreachable_url())
    with full_disk():
        daemon.write_lines([line(0)])
    eventually(lambda: rig.zcat() == [line(0)], seconds=10)


def test_a_full_disk_loses_no_refused_line_of_a_spooled_file(rig, proxy, database):
    rig.backlog(lines(4))
    proxy.refuse("value=2i", (400, {"error": "field type conflict"}))
    with full_disk():
        assert not rig.once()
    assert "No space left" in rig.status.last_error
    assert not rig.once()
    assert (values(database), rig.refused, rig.files()) == ([0, 1, 3], [line(2)], [])
    assert (rig.status.stored, rig.status.refused, rig.status.evicted) == (3, 1, 0)


def test_a_full_disk_loses_nothing_of_a_half_sent_file(rig, proxy, database):
    rig.backlog(lines(2000))
    proxy.rule = lambda request: (413, b"") if len(request.lines) > 300 else (500, b"") if values(database) else None
    with full_disk():
        assert not rig.once()
    proxy.always(None)
    assert rig.once()
    assert (values(database), rig.status.stored) == (list(range(2000)), 2000)


def test_a_run_that_ends_with_points_in_memory_fails(rig, proxy):
    rig.spool["drain_time"] = 0
    proxy.rule = lambda request: (413, b"") if len(request.lines) > 100 else time.sleep(0.05)
    with full_disk():
        assert not rig.once(lines(20000), timeout=0.5)
    assert rig.status.evicted
    assert rig.status.evicted + rig.status.stored == 20000


@pytest.mark.parametrize("folder", [".", "refused"])
def test_a_daemon_that_restarts_at_once_still_removes_the_temp_file_that_the_kill_left(rig, folder):
    script = (
        "import os, pathlib, sys; from exporter.outputs.influxdb.spool import batch, segments;"
        "os.fsync = lambda _: os._exit(9);"
        "segments.SegmentDir(pathlib.Path(sys.argv[1])).add(batch.pack([b'probe value=1i']))"
    )
    assert subprocess.run([sys.executable, "-c", script, rig.folder / folder]).returncode == 9
    (temp_file,) = rig.folder.rglob("*.tmp")
    rig.daemon()
    eventually(lambda: not temp_file.exists(), seconds=10)
