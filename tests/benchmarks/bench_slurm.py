"""A whole `--once --stdout` beside Slurm's own metrics, 0.1.0 and bare clients, on `large` and on a tenth of it.

The metrics need Slurm 26.05, which needs root. Any other user gets this system's Slurm, and the other comparisons.
`large` takes 4 minutes and 3 GB to bring up. $SLURM_LAB may name the folder of a lab that already runs it.
"""

import compileall
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
import timeit
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import exporter
from exporter.sources.slurm.capture.aliases import Aliases
from exporter.sources.slurm.capture.anonymize_cli import anonymize
from exporter.sources.slurm.cli import squeue
from exporter.sources.slurm.cli.squeue_format import MarkedFormat
from exporter.sources.slurm.cli.transport import COMMANDS
from exporter.sources.slurm.clients import Clients
from exporter.sources.slurm.settings import SlurmSettings
from tests.benchmarks import release
from tests.support.program import COMMAND, one, parse
from tests.support.servers.slurm import Lab
from tests.support.slurm.replies import job, node

TURNS = 9
PAGES = ("jobs", "nodes", "partitions", "scheduler", "jobs-users-accts")
METRICS = "MetricsType=metrics/openmetrics\n"
# No round can be faster than its own squeue, whose time grows with its columns.
OWN_SQUEUE = [*COMMANDS["jobs"][1], MarkedFormat().columns]
CLASSIC = (
    ["scontrol", "-a", "-d", "-o", "show", "node"],
    ["squeue", "-a", "--local", "-h", "-O", "JobArrayID:|,State:|,Partition:|,NumCPUs:|"],
)


def run(commands, output, env=None):
    for command in commands:
        with output.open("wb") as file:
            subprocess.run(command, stdout=file, check=True, env=env)


def timed(commands, output):
    return timeit.timeit(partial(run, commands, output), number=1)


def scrape(port):
    """One page after another, and from this process, so that no program's start counts against them."""
    for page in PAGES:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", f"/metrics/{page}")
            reply = connection.getresponse()
            assert reply.status == 200 and b"slurm_" in reply.read(), f"/metrics/{page} has no metrics"


def interleaved(cases):
    """Each case's times. Each turn has another order, so that none always follows the same other."""
    times = {label: [] for label in cases}
    shuffled = random.Random(0).sample
    for _ in range(TURNS):
        for label in shuffled(list(cases), len(cases)):
            times[label].append(timeit.timeit(cases[label], number=1))
    return times


def ratio(times, baseline, digits=2):
    ratios = sorted(one / other for one, other in zip(times, baseline, strict=True))
    return f"{statistics.median(ratios):.{digits}f} (from {ratios[0]:.{digits}f} to {ratios[-1]:.{digits}f})"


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
    """By kind, how many the controller has answered, and in how many microseconds."""
    report = subprocess.check_output([home / "bin/sdiag"], text=True)
    found = re.findall(r"(REQUEST_\w+) .* count:(\d+) .* total_time:(\d+)", report)
    return Counter({name: int(count) for name, count, _ in found}), Counter({name: int(us) for name, _, us in found})


def measure(name, home, scratch, earlier):
    config = scratch / "config.toml"
    config.write_text(f'state_dir = "state"\n[slurm]\nbin_dir = "{home}/bin"\nslurm_conf = "{home}/slurm.conf"\n')
    options = ["--config", config, "--once", "--stdout"]
    output, discarded = scratch / "output", scratch / "discarded"
    env = Clients(SlurmSettings(slurm_conf=home / "slurm.conf"), None).environment()

    def clients(*commands):
        return partial(run, [[home / "bin" / client, *words] for client, *words in commands], discarded, env)

    cases = {
        "ours": partial(run, [[COMMAND, *options]], output),
        "release 0.1.0": partial(run, [[*earlier, *options]], discarded),
        "the round's squeue alone": clients(OWN_SQUEUE),
        "scontrol, then squeue with the 4 columns of the classic counts": clients(*CLASSIC),
    }
    conf = (home / "slurm.conf").read_text()
    if METRICS in conf:
        cases["Slurm's five pages"] = partial(scrape, int(re.search(r"SlurmctldPort=(\d+)", conf)[1]))
    counts, spent = requests(home)
    times = interleaved(cases)
    counts, spent = (after - before for after, before in zip(requests(home), (counts, spent), strict=True))

    lines = parse(output.read_text())
    read = one(lines, "slurm_snapshot")
    print(f"{name}: {read['node_records']:,} nodes, {read['job_records']:,} job records, {len(lines):,} points")
    runs = times.pop("ours")
    print(f"  whole run {statistics.median(runs):.2f} s (median of {TURNS}), at a load of {os.getloadavg()[0]:.1f}")
    for label, baseline in times.items():
        print(f"  {label} {statistics.median(baseline):.2f} s: ratio {ratio(runs, baseline)}")
    if pages := times.get("Slurm's five pages"):
        for label in ("release 0.1.0", "the round's squeue alone"):
            print(f"  {label}, against the five pages: {ratio(times[label], pages)}")
    print(f"  the controller took {spent['REQUEST_JOB_INFO'] / counts['REQUEST_JOB_INFO'] / 1e6:.2f} s for a job query")

    before, _ = requests(home)
    peak = own_peak([COMMAND, *options])
    counts = requests(home)[0] - before
    jobs, nodes = counts["REQUEST_JOB_INFO"], counts["REQUEST_NODE_INFO"]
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
        return lambda: list(squeue.jobs((reply[at : at + 4096] for at in range(0, len(reply), 4096)), []))

    def greetings(size):
        return lambda: list(squeue.jobs([("Welcome\n" * size + job()).encode()], []))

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
    newest = {} if os.geteuid() else {"release": "26.05", "conf": METRICS}
    for name, running in (("tenth", None), ("large", os.environ.get("SLURM_LAB"))):
        with ExitStack() as stack:
            home = Path(running) if running else settled(stack.enter_context(Lab(name, **newest)))
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            measure(name, home, scratch, release.command(release.unpack(scratch / "release")))
