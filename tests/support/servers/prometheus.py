"""Debian's Prometheus, promtool and node_exporter, on loopback."""

import subprocess

import requests
import yaml

from tests.support.servers import debian
from tests.support.servers.launch import Server, free_port, listening

PACKAGES = "prometheus", "prometheus-node-exporter"


def promtool(*words, input=None):
    """Its exit status and all that it prints."""
    unpacked = debian.unpack(*PACKAGES)
    command = [unpacked.program("promtool"), *words]
    done = subprocess.run(command, input=input, env=unpacked.env, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def get(url, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=60, **options)


class _Served:
    def __init__(self, name, folder, *options):
        unpacked, self.port = debian.unpack(*PACKAGES), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [unpacked.program(name), f"--web.listen-address=127.0.0.1:{self.port}", *options]
        self._server = Server(command, folder / f"{name}.log", unpacked.env)
        self._server.wait_until(lambda: listening(self.port))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.kill()


class Prometheus(_Served):
    """`job` is its one scrape config."""

    def __init__(self, folder, job, rule_files=()):
        config = {
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [job],
            "rule_files": list(map(str, rule_files)),
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        options = f"--config.file={folder / 'prometheus.yml'}", f"--storage.tsdb.path={folder / 'tsdb'}"
        super().__init__("prometheus", folder, *options)

    def query(self, expression):
        """Each series' labels and value. Nothing while it starts."""
        reply = get(f"{self.url}/api/v1/query", params={"query": expression})
        if reply.status_code == 503:
            return []
        return [(one["metric"], float(one["value"][1])) for one in reply.json()["data"]["result"]]

    def value(self, expression):
        return next((value for _, value in self.query(expression)), None)


class NodeExporter(_Served):
    def __init__(self, folder):
        options = "--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={folder}"
        super().__init__("prometheus-node-exporter", folder, *options)
