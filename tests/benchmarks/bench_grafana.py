"""How long InfluxDB takes over each dashboard and alert query, with 10,000 nodes and 16,000 GPUs on 4,000 hosts."""

import re
import tempfile
import time
from pathlib import Path

from exporter.core.points import encode
from tests.support.servers.influxdb import InfluxDB
from tests.tools.grafana import scenario
from tests.tools.grafana.backend import ask
from tests.tools.grafana.replies import at
from tests.tools.grafana.viewer import DASHBOARDS, PANELS, RULES, Viewer

NODES, HOSTS, CARDS_EACH, MINUTES = 10_000, 4_000, 4, 60


def _round(folder):
    """A scripted round without its times, with one node and one GPU host copied many times."""
    points = [point for point in scenario.points(folder) if point.time == at(216)]
    copies = list(points)
    for point in points:
        tags = dict(zip(point.measurement.tags, point.tags, strict=True))
        if point.measurement.name == "slurm_node":
            names = [{"node": f"n{number}"} for number in range(NODES)] if tags["node"] == "c1" else []
        elif "g2" in point.tags and tags.get("uuid", "GPU-g2-0") == "GPU-g2-0" and tags.get("idx", "0") == "0":
            names = [
                {"uuid": f"GPU-{host}-{card}", "index": str(card), "idx": str(card)}
                | dict.fromkeys(("node", "host", "reporter"), f"n{host}")
                for host in range(HOSTS)
                for card in range(CARDS_EACH if tags.keys() & {"uuid", "idx"} else 1)
            ]
        else:
            names = []
        copies += [point._replace(tags=tuple(new.get(key, old) for key, old in tags.items())) for new in names]
    # Each field is stored on its own, so those that no query names make no difference.
    read = set(re.findall(r'"(\w+)"', " ".join(panel["targets"][0]["query"] for panel in PANELS.values()))) | {
        "skipped"
    }
    kept = (
        point._replace(fields={key: value for key, value in point.fields.items() if key in read})
        for point in copies
        if point.measurement.name in read
    )
    return [line.rpartition(" ")[0] for line in encode(kept)]


def _step(panel):
    """The minutes in a bucket when the dashboard opens, on six hours."""
    return max(1, 360 // panel.get("maxDataPoints", 360))


def _seconds(database, query):
    began = time.perf_counter()
    ask(database, query, at(MINUTES))
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as folder, InfluxDB(Path(folder, "influxdb")) as server:
        database = server.new_database()
        lines = _round(Path(folder))
        stamps = [f" {at(minute) * 10**9}" for minute in range(MINUTES)]
        for first in range(
            0, len(lines), 200
        ):  # series by series, which InfluxDB stores far faster than round by round
            database.write(line + stamp for line in lines[first : first + 200] for stamp in stamps)
        print(f"{len(lines):,} series, {MINUTES} rounds; the queries run one after another", flush=True)
        groups = {"alerts": {}}
        for title, rule in RULES.items():
            queries = [step["model"]["query"] for step in rule["data"] if "query" in step["model"]]
            groups["alerts"][title] = sum(_seconds(database, query) for query in queries)
        for dashboard in DASHBOARDS:
            viewer = Viewer(database, dashboard, MINUTES, job="2")
            groups[dashboard] = {
                title: _seconds(database, viewer.expand(panel["targets"][0]["query"], _step(panel)))
                for (name, title), panel in PANELS.items()
                if name == dashboard
            }
        for name, times in groups.items():
            slowest = ", ".join(f"{one} {times[one]:.2f} s" for one in sorted(times, key=times.get, reverse=True)[:4])
            print(f"{name:9}{len(times):3} queries {sum(times.values()):6.2f} s   slowest: {slowest}")
