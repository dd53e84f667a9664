"""`waste` over a week of 8,000 GPUs beside release 0.1.0, and a round of attribution for as many on the head node."""

import csv
import io
import math
import os
import random
import subprocess
import tempfile
import time
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from exporter.core.context import Context
from exporter.core.latest import Latest
from exporter.core.points import encode
from exporter.sources.devices.records import DeviceReading, NodeReading
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.slurm.gres import node_gpus
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Controller, Job, Node, Snapshot
from tests.benchmarks import release
from tests.benchmarks.storage import settle, write
from tests.support.program import COMMAND
from tests.support.servers.influxdb import InfluxDB
from tests.support.standins.collectors import build, one_round

NODES, CARDS = 2000, 4
WEEK = 7 * 86400
MEAN_JOB_SECONDS = 4 * 3600
ROUNDS = 60  # of each GPU's own points, at either end of the week
START_SECONDS = 630  # of the data before the window, so that its start cuts the GPUs' periods
TURNS = 3


def history(now, truth):
    """Every GPU is held all week, by jobs of one GPU each: the most summaries that jobs of this length can give."""
    chance, number = random.Random(1), 0
    counted_from = now - WEEK + math.ceil(START_SECONDS / 60) * 60  # the first round in the window
    for gpu in range(NODES * CARDS):
        series = f",node=g{gpu // CARDS:04},idx={gpu % CARDS},view=node "
        start = now - WEEK
        while start < now:
            end = min(start + 60 * (1 + int(chance.expovariate(60 / MEAN_JOB_SECONDS))), now)
            idle, user = chance.random() < 0.3, chance.randrange(500)
            number += 1
            if end >= counted_from:
                truth["jobs"] += 1
                truth["idle"] += idle * (end - max(start, counted_from))
            job = (
                f'job="{number}",user="user{user}",account="project{user // 10}",partition="gpu",'
                f"job_start={start}i,job_gpus=1i"
            )
            for since in range(start, end, PERIOD_SECONDS):
                until = min(since + PERIOD_SECONDS, end)
                rounds = range(since + 60, until + 1, 60)
                near = (
                    [at for at in rounds if min(at - now + WEEK, now - at) < 60 * ROUNDS]
                    if (since < now - WEEK + 60 * ROUNDS or until > now - 60 * ROUNDS)
                    else []
                )
                for name, at in [("gpu_job", at) for at in near] + [("gpu_job_summary", until)] * (until < now):
                    truth[name] += 1
                    seen = at - since
                    usage = f"seen_seconds={seen},idle_seconds={idle * seen},energy={seen * 250},energy_estimated=0"
                    usage += (
                        f",instant_idle_seconds=0,stalled_seconds=0,utilization_seconds={(not idle) * seen * 87.3},"
                        f'memory_peak={(user + 1) * 2**27}i,memory_total={80 * 2**30}i,uuid="GPU-{gpu}"'
                    )
                    yield f"{name}{series}{job},since={since},{usage} {at}000000000"
            start = end


def rounds(now):
    """The exporters' own points: those of every node at either end of the week, and of one in between."""
    for node in range(NODES):
        for at in range(now - WEEK + 60, now + 1, 60):
            if not node or min(at - now + WEEK, now - at) < 60 * ROUNDS:
                yield f"gpu_jobs_all,reporter=g{node:04},view=node allocated={CARDS}i {at}000000000"
                yield f"exporter_collector,collector=jobs,host=g{node:04} ok=1i {at}000000000"


def fill(server, folder, now):
    """Writes the week, and a config without the long-term section and one with it."""
    truth = dict.fromkeys(("jobs", "idle", "gpu_job", "gpu_job_summary"), 0)
    database = server.new_database()
    write(database, chain(history(now, truth), rounds(now)))
    print(f"{truth['jobs']:,} jobs, {truth['gpu_job_summary']:,} summaries, {truth['gpu_job']:,} rounds' points")
    (folder / "raw.toml").write_text(database.config)
    (folder / "long.toml").write_text(database.config + '[influxdb.long_term]\nretention_policy = "long_term"\n')
    for words in (["setup", "--apply"], ["rollup"]):
        began = time.monotonic()
        subprocess.run([COMMAND, *words, "--config", folder / "long.toml"], check=True, capture_output=True)
    print(f"rollup took {time.monotonic() - began:.0f} s", flush=True)
    return truth


class Timing(NamedTuple):
    seconds: float
    mebibytes: float
    own_cpu: float
    server_cpu: float
    output: str


def timed(command, influxd):
    began, spent = time.monotonic(), sum(influxd.cpu_times()[:2])
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    theirs = sum(influxd.cpu_times()[:2]) - spent
    return Timing(time.monotonic() - began, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime, theirs, output)


def bench_waste(folder):
    with InfluxDB(folder / "influxdb") as server:
        now = int(time.time())
        truth = fill(server, folder, now)
        influxd = psutil.Process(server.server.popen.pid)
        settle(server)  # it compacts what a real week would have spread out
        cases = {
            "0.1.0": (release.command(release.unpack(folder / "release")), "raw.toml"),
            "raw points": ([COMMAND], "raw.toml"),
            "rollups": ([COMMAND], "long.toml"),
        }
        # The long output comes last: a child's peak memory starts at that of this process.
        for options in (["--by", "user"], ["--by", "account"], ["--by", "job"], ["--by", "job", "--format", "csv"]):
            print(f"waste {' '.join(options)}")
            runs = {name: [] for name in cases}
            for _, (name, (program, config)) in product(range(1 if "csv" in options else TURNS), cases.items()):
                since = f"{int(time.time()) - now + WEEK - START_SECONDS}s"
                run = timed([*program, "waste", "--config", folder / config, "--since", since, *options], influxd)
                runs[name].append(run._replace(output=totals(run.output) if "csv" in options else ""))
            middle = {name: sorted(some)[len(some) // 2] for name, some in runs.items()}
            for name, run in middle.items():
                print(
                    f"  {name:11}{run.seconds:5.1f} s, {middle['0.1.0'].seconds / run.seconds:3.1f} times as fast, "
                    f"{run.mebibytes:4.0f} MiB; CPU: {run.own_cpu:.1f} s, and {run.server_cpu:.1f} s in InfluxDB",
                    flush=True,
                )
        for run in middle.values():
            assert run.output == (truth["jobs"], pytest.approx(truth["idle"] / 3600, abs=1))


def totals(text):
    idle = [float(row["idle_gpu_hours"] or 0) for row in csv.DictReader(io.StringIO(text))]
    return len(idle), sum(idle)


def bench_round(folder):
    names = [f"g{number:04}" for number in range(NODES)]
    nodes = [Node(name, "MIXED", gpus=node_gpus("gpu:4", "gpu:4(IDX:0-3)")) for name in names]
    jobs = [
        Job(id, str(id), 1, 1, 1, names[id // CARDS], "running", "None", ("gpu",), f"user{id % 500}", "project", 1, 1,
            gres_detail=(f"gpu:1(IDX:{id % CARDS})",))
        for id in range(NODES * CARDS)
    ]  # fmt: skip
    snapshots, readings = Latest(), Latest()
    context = Context.open(folder / "state", once=False)
    task = build(
        "jobs", GpuSettings(source="ssh"), context, slurm=SlurmSettings(), snapshots=snapshots, readings=readings
    )
    took = []
    for stamp in range(60, 360, 60):
        snapshots.put(stamp, Snapshot(nodes, [], jobs, controller=Controller(frozenset(), "slurm")), fresh_for=60)
        cards = [
            [DeviceReading(f"{name}-{at}", at, at, utilization=0, power_draw=60) for at in range(CARDS)]
            for name in names
        ]
        readings.put(
            stamp, [NodeReading(name, stamp, some) for name, some in zip(names, cards, strict=True)], fresh_for=60
        )
        began = time.monotonic()
        lines = encode(one_round(task.collector, stamp))
        took.append(time.monotonic() - began)
    print(f"a round of attribution, {len(lines):,} points: {sorted(took)[2]:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as folder:
        bench_round(Path(folder))
        bench_waste(Path(folder))
