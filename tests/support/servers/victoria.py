"""Debian's VictoriaMetrics on loopback: a real server for the v2 write route."""

import json

import requests

from tests.support.servers import debian
from tests.support.servers.launch import Server, free_port, listening


class VictoriaMetrics:
    def __init__(self, folder):
        unpacked, port = debian.unpack("victoria-metrics"), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._http = requests.Session()
        self._http.trust_env = False
        options = [f"-httpListenAddr=127.0.0.1:{port}", f"-storageDataPath={folder / 'victoria'}"]
        self._server = Server([unpacked.program("victoria-metrics"), *options], folder / "victoria.log", unpacked.env)
        self._server.wait_until(lambda: listening(port))

    def export(self, metric):
        """One dict for each series, with `metric`, `values` and `timestamps` in milliseconds."""
        self._http.get(f"{self.url}/internal/force_flush", timeout=60)
        reply = self._http.get(f"{self.url}/api/v1/export", params={"match[]": metric}, timeout=60)
        return [json.loads(line) for line in reply.text.splitlines()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.close()
        self._server.kill()
