"""Debian's InfluxDB on loopback."""

import itertools
import os
from typing import NamedTuple

import pytest
import requests

from tests.support.servers import debian
from tests.support.servers.launch import Server, free_port

CONFIG = """\
reporting-enabled = false
reporting-disabled = true
bind-address = "127.0.0.1:{rpc_port}"
[meta]
dir = "{folder}/meta"
[data]
dir = "{folder}/data"
wal-dir = "{folder}/wal"
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = "127.0.0.1:{port}"
log-enabled = false
"""


class InfluxDB:
    """`env` overrides settings, such as INFLUXDB_HTTP_AUTH_ENABLED. It can be killed and started again."""

    def __init__(self, folder, env=None):
        self._unpacked = debian.unpack("influxdb")
        self._folder = folder
        self._env = env or {}
        self._numbers = itertools.count()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = requests.Session()
        self.http.trust_env = False
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "influxdb.conf").write_text(CONFIG.format(folder=folder, port=self.port, rpc_port=free_port()))

    def _cut_torn_entries(self):
        """1.6 cuts the half entry that a kill leaves in its log, but writes on at the old end. Its next start then
        drops all that it has acknowledged since. A half entry was never acknowledged, so cutting it hides no loss.
        """
        for path in self._folder.glob("wal/**/*.wal"):
            data, whole = path.read_bytes(), 0
            # An entry is a type byte, a length of four bytes, and that many bytes.
            while (end := whole + 5 + int.from_bytes(data[whole + 1 : whole + 5])) <= len(data):
                whole = end
            os.truncate(path, whole)

    def start(self):
        self._cut_torn_entries()
        command = [self._unpacked.program("influxd"), "-config", self._folder / "influxdb.conf"]
        self.server = Server(command, self._folder / "log", self._unpacked.env | self._env).wait_until(self._answers)
        return self

    def kill(self):
        self.server.kill()
        self.http.close()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()

    def _answers(self):
        try:
            return self.http.get(f"{self.url}/ping", timeout=5).status_code == 204
        except requests.RequestException:
            return False

    def query(self, text, database=None):
        """One dict for each row, with its series' tags and `_name`. Times are in nanoseconds."""
        reply = self.http.post(f"{self.url}/query", data={"q": text, "db": database, "epoch": "ns"}, timeout=120)
        assert reply.status_code == 200, reply.text
        rows = []
        for result in reply.json()["results"]:
            assert "error" not in result, result
            for series in result.get("series", []):
                shared = {"_name": series.get("name"), **series.get("tags", {})}
                rows += [shared | dict(zip(series["columns"], row, strict=True)) for row in series.get("values", [])]
        return rows

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self.query(f"CREATE DATABASE {name}")
        return Database(self, name)


class Database(NamedTuple):
    server: InfluxDB
    name: str

    @property
    def config(self):
        return f'[influxdb]\nurl = "{self.server.url}"\ndatabase = "{self.name}"\n'

    def query(self, text):
        return self.server.query(text, self.name)

    def write(self, lines):
        body = "\n".join(lines).encode()
        reply = self.server.http.post(f"{self.server.url}/write", params={"db": self.name}, data=body, timeout=120)
        assert reply.status_code == 204, reply.text


@pytest.fixture(scope="session")
def influxdb(tmp_path_factory):
    with InfluxDB(tmp_path_factory.mktemp("influxdb")) as server:
        yield server


@pytest.fixture
def database(influxdb):
    """An empty database of this test's own."""
    made = influxdb.new_database()
    yield made
    influxdb.query(f"DROP DATABASE {made.name}")
