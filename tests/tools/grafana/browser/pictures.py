"""Draws the pictures of the dashboards in docs/images, from a week of the demo."""

import tempfile
from pathlib import Path

from exporter.demo import cluster
from tests.support.servers.influxdb import InfluxDB
from tests.tools.grafana.browser import pages

_MONDAY = cluster.monday(1_798_000_000)
_NOW = _MONDAY + 3 * cluster.DAY + 15 * cluster.HOUR  # the day after the incident
_WIDTH = 1600
_VIEWS = {
    "overview": "from=now-7d",
    "queue": "from=now-2d",
    "usage": "from=now-7d",
    "job": f"from={_MONDAY + 11 * cluster.HOUR}000&to={_MONDAY + 14 * cluster.HOUR + 900}000&var-job=220222",
    "nodes": "from=now-2d&var-node=c20",
    "node": "from=now-2d&var-node=c23",
    "gpus": "from=now-2d",
    "gpu-node": "from=now-2d&var-node=gpu2",
    "room": "from=now-2d",
    "health": "from=now-6h",
}


def main():
    with tempfile.TemporaryDirectory() as folder, InfluxDB(Path(folder)) as server, pages.started() as grafana:
        database = server.new_database()
        pages.write_demo(database, _NOW, hours=7 * 24 + 1)
        for name, view in _VIEWS.items():
            page = grafana.open(database, _NOW, f"{name}?{view}" + "&to=now" * ("&to=" not in view), _WIDTH)
            assert not page.faults, page.faults
            Path(f"docs/images/{name}.png").write_bytes(grafana.browser.screenshot(_WIDTH, page.height))


if __name__ == "__main__":
    main()
