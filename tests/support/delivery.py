"""InfluxDB outputs on one state folder, sample lines, and the fixtures that tests of delivery and queries share."""

import gzip
import hashlib
import time
from contextlib import suppress

import pytest

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.outputs.influxdb.output import InfluxOutput
from exporter.outputs.influxdb.status import read_status
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings
from tests.support.servers.launch import free_port
from tests.support.standins.influx import FaultProxy

EPOCH = int(time.time()) - 3600


def line(number, measurement="probe", ago=0):
    return f"{measurement},source=a value={number}i {(EPOCH - ago) * 10**9 + number * 10**6}"


def lines(*span):
    return [line(number) for number in range(*span)]


def large_lines(*span):
    """About 70 bytes each after gzip."""
    return [
        line(number).replace("i ", f'i,noise="{hashlib.sha512(str(number).encode()).hexdigest()}" ')
        for number in range(*span)
    ]


def values(database, measurement="probe"):
    return sorted(row["value"] for row in database.query(f"SELECT value FROM {measurement}"))


def unreachable_url():
    return f"http://127.0.0.1:{free_port()}"


class Rig:
    def __init__(self, state_dir, url, **influx):
        self.state_dir = state_dir
        self.folder = state_dir / "spool"
        self.influx = {"url": url, **influx}
        self.spool = {"min_free": 0}
        self._outputs = []

    def output(self, *, once=False, jitter=0, **influx):
        settings = InfluxSettings(**self.influx | influx)
        context = Context.open(self.state_dir, once=once)
        self._outputs.append(InfluxOutput(settings, SpoolSettings(**self.spool), context, jitter=jitter))
        return self._outputs[-1]

    def daemon(self, **options):
        output = self.output(**options)
        output.start()
        return output

    def once(self, *rounds, **influx):
        """What a cron run does."""
        output = self.output(once=True, **influx)
        for batch in rounds:
            output.write_lines(batch)
        stored = output.flush()
        output.close(Deadline(30))
        return stored

    def backlog(self, *rounds):
        assert not self.once(*rounds, url=unreachable_url())

    @property
    def status(self):
        return read_status(self.state_dir)

    def files(self, folder="."):
        return sorted((self.folder / folder).glob("*.gz"))

    def zcat(self, folder="."):
        while True:
            with suppress(FileNotFoundError):  # a running daemon removed it
                return b"".join(gzip.decompress(path.read_bytes()) for path in self.files(folder)).decode().splitlines()

    @property
    def refused(self):
        return [text for text in self.zcat("refused") if not text.startswith("#")]

    def close(self):
        for output in self._outputs:
            output.close(Deadline(1))


@pytest.fixture
def proxy(influxdb):
    with FaultProxy(influxdb) as made:
        yield made


@pytest.fixture
def rig(tmp_path, proxy, database):
    """Writes to the real InfluxDB, through the proxy."""
    made = Rig(tmp_path / "state", proxy.url, database=database.name)
    yield made
    made.close()


@pytest.fixture
def standin():
    with FaultProxy() as made:
        yield made
