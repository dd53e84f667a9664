"""The cost on a GPU node, a round over 2,000 nodes' files, and ssh to 200 nodes beside clush.

The cards are stand-ins, so the driver's own time and memory are in neither side's figures.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from exporter.sources.devices.any_vendor import NodeProbe
from exporter.sources.devices.nvidia.smi_columns import COLUMNS
from exporter.sources.devices.nvidia.smi_csv import DEFAULT_COLUMNS
from exporter.sources.devices.probe import ProbeState
from exporter.sources.devices.settings import GpuSettings
from tests.support.program import Program, eventually, parse, select
from tests.support.servers.influxdb import InfluxDB
from tests.support.servers.sshd import Sshd
from tests.support.standins.amd import AmdNode
from tests.support.standins.nvml import MIB, Builds, Gpus, gpm

NODE_SECONDS = 120  # two rounds at the default interval


def cpu_seconds(process):
    """Of it and of all its children, living or ended."""
    return sum(sum(member.cpu_times()[:4]) for member in [process, *process.children(recursive=True)])


def _timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def on_a_node(folder, env, cards):
    program = Program(folder)
    try:
        with InfluxDB(folder / "influxdb") as server:
            database = server.new_database()
            program.configure(database.config + "[gpu]")
            daemon = psutil.Process(program.start(env=env | {"STATE_DIRECTORY": folder / "state"}).pid)
            eventually(daemon.children, "the first round")
            time.sleep(5)
            before = cpu_seconds(daemon)
            time.sleep(NODE_SECONDS)
            ours = (cpu_seconds(daemon) - before) / NODE_SECONDS
            memory = [process.memory_full_info() for process in [daemon, *daemon.children(recursive=True)]]
            program.close()
            samples = max(row["samples"] for row in database.query("SELECT samples FROM gpu_card"))
    finally:
        program.close()
    rss, pss = (sum(getattr(one, kind) for one in memory) / 1e6 for kind in ("rss", "pss"))
    print(f"{cards}, sampled each second ({samples} samples a round), writing to InfluxDB, over {NODE_SECONDS} s")
    print(f"  the daemon and its child: {ours:.2%} of a core (budget 1%)")
    print(f"  memory of {len(memory)} processes: {rss:.1f} MB RSS, {pss:.1f} MB PSS (budget 70 MB)")


def on_nvidia(folder, gpus):
    query = f"nvidia-smi --query-gpu={','.join(DEFAULT_COLUMNS)} --format=csv,noheader"
    command, began = ["sh", "-c", f"while :; do {query}; sleep 1; done"], time.monotonic()
    with psutil.Popen(command, env=os.environ | gpus.smi_env, stdout=subprocess.DEVNULL) as loop:
        try:
            on_a_node(folder, gpus.env, "8 NVIDIA GPUs with GPM")
            share = cpu_seconds(loop) / (time.monotonic() - began)
        finally:
            loop.kill()
    print(f"  a shell loop that only starts the stand-in nvidia-smi: {share:.2%} of a core")


def on_amd(folder):
    node = AmdNode(folder / "sys")
    for card in range(8):
        node.add(16 * card + 3)
    for card in range(8):
        node.run(os.getpid() + card, card)
    on_a_node(folder, node.env, "8 AMD GPUs")


def from_files(folder, gpus):
    now = int(time.time())
    for label, columns, form in (
        ("7 columns", DEFAULT_COLUMNS, "csv,noheader"),
        (f"{len(COLUMNS)} columns", COLUMNS, "csv"),
    ):
        drop = folder / label
        drop.mkdir()
        text = gpus.nvidia_smi(f"--query-gpu={','.join(columns)}", f"--format={form}").decode()
        for node in range(2000):
            rows = text.replace("GPU-", f"GPU-{node:04x}").split("312.46")
            own = "".join(f"{row}{60 + (node * 8 + at) * 7919 % 34000 / 100:.2f}" for at, row in enumerate(rows[:-1]))
            for age in range(0, 600, 60):
                (drop / f"gpu{node:04}_{now - age}.csv").write_text(own + rows[-1])
        program = Program(folder)
        program.configure(f'[gpu]\nsource = "files"\ndirectory = "{drop}"')
        runs = [_timed(lambda program=program: program.run("--once", "--stdout").stdout) for _ in range(3)]
        assert all(output.count("gpu_temperature,") == 16000 for _, output in runs)
        health = [parse([line for line in output.splitlines() if "collector=gpu," in line])[0] for _, output in runs]
        print(f"2,000 nodes, 16,000 GPUs, 10 files a node, {label}: {health[0].fields['points']:,} points")
        print(f"  a round: {statistics.median(line.fields['duration'] for line in health):.2f} s (budget 2 s)")
        print(f"  the whole command: {statistics.median(seconds for seconds, _ in runs):.2f} s")


def over_ssh(folder, gpus, builds):
    sshd = Sshd(folder / "sshd", builds.nvidia_smi())
    try:
        sshd.add(gpus)
        program = Program(folder)
        program.configure(sshd.config(nodes="gpu[001-200]", node_timeout=60, timeout=120))
        clush = [Path(sys.executable).with_name("clush"), "-S", "-f64", "-wgpu[001-200]"]
        clush += ["-o", f"-F {shlex.quote(str(sshd.client_config))}", "exec timeout -s KILL 60 sh -s"]
        script = NodeProbe(GpuSettings(), cgroups=True).script(ProbeState())
        ours, theirs = [], []
        for _ in range(3):
            seconds, done = _timed(lambda: program.run("--once", "--stdout", env=sshd.env))
            assert len(select(parse(done.stdout), "gpu_temperature")) == 1600, done.stderr
            ours.append(seconds)
            seconds, done = _timed(
                lambda: subprocess.run(clush, input=script, env=os.environ | sshd.env, capture_output=True, text=True)
            )
            assert done.stdout.count("@@minors") == 200, done.stderr
            theirs.append(seconds)
    finally:
        sshd.close()
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print("ssh to 200 nodes of 8 GPUs, 64 at a time, the same script, the whole command")
    print(f"  cluster-exporter {ours:.2f} s, clush {theirs:.2f} s: {ours / theirs:.2f} times (budget 1.3)")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        builds = Builds(folder / "builds")
        gpus = Gpus(folder / "gpus", builds, "gpu*")
        links = dict.fromkeys(("pcie_tx", "pcie_rx", "nvlink_tx", "nvlink_rx"), 2000)
        activity = gpm(utilization=97, sm_activity=80, tensor_activity=40, dram_activity=30, **links)
        gpus.cards([{"processes": [(os.getpid(), 1024 * MIB)]} | activity] * 8)
        on_nvidia(folder, gpus)
        on_amd(folder / "amd")
        from_files(folder, gpus)
        over_ssh(folder, gpus, builds)
