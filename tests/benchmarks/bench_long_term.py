"""The disk space that 500 nodes and 2,000 GPUs take, scaled from a noisy month, and `report` for that month."""

import json
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing
from datetime import datetime
from itertools import chain
from pathlib import Path

import pytest

from exporter.agent.config import load
from exporter.agent.rollups.roller import Roller
from exporter.core.deadline import Deadline
from exporter.core.times import DAY, HOUR
from exporter.store.setup.contracts import RAW
from exporter.store.store import Window
from tests.benchmarks import storage
from tests.benchmarks.long_term_data import CARDS, NODES, SAMPLES, Month
from tests.support.long_term import SECTION
from tests.support.program import COMMAND
from tests.support.servers.influxdb import Database

START, END = (int(datetime(2025, month, 1).timestamp()) for month in (6, 7))
DAYS = (END - START) / DAY
TURNS = 5

_OF_JOBS = {
    "slurm_job": "job",
    "job_index": "job",
    "gpu_job_summary": "GPU of a job",
    "gpu_job_periods": "GPU of a job",
}


def _share(series, *, raw):
    """What the series counts for, and how many such series the cluster has."""
    name = series.partition(",")[0]
    if sample := dict(SAMPLES).get(name):
        if sample.unit == "total":
            return ("exporter", NODES) if raw else ("cluster", sample.count)
        return ("cluster", 1) if "host=" not in series and name.startswith("exporter") else (sample.unit, sample.count)
    return ("GPU", NODES) if name == "gpu_job_reading" else (_OF_JOBS.get(name, "cluster"), 1)


def _sizes(folder, month):
    """The raw points have a shard for each day, and the long-term points one for a year."""
    raw, kept, by_name = Counter(), Counter(), Counter()
    for series, (values, index) in storage.series_sizes(folder / "raw").items():
        unit, count = _share(series, raw=True)
        raw[unit] += count * (values / DAYS + index)
    for series, (values, index) in storage.series_sizes(folder / "long_term").items():
        unit, count = _share(series, raw=False)
        kept[unit] += (year := count * (values * 365 / DAYS + index))
        by_name[series.partition(",")[0]] += year
    jobs = len(month.jobs) / DAYS
    print(f"{'For each':14}{'raw, a day':>16}{'long-term, a year':>22}")
    for unit, number in {"node": NODES, "exporter": NODES, "GPU": NODES * CARDS, "cluster": 1}.items():
        print(f"{unit:14}{raw[unit] / number / 1e3:13,.0f} kB{kept[unit] / number / 1e3:19,.0f} kB")
    for unit, number in {"job": jobs, "GPU of a job": jobs * CARDS}.items():
        print(f"{unit:14}{raw[unit] / number:14,.0f} B{kept[unit] / number / 365:20,.0f} B   (once)")
    print(
        f"raw points: {raw.total() * 365 / 1e9:.0f} GB a year, {raw.total() * RAW.days / 1e9:.1f} GB in {RAW.days} days"
    )
    print(f"long-term:  {kept.total() / 1e9:.2f} GB a year (at most 4), with {jobs * 365:,.0f} jobs")
    print("the largest, in MB:", ", ".join(f"{name} {size / 1e6:.0f}" for name, size in by_name.most_common(12)))


def _run(config, *words):
    return subprocess.run([COMMAND, *words, "--config", config], check=True, capture_output=True, text=True).stdout


def _fill(database, config, month):
    database.server.query('CREATE DATABASE month WITH SHARD DURATION 1d NAME "raw"')
    _run(config, "setup", "--apply")
    storage.write(database, chain(month.samples(), month.summaries()))
    storage.write(database, month.accounting(), "long_term")
    began = time.monotonic()
    _roll_up(config, (Window(day, day + DAY) for day in range(START, END + DAY, DAY)))
    print(f"the rollups took {time.monotonic() - began:.0f} s", flush=True)
    storage.write(database, month.index(), "long_term")


def _roll_up(config, windows):
    with closing(Roller(load(config).influxdb, "zbox", "gpu001", 60)) as roller:
        for window in windows:
            roller.roll(window, Deadline(1200))


def _reports(config, month, title):
    seen = sum(job.end - job.start for job in month.jobs) * CARDS / HOUR
    idle = sum(job.end - job.start for job in month.jobs if job.idle) * CARDS / HOUR
    for options in (["--format", "json"], ["--format", "json", "--by", "user"], ["--format", "html"]):
        took = []
        for _ in range(TURNS):
            began = time.monotonic()
            output = _run(config, "report", "--month", "2025-06", *options)
            took.append(time.monotonic() - began)
        if "json" in options:
            totals = [sum(row[name] for row in json.loads(output)) for name in ("jobs", "gpu_hours", "idle_gpu_hours")]
            assert totals == pytest.approx([len(month.jobs), seen, idle]), totals
        print(f"report {' '.join(options)}, {title}: {sorted(took)[TURNS // 2]:.1f} s", flush=True)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, month = Path(scratch), Month(START, END)
        with storage.started(folder) as server:
            database, config = Database(server, "month"), folder / "config.toml"
            config.write_text(f'cluster = "zbox"\n{database.config}{SECTION}')
            _fill(database, config, month)
            storage.settle(server)
            _sizes(folder / "data/month", month)
            storage.write(database, month.edges())
            _roll_up(config, [Window(START, START + HOUR), Window(END - HOUR, END + HOUR)])
            storage.settle(server)
            _reports(config, month, "beside raw points")
            server.query('DROP RETENTION POLICY "raw" ON month')
            server.query('CREATE RETENTION POLICY "raw" ON month DURATION INF REPLICATION 1 DEFAULT')
            _reports(config, month, "without them")
