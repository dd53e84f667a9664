"""Shippers on one state folder, and what the tests look at."""

import gzip
import hashlib
import time
from contextlib import suppress

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.outputs.influxdb.output import InfluxOutput
from exporter.outputs.influxdb.status import read_status
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings
from tests.support.servers.launch import free_port

EPOCH = int(time.time()) - 3600


def line(number, measurement="probe", ago=0):
    return f"{measurement},source=a value={number}i {(EPOCH - ago) * 10**9 + number * 10**6}"


def lines(*span):
    return [line(number) for number in range(*span)]


def bulky(*span):
    """About 70 bytes each after gzip."""
    return [
        line(number).replace("i ", f'i,noise="{hashlib.sha512(str(number).encode()).hexdigest()}" ')
        for number in range(*span)
    ]


def values(database, measurement="probe"):
    return sorted(row["value"] for row in database.query(f"SELECT value FROM {measurement}"))


def nowhere():
    return f"http://127.0.0.1:{free_port()}"


class Rig:
    def __init__(self, state_dir, url, **influx):
        self.state_dir = state_dir
        self.folder = state_dir / "spool"
        self.influx = {"url": url, **influx}
        self.spool = {"min_free": 0}
        self._shippers = []

    def shipper(self, *, once=False, jitter=0, **influx):
        settings = InfluxSettings(**self.influx | influx)
        context = Context.open(self.state_dir, once=once)
        self._shippers.append(InfluxOutput(settings, SpoolSettings(**self.spool), context, jitter=jitter))
        return self._shippers[-1]

    def daemon(self, **options):
        shipper = self.shipper(**options)
        shipper.start()
        return shipper

    def once(self, *rounds, **influx):
        """What a cron run does."""
        shipper = self.shipper(once=True, **influx)
        for batch in rounds:
            shipper.write_lines(batch)
        stored = shipper.flush()
        shipper.close(Deadline(30))
        return stored

    def backlog(self, *rounds):
        assert not self.once(*rounds, url=nowhere())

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
        for shipper in self._shippers:
            shipper.close(Deadline(1))
