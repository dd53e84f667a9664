"""A scrape of `large` beside Slurm's own five pages, and a round while many clients scrape.

It needs root, for Slurm 26.05. $SLURM_LAB may name the folder of a lab that already runs `large`.
"""

import gzip
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import psutil

from tests.benchmarks.bench_slurm import METRICS, interleaved, ratio, scrape, settled
from tests.support.program import COMMAND, eventually
from tests.support.servers.launch import free_port, listening
from tests.support.servers.slurm import Lab

CLIENTS, PAIRS = 100, 5
# Half of them scrape once a second, and the others never read their answer.
CROWD = """
import asyncio, sys
async def client(reads):
    while True:
        reader, writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
        writer.write(b"GET /metrics HTTP/1.1\\r\\n" + b"Accept-Encoding: gzip\\r\\n" * reads + b"\\r\\n")
        await (reader.read() if reads else asyncio.sleep(60))
        writer.close()
        await asyncio.sleep(1)
async def main():
    await asyncio.gather(*(client(number % 2) for number in range(int(sys.argv[2]))), return_exceptions=True)
asyncio.run(main())
"""


def ours(port):
    """As Prometheus asks for it, and unpacked."""
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        return gzip.decompress(connection.getresponse().read())


def _of_slurm(page, name):
    found = re.search(rf'^cluster_exporter_collector_{name}{{collector="slurm".* (\S+)$'.encode(), page, re.M)
    return found and float(found[1])


def one_round(daemon, port):
    """Its seconds, and those until it is served. A reload starts it."""
    before, began = _of_slurm(ours(port), "last_success_timestamp_seconds"), time.monotonic()
    daemon.send_signal(signal.SIGHUP)
    while _of_slurm(page := ours(port), "last_success_timestamp_seconds") == before:
        time.sleep(0.5)
    return _of_slurm(page, "duration_seconds"), time.monotonic() - began


def measure(home, scratch):
    port, config = free_port(), scratch / "config.toml"
    slurm = f'[slurm]\nbin_dir = "{home}/bin"\nslurm_conf = "{home}/slurm.conf"\n'
    config.write_text(f'state_dir = "state"\ninterval = "52w"\n[prometheus]\nlisten = "127.0.0.1:{port}"\n{slurm}')
    with subprocess.Popen([COMMAND, "--config", config], stderr=subprocess.DEVNULL) as daemon, ExitStack() as stack:
        stack.callback(daemon.terminate)
        eventually(lambda: listening(port) and _of_slurm(ours(port), "ok"), "the first round")
        page, theirs = ours(port), int(re.search(r"SlurmctldPort=(\d+)", (home / "slurm.conf").read_text())[1])
        samples = page.count(b"\ncluster_")
        print(f"{samples:,} samples in {len(page) / 1e6:.1f} MB")
        mine, pages = interleaved({"ours": partial(ours, port), "theirs": partial(scrape, theirs)}).values()
        print(f"a scrape {statistics.median(mine):.3f} s, and Slurm's five pages {statistics.median(pages):.2f} s")
        print(f"  ratio {ratio(mine, pages, 3)} (at most 0.1)", flush=True)
        alone, crowded = [], []
        for _ in range(PAIRS):
            alone.append(one_round(daemon, port))
            with subprocess.Popen([sys.executable, "-c", CROWD, str(port), str(CLIENTS)]) as crowd:
                time.sleep(2)
                crowded.append(one_round(daemon, port))
                crowd.terminate()
        took, served = map(statistics.median, zip(*alone, strict=True))
        print(f"a round {took:.1f} s, and served after {served:.1f} s")
        print(f"  with {CLIENTS} clients: ratio {ratio(*([one for one, _ in some] for some in (crowded, alone)))}")
        print(f"the daemon has {psutil.Process(daemon.pid).memory_info().rss / 1e6:.0f} MB")


def main():
    if os.geteuid():
        print("it needs root, for Slurm 26.05")
        return
    with ExitStack() as stack:
        running = os.environ.get("SLURM_LAB")
        home = Path(running) if running else settled(stack.enter_context(Lab("large", release="26.05", conf=METRICS)))
        measure(home, Path(stack.enter_context(tempfile.TemporaryDirectory())))
