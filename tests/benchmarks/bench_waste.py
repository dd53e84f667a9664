"""`waste` over a week of 8,000 GPUs, and a round of attribution for as many on the head node."""

import csv
import io
import os
import random
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path

import psutil

from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from exporter.core.context import Context
from exporter.core.latest import Latest
from exporter.core.points import encode
from exporter.sources.devices.records import DeviceReading, NodeReading
from exporter.sources.devices.settings import GpuSettings
from exporter.sources.slurm.gres import node_gpus
from exporter.sources.slurm.settings import SlurmSettings
from exporter.sources.slurm.snapshot import Controller, Job, Node, Snapshot
from tests.support.program import COMMAND
from tests.support.servers.influxdb import InfluxDB
from tests.support.standins.collectors import build, one_round

NODES, CARDS = 2000, 4
WEEK = 7 * 86400
MEAN_JOB_SECONDS = 4 * 3600
ROUNDS = 60  # of each GPU's own points, at either end of the week


def history(now, truth):
    """Every GPU is held all week, by jobs of one GPU each: the most summaries that jobs of this length can give."""
    chance = random.Random(1)
    for gpu in range(NODES * CARDS):
        series = f",node=g{gpu // CARDS:04},idx={gpu % CARDS},view=node "
        start = now - WEEK
        while start < now:
            end = min(start + 60 * (1 + int(chance.expovariate(60 / MEAN_JOB_SECONDS))), now)
            idle, user = chance.random() < 0.3, chance.randrange(500)
            truth["jobs"] += 1
            truth["idle"] += idle * (end - start)
            job = (
                f'job="{truth["jobs"]}",user="user{user}",account="project{user // 10}",partition="gpu",'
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


def store(database, lines):
    while batch := list(islice(lines, 20_000)):
        database.write(batch)


def bench_waste(folder):
    truth = dict.fromkeys(("jobs", "idle", "gpu_job", "gpu_job_summary"), 0)
    with InfluxDB(folder / "influxdb") as server:
        database = server.new_database()
        now = int(time.time())
        store(database, history(now, truth))
        (folder / "config.toml").write_text(database.config)
        print(f"{truth['jobs']:,} jobs, {truth['gpu_job_summary']:,} summaries, {truth['gpu_job']:,} rounds' points")
        influxd = psutil.Process(server.server.popen.pid)
        while influxd.cpu_percent(2) > 5:  # it compacts what a real week would have spread out
            pass
        for options in (["--by", "job"], ["--by", "user"], ["--by", "job", "--format", "csv"]):
            since = f"{int(time.time()) - now + WEEK + 30}s"
            began, spent = time.monotonic(), sum(influxd.cpu_times()[:2])
            command = [COMMAND, "waste", "--config", folder / "config.toml", "--since", since, *options]
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
                output = child.stdout.read()
                _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            ours, theirs = usage.ru_utime + usage.ru_stime, sum(influxd.cpu_times()[:2]) - spent
            print(
                f"waste {' '.join(options):22} {time.monotonic() - began:5.1f} s  {usage.ru_maxrss / 1024:4.0f} MiB  "
                f"CPU: {ours:.1f} s, and {theirs:.1f} s in InfluxDB"
            )
        rows = list(csv.DictReader(io.StringIO(output)))
        assert len(rows) == truth["jobs"]
        assert abs(sum(float(row["idle_gpu_hours"]) for row in rows) - truth["idle"] / 3600) < 1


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
