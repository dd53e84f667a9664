"""Opens the committed dashboards in Chromium, and fills databases for them."""

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path

from exporter.core.context import Context
from exporter.core.points import encode
from exporter.demo import history, setup
from exporter.outputs.influxdb.router import Router
from exporter.sources.influxdb.settings import InfluxSettings
from tests.support.servers import chromium
from tests.tools.grafana.browser.server import Site
from tests.tools.grafana.viewer import DASHBOARDS

_TALLEST = 4000


class Page:
    """What inspect.js reads from the open page."""

    def __init__(self, browser):
        self._browser = browser
        found = browser.evaluate("inspect()")
        self.panels = {panel["title"]: panel for panel in found["panels"]}
        self.links, self.height = found["links"], found["height"]
        self.errors = browser.errors

    @property
    def faults(self):
        clipped = [
            f"{title}: {panel['clipped']} is clipped" for title, panel in self.panels.items() if panel["clipped"]
        ]
        return self.errors + clipped

    @property
    def figures(self):
        return {title: panel["text"] for title, panel in self.panels.items() if panel["type"] == "stat"}

    def resized(self, width):
        self._browser.resize(width, _TALLEST)
        return Page(self._browser)

    def zoomed_out(self):
        self._browser.evaluate("""document.querySelector('[aria-label="Zoom out time range"]').click()""")
        return Page(self._browser)


class Grafana:
    def __init__(self, site, browser):
        self.site, self.browser = site, browser

    def open(self, database, now, address, width=1280):
        """`address` is a dashboard's name or a link, with or without a query."""
        self.site.database, self.site.now = database, now
        path = address if address.startswith("/") else f"/d/cluster-exporter-{address}"
        self.browser.open(self.site.url + path, width, _TALLEST)
        return Page(self.browser)


@contextlib.contextmanager
def started():
    with Site(DASHBOARDS.values()) as site, chromium.started() as browser:
        browser.set_time_zone("UTC")
        yield Grafana(site, browser)


def write_demo(database, end, hours):
    """A round every five minutes, as from cron."""
    with tempfile.TemporaryDirectory() as folder:
        config = setup.config(None, Path(folder))
        context = replace(Context.open(Path(folder), once=False, dry=True), host="head")
        output = Router(InfluxSettings(url=database.server.url, database=database.name), config.spool, context)
        for _, points in history.rounds(config, context, 300, range(end - hours * 3600, end + 1, 300), [output]):
            database.write(encode(points, config.cluster))
