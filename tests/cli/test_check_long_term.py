"""The lines of `check` about the long-term place, retention and growth."""

import re
import shlex
import time

import pytest

from exporter.agent.config import load
from exporter.agent.dry_run import DryRun, Result
from exporter.cli.check import growth
from exporter.cli.check.influxdb import check_influxdb
from exporter.cli.check.retention import check_retention
from exporter.collectors.accounting.measurements import JOB
from exporter.collectors.gpu.health import NODE
from exporter.collectors.slurm.capacity import CAPACITY
from exporter.core.contracts import Task
from exporter.core.points import Field, Measurement, Point, Rollup
from exporter.core.times import DAY, HOUR, hour_start
from exporter.store.setup.contracts import Place
from tests.cli.test_setup import SECTION
from tests.support.standins.influx_releases import InfluxDB2, on

FIELDS = {name: Field(int, "") for name in "abcd"}
SAMPLE = Measurement("sample", "", tags={}, fields=FIELDS, rollup=Rollup(("a", "d")))


def settings(program, text):
    return load(program.configure(text)).influxdb


def test_a_missing_long_term_place_fails_until_setup_has_run(program, database):
    program.configure(database.config + SECTION)
    done = program.run("--demo", "--config", "config.toml", "check")
    assert done.returncode == 1
    assert re.search(r"^failed +influxdb long-term: .*\n +cluster-exporter setup --apply$", done.stdout, re.M)
    program.run("setup", "--apply")
    done = program.run("--demo", "--config", "config.toml", "check")
    assert done.returncode == 0
    assert f'long-term queries: may read retention policy "long_term" of database "{database.name}"' in done.stdout
    assert re.search(r"growth: raw points take about .* long-term points grow by about [\d.]+ MB a year", done.stdout)
    assert database.query("SHOW MEASUREMENTS") == []


def test_the_default_policy_as_the_long_term_place_is_a_bad_config(program, database):
    program.configure(database.config + SECTION.replace('"long_term"', '"autogen"'))
    done = program.run("--demo", "--config", "config.toml", "check")
    assert (done.returncode, "holds the raw points too" in done.stdout) == (2, True)


@on(InfluxDB2)
@pytest.mark.parametrize(
    ("keys", "verdict"),
    [("", "ok"), ("[slurm]", "failed"), ("rollups = false\n[slurm]", "ok"), ("rollups = true", "failed")],
)
def test_only_the_exporter_that_makes_rollups_must_read(server, tmp_path, keys, verdict):
    for bucket in ("a", "b"):
        server.create(bucket)
    text = f'{server.config("a")}token = "{server.WRITE_ONLY}"\n[influxdb.long_term]\nbucket = "b"\n{keys}'
    (tmp_path / "config.toml").write_text(text)
    config = load(tmp_path / "config.toml")
    assert [one.verdict for one in check_influxdb(config.influxdb, rollups=config.makes_rollups)] == ["ok", verdict] * 2


def test_job_records_that_would_expire_are_a_warning(program, database):
    plain, tiered = (settings(program, database.config + section) for section in ("", SECTION))
    assert check_retention(plain, keeps_records=True)[0] == []
    database.query(f"ALTER RETENTION POLICY autogen ON {database.name} DURATION 30d")
    assert check_retention(plain, keeps_records=False)[0] == []
    program.configure(database.config)
    shown = program.run("--demo", "--config", "config.toml", "check").stdout
    assert re.search(r"^warning retention: .* after 30 d.*add \[influxdb.long_term\]", shown, re.M)

    database.query(f"CREATE RETENTION POLICY long_term ON {database.name} DURATION 400d REPLICATION 1")
    (finding,), _ = check_retention(tiered, keeps_records=True)
    database.query(shlex.split(finding.text.splitlines()[-1])[2])
    assert check_retention(tiered, keeps_records=True)[0] == []


def test_it_says_how_far_the_rollups_have_come(program, places):
    def line(keys=""):
        program.configure(places.config + keys)
        shown = program.run("--demo", "--config", "config.toml", "check").stdout
        return re.search(r"^(\w+) +rollups: (.*)", shown, re.M).groups()

    assert line() == ("ok", "none so far; this exporter will make them")
    assert line("rollups = false")[0] == "warning"
    now = hour_start(time.time())
    places.roll_up(now - 9 * HOUR, now - 8 * HOUR, "demo")
    verdict, text = line()
    assert (verdict, text.startswith("head has made them from"), "none for 8 h" in text) == ("warning", True, True)
    places.roll_up(now - 8 * HOUR, now - HOUR, "demo")
    assert line("rollups = false")[0] == "ok"
    ledger = "long_term.exporter_rollup_hour"
    places.database.query(f"SELECT version * 2 AS version INTO {ledger} FROM {ledger} GROUP BY *")
    assert line() == ("failed", "the rollups have format version 2, and this release reads 1: upgrade")


def gigabytes(points, raw=None, *, long_term):
    found = DryRun([Result(Task("task", None, 120, 1), points, None, 0)], {})
    text = growth.check_growth(found, 60, raw, long_term=long_term).text
    return [float(number.replace(",", "")) * 2**30 for number in re.findall(r"about ([\d.,]+) GB", text)]


def test_growth_follows_the_values_the_interval_the_retention_and_the_jobs():
    points = [SAMPLE.point(0, a=1, b=2, c=3, d=None)] * 200_000 + [JOB.point(0, "a", "p", "s", job="1")] * 500
    raw_a_day = 3 * 200_000 * 720 * growth.BYTES_PER_RAW_VALUE
    jobs = 500 * 720 * 365 * growth.BYTES_PER_JOB
    rollups = 200_000 * 24 * 365 * growth.BYTES_PER_ROLLED_UP_FIELD
    assert gigabytes(points, long_term=False) == pytest.approx([365 * raw_a_day + jobs], abs=2**29)
    kept = Place(35 * DAY, 7 * DAY)
    assert gigabytes(points, kept, long_term=True) == pytest.approx([42 * raw_a_day, rollups + jobs], abs=2**29)


def test_growth_adds_the_gpus_that_this_host_does_not_read():
    def point(measurement, tags, **fields):
        return Point(measurement, 0, tuple(map(tags.get, measurement.tags)), fields)

    points = [point(CAPACITY, {"scope": scope}, gpus_total=3000) for scope in ("cluster", "partition")]
    points.append(point(NODE, {}, cards=1000))
    year = 2000 * growth.RAW_BYTES_PER_GPU_ROUND * 1440 * 365
    assert gigabytes(points, long_term=False) == pytest.approx([year], abs=2**29)
    kept = (2000 * growth.ROLLUP_BYTES_PER_GPU_HOUR + 3000 * growth.SUMMARY_BYTES_PER_GPU_HOUR) * 24 * 365
    assert gigabytes(points, long_term=True)[1] == pytest.approx(kept, abs=2**26)
