import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from types import SimpleNamespace

import apscheduler.schedulers.base
import pytest

from exporter.agent.config import Config
from exporter.agent.daemon import Daemon
from exporter.core.context import Context
from exporter.core.contracts import Task
from tests.support.program import eventually, parse, select
from tests.support.standins.collectors import Scripted
from tests.support.standins.limits import process_limit


@pytest.fixture
def daemon_of(tmp_path):
    made = []

    def make(*tasks):
        made.append(Daemon(Config(), Context.open(tmp_path, once=False, dry=True), lambda *_: list(tasks)))
        return made[-1]

    yield make
    for daemon in made:
        daemon.stop()


def test_the_first_round_is_at_once(daemon_of):
    collector = Scripted()
    before = int(time.time())
    daemon_of(Task("a", collector, 86400 * 365, 30)).start()
    assert before <= eventually(lambda: collector.stamps)[0] <= time.time()


def test_later_rounds_are_stamped_with_their_boundary(daemon_of):
    collector = Scripted()
    daemon_of(Task("a", collector, 0.25, 30)).start()
    eventually(lambda: len(collector.stamps) > 6)
    stamps = collector.stamps[1:7]
    assert all(stamp % 0.25 == 0 for stamp in stamps)
    assert stamps == sorted(set(stamps))


def test_a_slow_source_skips_rounds_never_overlaps_and_delays_no_other(daemon_of, capfd):
    spans = []

    def slow(round):
        began = time.monotonic()
        time.sleep(0.6)
        spans.append((began, time.monotonic()))
        return []

    gate, quick = threading.Event(), Scripted()
    daemon = daemon_of(
        Task("slow", Scripted(slow), 0.25, 30),
        Task("hung", Scripted(gate=gate), 0.25, 100),
        Task("quick", quick, 0.25, 30),
    )
    daemon.start()
    eventually(lambda: len(spans) >= 3 and len(quick.stamps) >= 6)
    daemon.stop()
    gate.set()
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))
    health = select(parse(capfd.readouterr().out), "exporter_collector", collector="slow")
    skipped = [line for line in health if "ok" not in line.fields]
    assert len(skipped) == max(line.fields["skipped"] for line in health) >= 2


def test_a_slow_reader_of_one_round_takes_none_of_its_time(context, monkeypatch):
    second, writes = Scripted(), []
    tasks = [Task("a", Scripted(), 60, 30), Task("b", second, 60, 30, follows=("a",))]

    def write(_descriptor, data):
        writes.append((bool(second.stamps), bytes(data).decode()))
        return len(data)

    monkeypatch.setattr("exporter.outputs.stdout.os", SimpleNamespace(write=write))
    assert Daemon(Config(), context, lambda *_: tasks).once() == 0
    assert all(collected for collected, _ in writes)
    assert len(select(parse("".join(text for _, text in writes)), "probe")) == 2


def test_starting_and_stopping_twice_is_harmless_from_any_thread(daemon_of):
    collector = Scripted()
    daemon = daemon_of(Task("a", collector, 86400 * 365, 30))
    daemon.stop()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: daemon.start(), range(4)))
        eventually(lambda: collector.stamps)
        assert daemon.collecting
        list(pool.map(lambda _: daemon.stop(), range(4)))
    assert (len(collector.stamps), collector.closed, daemon.collecting) == (1, True, False)
    daemon.start()
    eventually(lambda: len(collector.stamps) == 2, "a round after the restart")


def set_clock(monkeypatch, clock):
    class Stepped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(clock(), tz)

    monkeypatch.setattr(time, "time", clock)
    monkeypatch.setattr(apscheduler.schedulers.base, "datetime", Stepped)


def test_a_host_that_starts_in_1970_collects_once_its_clock_is_set(daemon_of, monkeypatch):
    real, collector = time.time, Scripted()
    behind = real() - 1000
    set_clock(monkeypatch, lambda: real() - behind)
    daemon_of(Task("a", collector, 0.25, 30)).start()
    eventually(lambda: len(collector.stamps) > 1)
    behind = 0
    eventually(lambda: sum(stamp > 10**9 for stamp in collector.stamps) >= 3, "rounds at the new time", 20)


@pytest.mark.parametrize("step", [-86400, 86400])
def test_a_stepped_clock_stalls_nothing_and_brings_no_burst(daemon_of, monkeypatch, step):
    collector = Scripted()
    daemon_of(Task("a", collector, 0.25, 30)).start()
    eventually(lambda: len(collector.stamps) > 1)
    real = time.time
    set_clock(monkeypatch, lambda: real() + step)
    eventually(
        lambda: sum(abs(stamp - real() - step) < 100 for stamp in collector.stamps) >= 3, "rounds at the new time"
    )
    assert all(min(abs(stamp - real()), abs(stamp - real() - step)) < 100 for stamp in collector.stamps)


@pytest.mark.parametrize("zone", ["UTC0", "CET-1CEST,M3.5.0,M10.5.0/3", "No/Where"])
def test_the_schedule_runs_in_any_time_zone(program, zone):
    program.configure('interval = "1s"\n[[room]]\nname = "a"\nsource = "command"\ncommand = ["echo", "21"]\n')
    daemon = program.start(env={"TZ": zone})
    eventually(lambda: len(select(parse(daemon.stdout), "exporter_collector")) >= 2)
    assert daemon.stop() == 0


def health(capfd, collector="a"):
    return select(parse(capfd.readouterr().out), "exporter_collector", collector=collector)


@pytest.mark.parametrize("reload", [False, True])
def test_collection_resumes_after_the_process_limit(daemon_of, capfd, caplog, reload):
    collector = Scripted()
    daemon = daemon_of(Task("a", collector, 0.25, 30))
    daemon.start()
    eventually(lambda: collector.stamps)
    with process_limit() as refused:
        if reload:
            daemon.reload(Config())
        eventually(lambda: refused.count("a") >= 6, "three rounds to be refused", 20)
    so_far = len(collector.stamps)
    eventually(lambda: len(collector.stamps) > so_far + 1, "rounds after the fault", 20)
    daemon.stop()
    assert max(line.fields["skipped"] for line in health(capfd)) >= 3
    assert "TasksMax" in caplog.text and "please report" not in caplog.text


def test_a_stop_at_the_process_limit_still_closes_the_collectors(daemon_of):
    collector = Scripted()
    daemon = daemon_of(Task("a", collector, 86400 * 365, 30))
    daemon.start()
    with process_limit():
        daemon.stop()
    assert collector.closed


def test_reloads_in_one_second_never_repeat_a_time(daemon_of):
    collector = Scripted()
    daemon = daemon_of(Task("a", collector, 86400 * 365, 30))
    daemon.start()
    for count in range(1, 5):
        eventually(lambda count=count: len(collector.stamps) == count)
        daemon.reload(Config())
    assert collector.stamps == sorted(set(collector.stamps))


def test_a_round_that_a_reload_cuts_short_is_counted(daemon_of, capfd):
    gate = threading.Event()
    collector = Scripted(gate=gate)
    daemon = daemon_of(Task("a", collector, 86400 * 365, 30))
    daemon.start()
    eventually(lambda: collector.stamps)
    daemon.reload(Config())
    eventually(lambda: len(collector.stamps) == 2)
    gate.set()
    daemon.stop()
    assert [(line.fields.get("ok"), line.fields["skipped"]) for line in health(capfd)] == [(None, 1), (1, 1)]
