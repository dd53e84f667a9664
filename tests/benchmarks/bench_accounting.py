"""`import` and `report` beside sacct, on the million jobs of `history-large`. It takes 4 minutes to bring up."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks.bench_slurm import own_peak, timed
from tests.support.program import COMMAND
from tests.support.servers.influxdb import InfluxDB
from tests.support.servers.slurm import Lab

TURNS = 3
MARCH, APRIL, DAY = 1740787200, 1743465600, 86400  # of 2025, in UTC
COLUMNS = (
    "JobIDRaw,JobID,JobName,User,Account,Partition,QOS,State,ExitCode,Submit,Eligible,Start,End,ElapsedRaw,Suspended,"
    "TimelimitRaw,AllocTRES,NodeList,TotalCPU,TRESUsageInTot"
)


def sacct(lab, start, end, *options):
    window = ["-S", f"uts{start}", "-E", f"uts{end}", "-s", "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,RV,TO"]
    return [lab.bin_dir / "sacct", "-aDnP", "--noconvert", "-o", COLUMNS, *window, *options]


def compare(name, ours, theirs, output):
    """`theirs` has each way to ask sacct, by its name."""
    turns = [([timed(way, output) for way in theirs.values()], timed([ours()], output)) for _ in range(TURNS)]
    print(f"{name}: {statistics.median(took for _, took in turns):.1f} s")
    for at, way in enumerate(theirs):
        base, ratios = statistics.median(bases[at] for bases, _ in turns), sorted(t / bases[at] for bases, t in turns)
        spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"  {way}: {base:.1f} s, ratio {spread}", flush=True)


def measure(lab, server, folder):
    config, output = folder / "config.toml", folder / "output"
    march = ["--since", "2025-03-01T00:00Z", "--until", "2025-04-01T00:00Z"]

    def command(*words):
        return [COMMAND, *words, "--config", config]

    def into_a_new_database(*window):
        config.write_text(f'state_dir = "state"\n{server.new_database().config}{lab.config}')
        return command("import", *window)

    by_day = [sacct(lab, day, day + DAY) for day in range(MARCH, APRIL, DAY)]
    ways = {"sacct for each day": by_day, "one sacct": [sacct(lab, MARCH, APRIL)]}
    compare("import of a month", lambda: into_a_new_database(*march), ways, output)
    listing = {"sacct -X": [sacct(lab, MARCH, APRIL, "-X")]}
    compare("report of that month as HTML", lambda: command("report", *march, "--format", "html"), listing, output)
    for by in ("user", "account"):
        words = command("report", *march, "--by", by, "--format", "json")
        compare(f"report by {by}", lambda words=words: words, listing, output)
    ((jobs,),) = lab.dbd.sql(f"select count(*) from lab_job_table where time_end between {MARCH} and {APRIL - 1}")
    assert sum(row["jobs"] for row in json.loads(output.read_text())) == int(jobs)
    print(f"that month has {int(jobs):,} jobs; import peaks at {own_peak(into_a_new_database(*march)):.0f} MB")

    began = time.monotonic()
    peak = own_peak(into_a_new_database("--since", "2025-01-01T00:00Z"))
    print(f"import of all 1,000,000 jobs, up to today: {time.monotonic() - began:.0f} s, {peak:.0f} MB", flush=True)
    rows = json.loads(subprocess.check_output(command("report", "--since", "2025-01-01T00:00Z", "--format", "json")))
    assert sum(row["jobs"] for row in rows) == 1_000_000


def main():
    with tempfile.TemporaryDirectory() as folder, InfluxDB(Path(folder, "db")) as server, Lab("history-large") as lab:
        measure(lab, server, Path(folder))
