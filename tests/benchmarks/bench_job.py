"""`job` against a real slurmdbd, while InfluxDB holds a week of 8,000 GPUs."""

import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from exporter.collectors.gpu_jobs.tracker import PERIOD_SECONDS
from tests.benchmarks.bench_slurm import timed
from tests.benchmarks.bench_waste import CARDS, WEEK, history
from tests.benchmarks.storage import write
from tests.support.program import COMMAND
from tests.support.servers.influxdb import InfluxDB
from tests.support.servers.slurm import Lab

TURNS = 7
JOBS = {9_000_001: (["h1"], 4), 9_000_002: (["h2"], 160), 9_000_003: ([f"h{n}" for n in range(3, 11)], 24)}  # hours
CLUSTER = """\
GresTypes=gpu
AccountingStorageTRES=gres/gpu
NodeName=h[1-10] CPUs=32 RealMemory=256000 Gres=gpu:4
PartitionName=gpu Nodes=ALL Default=YES
---
sacctmgr -i add account physics
sacctmgr -i add user daemon Account=physics
"""


def points(job, nodes, start, end):
    """All that the exporters on its nodes write about it, each minute."""
    for node in nodes:
        for at in range(start + 60, end + 1, 60):
            noise, since = at // 60 % 17, start + (at - start - 1) // PERIOD_SECONDS * PERIOD_SECONDS
            yield (
                f"job_usage,node={node},slot=0 job_id={job}i,cpus=32i,cpu_seconds={(at - start) * 20},"
                f"cpus_used={12 + noise},memory={(30 + noise) * 2**30}i,memory_peak={46 * 2**30}i,oom_kills=0i,"
                f"cpu_pressure={noise / 10},memory_pressure=0,io_pressure={noise / 5} {at}000000000"
            )
            for idx in range(CARDS):
                series, seen = f"node={node},idx={idx},view=node", at - since
                period = (
                    f'job="{job}",user="daemon",account="physics",partition="gpu",job_start={start}i,since={since},'
                    f'job_gpus={len(nodes) * CARDS}i,uuid="GPU-{node}-{idx}",seen_seconds={seen},idle_seconds=0,'
                    f"instant_idle_seconds=0,stalled_seconds=0,utilization_seconds={seen * 88},energy={seen * 300},"
                    f"energy_estimated=0,memory_peak={60 * 2**30}i,memory_total={80 * 2**30}i"
                )
                yield (
                    f'gpu_job,{series} {period},state="busy",utilization={80 + noise},memory_used={60 * 2**30}i,'
                    f"memory_utilization={30 + noise},power_draw={292 + noise},sm_activity={50 + noise},"
                    f"tensor_activity={20 + noise} {at}000000000"
                )
                card = f"gpu_card,node={node},uuid=GPU-{node}-{idx}"
                yield f"{card} throttled_thermal=0,throttled_hardware=0 {at}000000000"
                if seen == PERIOD_SECONDS or at == end:
                    yield f"gpu_job_summary,{series} {period} {at}000000000"


def measure(lab, server, folder):
    database, now = server.new_database(), int(time.time())
    config, output, start = folder / "config.toml", folder / "output", (now - WEEK) // 60 * 60 + 3600
    config.write_text(database.config + lab.config)
    write(database, history(now, Counter()))
    submitted = time.strftime("%Y-%m-%dT%H:%MZ", time.gmtime(start))
    for job, (nodes, hours) in JOBS.items():
        write(database, points(job, nodes, start, start + 3600 * hours))
        held = f"cpu={32 * len(nodes)},mem={200 * len(nodes)}G,gres/gpu={CARDS * len(nodes)}"
        node_list = f"h[{nodes[0][1:]}-{nodes[-1][1:]}]" if nodes[1:] else nodes[0]
        lab.dbd.add_jobs(f"{job} daemon physics COMPLETED {submitted} 0 {hours}h {node_list} {held}\n")
    influxd = psutil.Process(server.server.popen.pid)
    while influxd.cpu_percent(2) > 5:
        pass
    for job, (nodes, hours) in JOBS.items():
        command = [COMMAND, "job", str(job), "--config", config, "--format"]
        took = [
            f"{statistics.median(timed([[*command, form]], output) for _ in range(TURNS)):.2f} s as {form}"
            for form in ("text", "html", "json")
        ]
        (row,) = json.loads(output.read_text())
        assert [gpu["seen_seconds"] for gpu in row["gpu_use"]] == [3600 * hours] * CARDS * len(nodes)
        assert row["node_use"][0]["cpus_used"] == 20
        print(f"{CARDS * len(nodes)} GPUs for {hours} h: {', '.join(took)}", flush=True)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        InfluxDB(Path(folder, "db")) as server,
        Lab(CLUSTER, accounting=True) as lab,
    ):
        measure(lab, server, Path(folder))
