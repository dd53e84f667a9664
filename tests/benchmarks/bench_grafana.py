"""How long InfluxDB takes over each dashboard's queries, those of its variables included, one after another.

First one hour of 10,000 nodes and 16,000 GPUs, beside the GPU dashboard of release 0.1.0. Then 500 nodes and 2,000
GPUs, with a month of raw points and a year of long-term data. BENCH_DATA may name a folder that keeps the data.
"""

import itertools
import json
import os
import tempfile
import time
from pathlib import Path

from exporter.core.times import DAY, HOUR
from tests.benchmarks import grafana_data, release
from tests.benchmarks.storage import cpu_seconds, settle, started, write
from tests.support.servers.influxdb import Database
from tests.tools.grafana.backend import ask
from tests.tools.grafana.replies import START
from tests.tools.grafana.viewer import DASHBOARDS, RULES, Viewer

# Its last whole hour is not rolled up yet, which leaves the most raw points to read.
NOW = 1_798_027_200 + 14 * 60 + 30
RANGES = {"1h": HOUR, "8h": 8 * HOUR, "1d": DAY, "2d": 2 * DAY, "7d": 7 * DAY, "30d": 30 * DAY}
RANGES |= {"90d": 90 * DAY, "1y": 365 * DAY}
_REPEATS = 3


class _TimedViewer(Viewer):
    def __init__(self, *arguments, **options):
        self.seconds = {"variables": 0}
        super().__init__(*arguments, **options)

    def names(self, query):
        began = time.perf_counter()
        found = super().names(query)
        self.seconds["variables"] += time.perf_counter() - began
        return found


def _opened(database, dashboard, length):
    """The seconds of each panel, and InfluxDB's CPU time for all."""
    end, before = (NOW - START) / 60, cpu_seconds(database.server)
    chosen = {"job": grafana_data.JOB, "host": "n0", "user": "u0"}
    viewer = _TimedViewer(database, dashboard, end, since=end - length / 60, **chosen)
    for panel in dashboard["panels"]:
        if panel["type"] != "row":
            began = time.perf_counter()
            found = viewer.series(panel, viewer.step(panel))
            viewer.seconds[panel["title"]] = time.perf_counter() - began
            too_short = length == HOUR and "usage" in dashboard["uid"]  # no hour that is over starts in it
            may_be_empty = panel["type"] == "table" or length > 30 * DAY or too_short
            assert found or may_be_empty, f"{panel['title']} has nothing to read"
    return viewer.seconds, cpu_seconds(database.server) - before


def measure(database, dashboard, length):
    """The run whose total is the median."""
    runs = sorted((_opened(database, dashboard, length) for _ in range(_REPEATS)), key=lambda run: sum(run[0].values()))
    return runs[_REPEATS // 2]


def report(name, seconds, cpu):
    slowest = ", ".join(f"{one} {seconds[one]:.2f}" for one in sorted(seconds, key=seconds.get, reverse=True)[:4])
    print(f"{name:14}{sum(seconds.values()):6.2f} s, CPU {cpu:5.2f} s   slowest: {slowest}", flush=True)


def _filled(server, name, fill):
    database = Database(server, name)
    if not any(row.get("name") == name for row in server.query("SHOW DATABASES")):
        server.query(f'CREATE DATABASE {name} WITH SHARD DURATION 1d NAME "raw"')  # as with a retention of a month
        fill(database)
    settle(server)
    return database


def _queries(*dashboards):
    panels = (panel for one in dashboards for panel in one["panels"] if panel["type"] != "row")
    rules = (step["model"].get("query", "") for rule in RULES.values() for step in rule["data"])
    return [*(panel["targets"][0]["query"] for panel in panels), *rules]


def large(server, old):
    cluster = grafana_data.Cluster(_queries(old, *DASHBOARDS.values()), NOW, 10_000, 4_000)
    return _filled(server, "large", lambda database: write(database, cluster.last_hour()))


def year(server):
    cluster = grafana_data.Cluster(_queries(*DASHBOARDS.values()), NOW, 500, 500)

    def fill(database):
        server.query('CREATE RETENTION POLICY "long_term" ON year DURATION INF REPLICATION 1 SHARD DURATION 52w')
        write(database, [cluster.progress(r"\"year\".\"long_term\".")])
        write(database, cluster.raw())
        write(database, cluster.rollups(), "long_term")

    return _filled(server, "year", fill)


def _one_hour(folder, old):
    with started(folder) as server:
        database = large(server, old)
        print("One hour of 10,000 nodes, and of 16,000 GPUs on 4,000 of them")
        totals = {}
        for name, dashboard in {"gpus of 0.1.0": old, **DASHBOARDS}.items():
            if name != "usage":
                seconds, cpu = measure(database, dashboard, HOUR)
                report(name, seconds, cpu)
                totals[name] = sum(seconds.values())
        print(f"The GPU dashboard is {totals['gpus of 0.1.0'] / totals['gpus']:.1f} times as fast as that of 0.1.0")
        seconds, before = {}, cpu_seconds(server)
        for title, rule in RULES.items():
            began = time.perf_counter()
            for query in filter(None, (step["model"].get("query") for step in rule["data"])):
                ask(database, query, NOW)
            seconds[title] = time.perf_counter() - began
        report("alerts", seconds, cpu_seconds(server) - before)


def _any_range(folder):
    with started(folder) as server:
        database = year(server)
        print("500 nodes and 2,000 GPUs, with long-term data")
        for (name, dashboard), (title, length) in itertools.product(DASHBOARDS.items(), RANGES.items()):
            report(f"{name} {title}", *measure(database, dashboard, length))


def main():
    with tempfile.TemporaryDirectory() as folder:
        old = release.unpack(Path(folder, "release")) / "config/grafana/dashboards/gpus.json"
        data = Path(os.environ.get("BENCH_DATA", folder))
        _one_hour(data / "large", json.loads(old.read_text()))
        _any_range(data / "year")
