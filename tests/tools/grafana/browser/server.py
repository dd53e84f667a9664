"""Serves the page on loopback, and is the server's half of Grafana's InfluxQL data source."""

import json
import mimetypes
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from tests.tools.grafana import backend

_HERE = Path(__file__).parent
_PAGE = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><link rel="stylesheet" href="/page.css">
<script>
  const ahead = {now} * 1000 - Date.now();
  Date = class extends Date {{
    constructor(...given) {{ super(...(given.length ? given : [Date.now()])); }}
    static now() {{ return super.now() + ahead; }}
  }};
  window.__grafana_public_path__ = "/public/";
  window.grafanaBootData = {{settings: {{featureToggles: {{}}}}, user: {{locale: "en-US"}}, assets: {{}}}};
  window.dashboard = {dashboard};
</script>
<div id="root"></div><script src="/page.js"></script>"""


def _asset(path):
    if "/fonts/inter/" in path:
        weight = 500 if "Medium" in path else 400
        return _HERE / f"node_modules/@fontsource/inter/files/inter-latin-{weight}-normal.woff2"
    if "/img/" in path:
        return _HERE / "node_modules/@grafana/ui/dist/public/img" / path.partition("/img/")[2]
    return _HERE / "bundle" / path.lstrip("/")


class _Handler(BaseHTTPRequestHandler):
    def _reply(self, body, kind, status=200):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Cache-Control", "no-store" if kind.endswith(("html", "json")) else "max-age=3600")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        path, site = urlsplit(self.path).path, self.server
        if dashboard := site.dashboards.get(path.removeprefix("/d/")):
            self._reply(_PAGE.format(now=site.now, dashboard=json.dumps(dashboard)).encode(), "text/html")
        elif (file := _asset(path)).is_file():
            self._reply(file.read_bytes(), mimetypes.guess_type(file)[0] or "font/woff2")
        elif path.endswith(".svg"):  # the package lacks a few of the server's icons
            self._reply(b'<svg xmlns="http://www.w3.org/2000/svg"/>', "image/svg+xml")
        else:
            self._reply(b"", "text/plain", 404)

    def do_POST(self):
        asked, site = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        try:
            if self.path == "/names":
                reply = {"result": backend.names(site.database, asked["query"], site.now)}
            else:
                query = backend.with_macros(asked["query"], asked["from"], asked["to"], asked["intervalMs"])
                reply = {"result": backend.frames(backend.ask(site.database, query, site.now), asked)}
        except AssertionError as error:
            reply = {"error": f"a query failed: {error}"}
        self._reply(json.dumps(reply).encode(), "application/json")

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    """`database`, `now` and `dashboards` may be changed between pages. Each page's clock starts at `now`."""

    def __init__(self, dashboards):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.dashboards = {dashboard["uid"]: dashboard for dashboard in dashboards}
        self.database = self.now = None
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
