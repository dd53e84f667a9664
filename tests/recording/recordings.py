"""Recordings written without the exporter's own code, and ways to read what it makes of them."""

import html
import json
import math
import random
import re
import shlex
from datetime import UTC, datetime
from pathlib import Path

STARTED = 1_772_600_400  # 2026-03-04 05:00:00 UTC
HEADER = (
    "timestamp_iso,timestamp_epoch,gpu_index,memory_used_mb,memory_total_mb,memory_util_pct,"
    "elapsed_s,utilization_pct,power_w,energy_counter_j,temperature_c,throttle"
)


def sample(utilization=50, memory=20480, power=200, temperature=60, throttle="none"):
    return utilization, memory, power, temperature, throttle


def write(root, seconds, load, *, gpus=1, counter=True, name="run_20260304_050000", **manifest):
    """A sample a second, from 0 to `seconds`. `load(gpu, second)` is a `sample`, or None for a missed one."""
    folder = Path(root, name)
    folder.mkdir(parents=True)
    joules = [5000.0] * gpus
    powers = [0.0] * gpus
    with (folder / "gpu_metrics.csv").open("w") as file:
        print(HEADER, file=file)
        for second in range(seconds + 1):
            stamps = f"{datetime.fromtimestamp(STARTED + second, UTC).isoformat()},{STARTED + second}"
            for gpu in range(gpus):
                if values := load(gpu, second):
                    utilization, memory, powers[gpu], temperature, throttle = values
                    energy = f"{joules[gpu]:.3f}" if counter else ""
                    file.write(
                        f"{stamps},{gpu},{memory},81920,{memory * 100 // 81920},{second}.000,{utilization},"
                        f"{powers[gpu]:.2f},{energy},{temperature},{throttle}\n"
                    )
                joules[gpu] += powers[gpu]
    cards = [{"index": gpu, "uuid": f"GPU-{gpu}", "model": "NVIDIA A100-SXM4-80GB"} for gpu in range(gpus)]
    run = {"version": 1, "started": STARTED, "duration": seconds, "interval": 1, "host": "node1", "gpus": cards}
    (folder / "run.json").write_text(json.dumps(run | manifest))
    (folder.parent / "current_run_id").write_text(f"{name}\n")
    return folder


def training(seconds, seed=1):
    """A noisy load with a slow start, four pauses for checkpoints, and one card that runs hot."""
    noise = random.Random(seed).gauss
    heat = {}

    def load(gpu, second):
        part = second / seconds
        working = part > 0.05 and (part * 4.3) % 1 < 0.93
        hot = gpu == 2 and 0.52 < part < 0.66
        busy = min(100, max(0, round(noise(93 - gpu - 22 * hot + 2 * math.sin(part * 40), 2)))) if working else 0
        power = 62 + 3.1 * busy + 3 * gpu + noise(0, 5 if working else 0.5)
        aim = 30 + power / 9.5 + gpu + 24 * hot
        heat[gpu] = heat.get(gpu, aim) + (aim - heat.get(gpu, aim)) * min(1, 120 / seconds)
        memory = round(
            min(1, part * 25) * (52000 + 900 * gpu + 2048 * int(part * 4.3)) + 19000 * (gpu == 5 and part > 0.8)
        )
        return sample(busy, min(memory, 80900), power, round(heat[gpu]), "thermal" if hot else "none")

    return load


def bundle_of(stdout):
    (line,) = (line for line in stdout.splitlines() if line.startswith("GPU_MONITOR_BUNDLE_DIR="))
    return Path(shlex.split(line)[0].partition("=")[2])


def finalize(program, root, *args):
    done = program.run("monitor", "finalize", *args, env={"RESOURCE_MONITOR_DATA_ROOT": root})
    assert done.returncode == 0, done.stderr
    return bundle_of(done.stdout)


def rows(bundle, table):
    """The text of the cells of one of the report's tables."""
    page = (bundle / "report.html").read_text()
    body = re.search(rf'<table id="{table}">.*?<tbody>(.*?)</tbody>', page)[1]
    return [
        [html.unescape(re.sub("<.*?>", "", cell)) for cell in re.findall(r"<t[dh]\b.*?>(.*?)</t[dh]>", row)]
        for row in body.split("</tr>")[:-1]
    ]


def advice(bundle):
    """The report's advice: its heading, and then its sentences."""
    section = re.search(r'<section id="advice">(.*?)</section>', (bundle / "report.html").read_text())
    return [html.unescape(text) for text in re.findall(r"<(?:h2|li)>(.*?)</", section[1])] if section else []


def headline(bundle):
    page = (bundle / "report.html").read_text()
    return dict(re.findall(r'<dd id="(.*?)".*?>(.*?)</dd>', page))


def chart_data(bundle):
    page = (bundle / "report.html").read_text()
    return json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', page)[1])
