"""`monitor finalize` on 8 GPUs over 72 hours at 1 s: time, memory, size, and whether one-second peaks show."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.recording import recordings
from tests.support.program import COMMAND
from tests.support.servers import chromium

SECONDS = 72 * 3600
GPUS = 8
PEAKS = {gpu: (20_011 + 29_989 * gpu, 500 + 10 * gpu) for gpu in range(GPUS)}  # second, watts

# From a small parent: a child's peak memory starts at that of the process that forked it.
_MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)"""
_DRAWN_PEAKS = "charts.data.filter(trace => trace.meta?.band == 'power_w').map(trace => Math.max(...trace.y))"


def main():
    usual = recordings.training(SECONDS)

    def load(gpu, second):
        values = usual(gpu, second)
        return (*values[:2], PEAKS[gpu][1], *values[3:]) if second == PEAKS[gpu][0] else values

    with tempfile.TemporaryDirectory() as scratch:
        folder = recordings.write(Path(scratch, "gpu_monitor_data"), SECONDS, load, gpus=GPUS)
        size = (folder / "gpu_metrics.csv").stat().st_size
        print(f"{GPUS} GPUs, 72 h at 1 s: {GPUS * (SECONDS + 1):,} rows, {size / 1e6:.0f} MB of CSV")
        began = time.monotonic()
        command = [sys.executable, "-c", _MEASURED, COMMAND, "monitor", "finalize"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, check=True)
        cpu, kibibytes = map(float, done.stdout.split()[-2:])
        print(f"finalize:     {time.monotonic() - began:6.1f} s   (at most 20), with {cpu:.1f} s of CPU")
        print(f"peak memory:  {kibibytes * 1024 / 1e6:6.0f} MB  (at most 500)")
        report = recordings.bundle_of(done.stdout) / "report.html"
        print(f"report.html:  {report.stat().st_size / 1e6:6.1f} MB  (at most 10)")
        with chromium.started() as browser:
            began = time.monotonic()
            browser.open(report)
            browser.evaluate("drawn")
            print(f"opened in:    {time.monotonic() - began:6.1f} s   (headless Chromium)")
            drawn = browser.evaluate(_DRAWN_PEAKS)
        shown = sum(top == watts for top, (_, watts) in zip(drawn, PEAKS.values(), strict=True))
        print(f"one-second peaks drawn at their full height, unzoomed: {shown} of {len(PEAKS)}")
