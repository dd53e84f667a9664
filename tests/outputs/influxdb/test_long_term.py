"""Points of long-term measurements, through their own spool to their own place on a real InfluxDB."""

import gzip
import json
import shutil
import threading
from types import SimpleNamespace

import pytest

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.points import Field, Measurement
from exporter.outputs.influxdb.router import Router
from exporter.outputs.influxdb.status import read_status
from exporter.outputs.influxdb.tiers import LONG_TERM
from exporter.sources.influxdb.settings import InfluxSettings, LongTermSettings, SpoolSettings
from tests.compatibility.test_release_0_1_0 import CELLAR, RELEASE
from tests.support.delivery import EPOCH, large_lines, unreachable_url, values
from tests.support.program import eventually
from tests.support.standins.influx import HANG

SAMPLE = Measurement("sample", "", tags={}, fields={"value": Field(int, ""), "noise": Field(str, "")})
RECORD = Measurement("record", "", tags={}, fields={"value": Field(int, "")}, event=True, long_term=True)
SECTION = '[influxdb.long_term]\nretention_policy = "kept"\n'


def both(number):
    return [SAMPLE.point(EPOCH + number, value=number), RECORD.point(EPOCH + number, value=number)]


def noise(number):
    texts = large_lines(100 * number, 100 * number + 100)
    return [SAMPLE.point(EPOCH + at, value=at, noise=text) for at, text in enumerate(texts)]


class Site:
    def __init__(self, state_dir, url, database):
        self.state_dir, self.url, self.database = state_dir, url, database
        self.spool = {"min_free": 0}
        self.routers = []

    def settings(self, section=True, url=None):
        place = LongTermSettings(retention_policy="kept") if section else None
        return InfluxSettings(url=url or self.url, database=self.database.name, long_term=place)

    def router(self, once=False, **keys):
        context = Context.open(self.state_dir, once=once)
        self.routers.append(Router(self.settings(**keys), SpoolSettings(**self.spool), context))
        if not once:
            self.routers[-1].start()
        return self.routers[-1]

    def once(self, points, **keys):
        router = self.router(once=True, **keys)
        router.write("task", points)
        stored = router.flush()
        router.close(Deadline(30))
        return stored

    def create_policy(self):
        self.database.query(f"CREATE RETENTION POLICY kept ON {self.database.name} DURATION INF REPLICATION 1")

    def stored(self, policy):
        return {name: found for name in ("sample", "record") if (found := values(self.database, f"{policy}.{name}"))}


@pytest.fixture
def site(tmp_path, proxy, database):
    made = Site(tmp_path / "state", proxy.url, database)
    yield made
    for router in made.routers:
        router.close(Deadline(1))


def test_each_point_goes_to_its_own_place_only(site):
    site.create_policy()
    assert site.once(both(1))
    assert (site.stored("autogen"), site.stored("kept")) == ({"sample": [1]}, {"record": [1]})


def test_without_the_section_all_go_to_one_place_through_one_spool(site):
    assert site.once(both(1), section=False)
    assert site.stored("autogen") == {"sample": [1], "record": [1]}
    assert not list(site.state_dir.glob("*long*"))


def test_a_host_that_writes_no_such_point_has_no_second_spool_thread_or_request(site, proxy):
    before = set(threading.enumerate())
    router = site.router()
    router.write("task", both(1)[:1])
    router.health(EPOCH)
    eventually(lambda: site.stored("autogen"))
    assert [thread.name for thread in set(threading.enumerate()) - before].count("sender") == 1
    assert not list(site.state_dir.glob("*long*"))
    assert [request.params.get("rp") for request in proxy.requests] == [None]


def test_a_missing_place_fails_the_run_and_its_points_arrive_once_it_exists(site, caplog):
    assert not site.once(both(1))
    assert site.stored("autogen") == {"sample": [1]}
    assert "long-term delivery: " in caplog.text
    assert f'retention policy "kept" of database "{site.database.name}"' in caplog.text
    (health,) = site.router(once=True).health(EPOCH)
    assert (health.fields["ok"], health.fields["backlog_points"], health.fields["stored"]) == (False, 1, 1)
    assert health.fields["last_error"].startswith("long-term points: ")

    site.create_policy()
    assert site.once(both(2)[:1])
    assert site.stored("kept") == {"record": [1]}
    (health,) = site.router(once=True).health(EPOCH)
    assert (health.fields["ok"], health.fields["backlog_points"], health.fields["stored"]) == (True, 0, 3)
    assert "long-term delivery: back to normal" in caplog.text


def test_a_place_that_hangs_holds_up_neither_raw_points_nor_the_stop(site, proxy):
    proxy.rule = lambda request: HANG if request.params.get("rp") else None
    router = site.router()
    router.write("task", both(1))
    eventually(lambda: any(request.params.get("rp") for request in proxy.requests))
    router.write("task", both(2))
    eventually(lambda: site.stored("autogen") == {"sample": [1, 2]}, seconds=10)
    router.write("task", both(3))
    router.close(Deadline(1.5))
    assert site.stored("autogen") == {"sample": [1, 2, 3]}
    assert read_status(site.state_dir, LONG_TERM).backlog_points == 3


@pytest.mark.parametrize("limit", ["max_size", "min_free"])
def test_raw_points_that_fill_the_spool_evict_no_record(site, monkeypatch, limit):
    def disk_usage(_):
        return SimpleNamespace(total=1, free=2**20 + 2**16 - 4096 * 4 * len(list(site.state_dir.rglob("*.gz"))))

    site.spool = {"max_size": 2**16, "min_free": 0} if limit == "max_size" else {"min_free": 2**20}
    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    for number in range(10):
        assert not site.once([*noise(number), both(number)[1]], url=unreachable_url())
    assert read_status(site.state_dir).evicted
    site.create_policy()
    assert site.once([])
    assert site.stored("kept") == {"record": list(range(10))}


def test_a_reload_adds_the_section_and_removes_it_with_a_backlog(site, caplog):
    router = site.router(section=False)
    router.reconfigure(site.settings(), SpoolSettings(**site.spool), jitter=0)
    router.write("task", both(1))
    eventually(lambda: read_status(site.state_dir, LONG_TERM).ok is False and site.stored("autogen"))
    assert site.stored("autogen") == {"sample": [1]}
    router.reconfigure(site.settings(section=False), SpoolSettings(**site.spool), jitter=0)
    eventually(lambda: "record" in site.stored("autogen"))
    assert "the backlog of 1 point in " in caplog.text


def test_a_backlog_that_outlives_the_section_is_sent_with_the_raw_points_and_named_once(site, caplog):
    assert not site.once(both(1))
    assert site.once([], section=False) and site.once([], section=False)
    assert site.stored("autogen") == {"sample": [1], "record": [1]}
    assert caplog.text.count("the config has no [influxdb.long_term]") == 1


def test_a_daemon_sends_what_another_process_left(site):
    router = site.router()
    assert not site.once(both(1)[1:], url=unreachable_url())
    site.create_policy()
    router.health(EPOCH)
    assert eventually(lambda: site.stored("kept")) == {"record": [1]}


def test_the_spool_of_release_0_1_0_goes_to_the_raw_place(site, program):
    shutil.copytree(RELEASE / "state", program.state_dir)
    old = b"".join(gzip.decompress(path.read_bytes()) for path in program.state_dir.glob("spool/**/*.gz"))
    site.create_policy()
    program.configure(site.database.config + SECTION)
    assert program.run("spool", "--resend").returncode == 0
    rows = site.database.query("SELECT * FROM autogen./.*/ GROUP BY *")
    assert len(rows) == sum(not line.startswith(b"#") for line in old.splitlines())
    assert site.database.query("SELECT * FROM kept./.*/") == []


def test_the_commands_show_and_resend_the_long_term_spool(site, program):
    program.configure(site.database.config + SECTION + CELLAR)
    assert not site.once(both(1))
    assert not list(program.state_dir.glob("spool/**/*.gz")), "release 0.1.0 would take these for its own"
    assert program.run("--once").returncode == 1
    delivery = json.loads(program.run("status", "--own", "--json").stdout)["exporter"]["delivery"]
    assert (delivery["ok"], delivery["backlog_points"], delivery["long_term"]["backlog_points"]) == (False, 1, 1)
    assert "1 of them long-term" in program.run("status", "--own").stdout

    site.create_policy()
    site.database.query("SELECT value::float AS value INTO kept.record FROM autogen.sample")
    assert not site.once([])
    raw, long_term = program.run("spool").stdout.split('\nLong-term points go to retention policy "kept"')
    assert ("0 refused points" in raw, "1 refused point" in long_term) == (True, True)
    assert "\nrecord value=1i " in program.run("spool", "--refused").stdout
    site.database.query("DROP MEASUREMENT record")
    done = program.run("spool", "--resend")
    assert (done.returncode, "Stored: 1." in done.stdout, site.stored("kept")) == (0, True, {"record": [1]})
