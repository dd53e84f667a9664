"""`report` on points that the test spells out. tests/collectors/accounting has it on those of a real slurmdbd."""

import csv
import io
import json

import pytest

from tests.support.slurm.history import report
from tests.support.standins.influx_releases import THREE, InfluxDB2, on

HOUR, DAY = 3600, 86400
FEBRUARY, MARCH, APRIL = 1738368000, 1740787200, 1743465600  # of 2025, in UTC
MONTH = ("--month", "2025-03")


def tag(text):
    return "".join("\\" * (char in ", =") + char for char in text)


def usage(start, end, cpus, account="physics", gpus=0, cluster=""):
    """An account that holds the same in every hour, on a cluster of 100 CPUs of which one is down."""
    for hour in range(start, end, HOUR):
        held = f"cpu_seconds={cpus * HOUR}i"
        size = f"capacity_cpu_seconds={100 * HOUR}i,down_cpu_seconds={HOUR}i"
        yield f"slurm_accounting{cluster} jobs_hidden=0i,{held},{size} {hour * 10**9}"
        owner = f"account={tag(account)},partition=batch{cluster}"
        yield f"slurm_usage,{owner} {held},gpu_seconds={gpus * HOUR}i {hour * 10**9}"


def jobs(start, end, every, account="physics"):
    """Each used half of its CPU time."""
    for at in range(start + 60, end, every):
        fields = f"start={at - 60}i,run_time=60i,eligible_wait=5i,cpus=2i,cpu_time=60"
        yield f"slurm_job,account={tag(account)},partition=batch,state=completed {fields} {at * 10**9}"


def gpu_period(since, until, idle):
    job = f'job="1",user="user1",account="physics",partition="batch",job_start={since}i,job_gpus=1i'
    use = f"seen_seconds={until - since},idle_seconds={idle},energy={(until - since) * 500},energy_estimated=0"
    return f"gpu_job_summary,node=g1,idx=0,view=node {job},since={since},{use} {until * 10**9}"


def test_idle_hours_and_energy_come_from_the_gpus_where_slurm_has_none(program, database):
    database.write([*usage(MARCH, APRIL, 2, gpus=1), gpu_period(MARCH + DAY, MARCH + DAY + 6 * HOUR, idle=2 * HOUR)])
    program.configure(database.config + "[accounting]\nprice_per_kwh = 0.2\nco2_grams_per_kwh = 400\n")
    row = report(program, *MONTH, env={})["physics"]
    wanted = {"gpu_hours": 744, "seen_gpu_hours": 6, "idle_gpu_hours": 2, "energy_kwh": 3, "cost": 0.6, "co2_kg": 1.2}
    assert {key: row[key] for key in wanted} == wanted
    assert (row["energy_source"], row["cpu_efficiency_percent"], row["wait_median_seconds"]) == ("gpus", None, None)
    assert "that of the jobs' GPUs alone" in program.run("report", *MONTH).stdout


def test_another_cluster_is_left_out_or_named(program, database):
    database.write([*usage(MARCH, APRIL, 2, cluster=",cluster=a"), *usage(MARCH, APRIL, 7, cluster=",cluster=b")])
    program.configure('cluster = "a"\n' + database.config)
    assert report(program, *MONTH, env={})["physics"]["cpu_hours"] == 2 * 744
    program.configure(database.config)
    assert 'some with cluster = "a" and with cluster = "b": set cluster' in program.run("report", *MONTH).stderr


@on(InfluxDB2, *THREE)
def test_the_same_figures_on_influxdb_2_and_3(server, program):
    """InfluxDB 3 Core refuses a query over this many files."""
    server.write("cluster", [*usage(MARCH, APRIL, 2), *jobs(MARCH, APRIL, 600)])
    program.configure(server.config("cluster"))
    row = report(program, *MONTH, env={})["physics"]
    assert (row["cpu_hours"], row["jobs"], row["cpu_efficiency_percent"]) == (2 * 744, 6 * 744, 50)
    assert row["cluster_availability_percent"] == 99
    assert program.run("report", *MONTH, "--format", "html").stdout.count("physics: 48</title>") == 31


def page(program, browser, *options):
    path = program.folder / "report.html"
    path.write_text(program.run("report", *options, "--format", "html").stdout)
    browser.open(path, width=700)
    assert (browser.errors, browser.requests) == ([], [path.as_uri()])
    return browser.evaluate("document.body.innerText")


def test_the_page_compares_with_the_month_before_only_if_that_has_its_data(program, database, browser):
    database.write([*usage(FEBRUARY + 7 * DAY, MARCH, 31), *usage(MARCH, APRIL, 42), *jobs(MARCH, APRIL, DAY)])
    program.configure(database.config)
    text = page(program, browser, *MONTH)
    assert "There is no comparison" in text and "% from" not in text
    database.write(usage(FEBRUARY, FEBRUARY + 7 * DAY, 31))
    text = page(program, browser, *MONTH)
    assert "31,248\n+50% from 20,832" in text and "Completed: 31 (100.0%)" in text
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), "it fits a sheet's width"


def test_names_stay_text(program, database, browser):
    names = ["<img src=x onerror=alert(1)>", "=1+1", "a/b(c[d", "[red]x"]
    for name in names:
        database.write([*usage(MARCH, MARCH + DAY, 1, name), *jobs(MARCH, MARCH + DAY, HOUR, name)])
    program.configure(database.config + '[accounting]\nprice_per_cpu_hour = 1\ncurrency = "<b>"\n')
    text = page(program, browser, *MONTH)
    assert all(text.count(name) == 2 for name in names), "in the chart's legend and in the table"
    assert "Cost <b>" in text and browser.evaluate("document.querySelectorAll('img, b').length") == 0
    assert all(name in program.run("report", *MONTH).stdout for name in names)
    rows = csv.DictReader(io.StringIO(program.run("report", *MONTH, "--format", "csv").stdout))
    assert {row["account"] for row in rows} == {*names, "'=1+1"} - {"=1+1"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report", "--month", "2025-13"], 'is not a month: write one like "2026-11"'),
        (["report", "--month", "2199-01"], "is not in the past"),
        (["report", "--month", "2025-03", "--since", "7d"], "--month cannot be used with --since"),
        (["report", "--until", "7d"], "--until needs --since"),
        (["report", "--since", "2025-02-30"], 'write one like "2026-11-01"'),
        (["import", "--since", "01/02/2025"], 'write one like "2026-11-01"'),
        (["waste", "--since", "2025-03-02", "--until", "2025-03-01"], "must be later than --since"),
        (["report"], "report needs a config with [influxdb]"),
        (["import", "--since", "7d"], "import needs a config with [influxdb]"),
    ],
)
def test_bad_usage_names_the_fix(program, words, message):
    program.configure("[accounting]\n")
    done = program.run(*words)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_the_demo_needs_nothing_and_equals_its_import(program, database):
    window = ("--since", "2d", "--until", "1d")
    done = program.run("--demo", "report", "--format", "json", env={"PATH": ""})
    assert (done.returncode, done.stderr) == (0, "") and len(json.loads(done.stdout)) > 1
    path = program.configure('cluster = "demo"\n' + database.config)
    assert program.run("--demo", "import", "--since", "3d", "--config", path).returncode == 0
    stored = report(program, *window)
    made_up = json.loads(program.run("--demo", "report", *window, "--format", "json").stdout)
    assert {row["account"]: row["cpu_hours"] for row in made_up} == pytest.approx(
        {name: row["cpu_hours"] for name, row in stored.items()}, rel=0.01
    )
