"""A whole `--once --stdout` beside the floor, on the `large` cluster and on a tenth of it.

`large` takes 4 minutes and 3 GB to bring up. $SLURM_LAB may name the folder of a lab that already runs it.
"""

import compileall
import os
import re
import statistics
import subprocess
import tempfile
import time
import timeit
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import exporter
from exporter.sources.slurm.capture.aliases import Aliases
from exporter.sources.slurm.capture.anonymize_cli import anonymize
from exporter.sources.slurm.cli import squeue
from exporter.sources.slurm.cli.squeue_format import MarkedFormat
from tests.support.program import COMMAND, one, parse
from tests.support.servers.slurm import Lab
from tests.support.slurm.replies import job, node

TURNS = 9
# The floor is one scontrol and then one squeue, whose time grows with its columns.
SCONTROL = ["scontrol", "-a", "-d", "-o", "show", "node"]
FLOORS = {
    "the same 20 columns": MarkedFormat().columns,
    "the 4 columns of the classic counts": "JobArrayID:|,State:|,Partition:|,NumCPUs:|",
}


def timed(commands, output):
    began = time.perf_counter()
    for command in commands:
        with output.open("wb") as file:
            subprocess.run(command, stdout=file, check=True)
    return time.perf_counter() - began


def own_peak(command):
    """In MB. The kernel's figure for a finished child would include squeue's."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text()):
                peak = int(found[1])
            time.sleep(0.002)
    return peak * 1024 / 1e6


def requests(home):
    report = subprocess.check_output([home / "bin/sdiag"], text=True)
    return {name: int(count) for name, count in re.findall(r"(REQUEST_\w+) .* count:(\d+)", report)}


def measure(name, home, scratch):
    config = scratch / "config.toml"
    config.write_text(f'state_dir = "state"\n[slurm]\nbin_dir = "{home}/bin"\nslurm_conf = "{home}/slurm.conf"\n')
    ours = [COMMAND, "--config", config, "--once", "--stdout"]
    output = scratch / "output"
    floors = {label: [] for label in FLOORS}
    runs = []
    for _ in range(TURNS):
        for label, columns in FLOORS.items():
            commands = (SCONTROL, ["squeue", "-a", "--local", "-h", "-O", columns])
            floors[label].append(timed([[home / "bin" / client, *words] for client, *words in commands], output))
        runs.append(timed([ours], output))
    lines = parse(output.read_text())
    read = one(lines, "slurm_snapshot")
    print(f"{name}: {read['node_records']:,} nodes, {read['job_records']:,} job records, {len(lines):,} points")
    duration = one(lines, "exporter_collector")["duration"]
    print(f"  whole run {statistics.median(runs):.2f} s (median of {TURNS}); the last one's round {duration:.2f} s")
    for label, times in floors.items():
        ratios = sorted(run / floor for run, floor in zip(runs, times, strict=True))
        print(
            f"  floor with {label} {statistics.median(times):.2f} s: "
            f"ratio {statistics.median(ratios):.2f} (from {ratios[0]:.2f} to {ratios[-1]:.2f})"
        )
    before = requests(home)
    peak = own_peak(ours)
    jobs, nodes = (requests(home)[rpc] - before[rpc] for rpc in ("REQUEST_JOB_INFO", "REQUEST_NODE_INFO"))
    print(f"  {peak:.0f} MB at the peak; {jobs} job query and {nodes} node query in sdiag's counts", flush=True)


def settled(lab):
    """With Slurm's default schedule, in place of the hurried one that started the jobs."""
    lab.shell('sed -i "s/sched_interval=1,/sched_interval=60,/" "$SLURM_CONF"; scontrol reconfigure')
    return lab.home


def growth():
    """Four times the input should take four times as long, and not sixteen."""

    def capture(size):
        nodes = "".join(node(f"n{at}", tail=f"Reason=ask name{at} [root@1]") for at in range(size))
        jobs = "".join(job(str(at), user=f"name{at}") for at in range(size))
        return lambda: anonymize({"nodes": nodes.encode(), "jobs": jobs.encode()}, Aliases())

    def rows(line_end, size):
        reply = "".join(job(str(at)) for at in range(size)).replace("\n", line_end).encode()
        return lambda: squeue.jobs((reply[at : at + 4096] for at in range(0, len(reply), 4096)), [])

    def greetings(size):
        return lambda: squeue.jobs([("Welcome\n" * size + job()).encode()], [])

    for name, size, prepare in (
        ("capture, nodes and users", 2500, capture),
        ("squeue, rows with CRLF", 25000, partial(rows, "\r\n")),
        ("squeue, rows with no end", 25000, partial(rows, " \n")),
        ("squeue, lines that are no rows", 25000, greetings),
    ):
        small, large = (min(timeit.repeat(prepare(count), number=1, repeat=2)) for count in (size, 4 * size))
        print(f"{name}: {size:,} in {small:.3f} s, {4 * size:,} in {large:.3f} s: ratio {large / small:.1f}")


def main():
    growth()
    compileall.compile_dir(Path(exporter.__file__).parent, quiet=1)  # as an install does
    for name, running in (("tenth", None), ("large", os.environ.get("SLURM_LAB"))):
        with ExitStack() as stack:
            home = Path(running) if running else settled(stack.enter_context(Lab(name)))
            measure(name, home, Path(stack.enter_context(tempfile.TemporaryDirectory())))
