"""A backlog's drain against curl, a round's cost beside a backlog, and 2,000 rounds with faults."""

import logging
import multiprocessing
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import psutil

from exporter.agent.runner import run_once, runners
from exporter.collectors.internal.collector import internal_task
from exporter.core.context import Context
from exporter.core.contracts import Task
from exporter.core.deadline import Deadline
from exporter.outputs.influxdb import sender
from exporter.outputs.influxdb.output import InfluxOutput
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings
from tests.support.delivery import EPOCH, Rig, lines, unreachable_url
from tests.support.program import COMMAND, eventually
from tests.support.servers.influxdb import InfluxDB
from tests.support.standins.collectors import PROBE, Scripted
from tests.support.standins.influx import HANG, LOSE_REPLY, RESET, TRICKLE, FaultProxy

SERIES = 10_000
ROUNDS = 2000


def make_backlog(state_dir, points):
    chance = random.Random(1)
    keys = [f"gpu_temperature,node=gpu{card // 8:04},uuid=GPU-{chance.getrandbits(128):032x}" for card in range(SERIES)]
    output = Rig(state_dir, unreachable_url(), database="none").output()
    for number in range(points // SERIES):
        stamp = (EPOCH - points // SERIES + number) * 10**9
        output.write_lines([f"{key} value={chance.randrange(30, 90)}.0 {stamp}" for key in keys])
    output.close(Deadline(5))


def by_curl(state_dir, database):
    """One curl and one connection for all the files. Returns no peak."""
    options = ["-sSf", "--noproxy", "*", "-H", "Content-Encoding: gzip", "-H", "Expect:", "--data-binary"]
    url = f"{database.server.url}/write?db={database.name}&precision=ns"
    posts = [word for path in sorted(state_dir.glob("spool/*.gz")) for word in ("--next", *options, f"@{path}", url)]
    subprocess.run(["curl", *posts[1:]], check=True)


def by_exporter(state_dir, database):
    """The installed command, with its start. Returns its peak memory in MB."""
    config = state_dir / "config.toml"
    config.write_text(f'state_dir = "{state_dir}"\n{database.config}')
    peak = 0
    with subprocess.Popen([COMMAND, "spool", "--resend", "--config", config], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = int(found[1]) * 1024 / 1e6
            time.sleep(0.05)
    assert process.returncode == 0
    return peak


def drain(folder, backlog, points, send):
    """Seconds and peak memory, each time into a new server."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch, InfluxDB(Path(scratch, "influxdb")) as server:
        state_dir = shutil.copytree(backlog, Path(scratch, "state"))
        database = server.new_database()
        os.sync()
        began = time.monotonic()
        peak = send(state_dir, database)
        seconds = time.monotonic() - began
        assert database.query("SELECT count(value) FROM /./")[0]["count"] == points
    return seconds, peak


def drains(folder):
    small, large = 500_000, 5_000_000
    for points in (small, large):
        make_backlog(folder / str(points), points)
    pairs = [[drain(folder, folder / str(large), large, send) for send in (by_curl, by_exporter)] for _ in range(3)]
    curl, ours = (median(pair[side][0] for pair in pairs) for side in (0, 1))
    ratios = ", ".join(f"{theirs[0] / own[0]:.0%}" for theirs, own in pairs)
    print(f"5 million points: curl {large / curl:,.0f}/s, exporter {large / ours:,.0f}/s: {curl / ours:.0%} ({ratios})")
    little = drain(folder, folder / str(small), small, by_exporter)[1]
    print(f"peak memory: {little:.1f} MB for 500,000 points, {max(own[1] for _, own in pairs):.1f} MB for 5 million")


def long_outage(folder):
    """A weekend of a GPU node's rounds, three small calls in each, through the output's own merging."""
    rig = Rig(folder / "weekend", unreachable_url(), database="none")
    output, costs, calls = rig.daemon(), [], 3 * 64 * 60
    for number in range(calls):
        batch, began = lines(10 * number, 10 * number + 10), time.process_time()
        output.write_lines(batch)
        time.sleep(0.001)
        costs.append(time.process_time() - began)
    rig.close()
    first, last = (sum(part) / len(part) * 1000 for part in (costs[:2000], costs[-2000:]))
    print(
        f"{calls:,} small calls in an outage: {len(rig.files())} files; CPU a call {first:.2f} ms, then {last:.2f} ms"
    )
    seconds, _ = drain(folder, rig.state_dir, 10 * calls, by_exporter)
    print(f"  drained in {seconds:.1f} s")


def soak(state_dir, url, destination):
    """In a process of its own, so that the proxy's threads and sockets are not counted."""
    logging.disable()
    sender.FIRST_BACKOFF_SECONDS, sender.MAX_BACKOFF_SECONDS = 0.01, 0.1
    chance, context = random.Random(2), Context.open(state_dir, once=False)
    output = InfluxOutput(InfluxSettings(url=url, timeout=0.3, **destination), SpoolSettings(), context)
    scripts = ["echo 1"] * 96 + ["exit 1", "echo junk", "trap '' TERM; sleep 60", "sleep 60 & echo 1"]

    def from_child(round):
        done = context.children.run("probe", ["sh", "-c", chance.choice(scripts)], round.deadline)
        yield PROBE.point(round.time, "child", value=int(done.stdout))

    def steady(round):
        return [PROBE.point(round.time, f"steady{number}", value=number) for number in range(50)]

    tasks = [Task("child", Scripted(from_child), 1, 0.2), Task("steady", Scripted(steady), 1, 5)]
    group = runners([*tasks, internal_task(1, context, [output])], context, [output])
    process = psutil.Process()
    output.start()
    for number in range(1, ROUNDS + 1):
        run_once(group, EPOCH + number)
        time.sleep(0.02)
        if number in (200, 500, 1000, 1500, ROUNDS):
            eventually(lambda: not any((state_dir / "spool").glob("*.gz")))
            time.sleep(0.5)
            print(
                f"  round {number:4}: {process.memory_info().rss / 1e6:.1f} MB, "
                f"{sys.getallocatedblocks():,} allocated blocks, {threading.active_count()} threads, "
                f"{len(process.children(recursive=True))} children, {process.num_fds()} open files",
                flush=True,
            )
    output.close(Deadline(5))


def soaks(folder):
    chance = random.Random(3)
    faults = [HANG, TRICKLE, RESET, LOSE_REPLY, (500, b""), (401, b""), (200, b"<html>"), (429, b""), (302, b"")]
    with InfluxDB(folder / "influxdb") as server:
        database = server.new_database()
        for upstream, destination in ((server, {"database": database.name}), (None, {"bucket": "b"})):
            with FaultProxy(upstream) as proxy:
                proxy.rule = lambda request: chance.choice(faults) if chance.random() < 0.3 else None
                print(
                    f"{ROUNDS:,} rounds with faults, {'InfluxDB 1' if upstream else 'v2 API (stand-in)'}:", flush=True
                )
                arguments = (folder / "".join(destination), proxy.url, destination)
                process = multiprocessing.get_context("spawn").Process(target=soak, args=arguments)
                process.start()
                process.join()
                assert process.exitcode == 0
                if upstream:
                    count = database.query("SELECT count(value) FROM probe WHERE source =~ /steady/")[0]["count"]
                else:
                    count = len({text for text in proxy.stored if text.startswith("probe,source=steady")})
                print(f"  {count:,} of {50 * ROUNDS:,} points stored, in {len(proxy.requests):,} requests")
                assert count == 50 * ROUNDS


def main():
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        for part in (drains, long_outage, soaks):
            part(Path(folder))
