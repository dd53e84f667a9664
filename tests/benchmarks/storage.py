"""Fills a real InfluxDB 1, lets it compact, and reads from its files what each series takes."""

import itertools
import struct
import time
from collections import Counter

import psutil

from tests.support.servers.influxdb import InfluxDB


def started(folder):
    # A shard that is no longer written is compacted, as it would be within hours.
    soon = {
        "INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION": "3s",
        "INFLUXDB_DATA_COMPACT_FULL_WRITE_COLD_DURATION": "4s",
    }
    return InfluxDB(folder, soon)


def cpu_seconds(server):
    return sum(psutil.Process(server.server.popen.pid).cpu_times()[:2])


def write(database, lines, policy=None):
    lines, server = iter(lines), database.server
    while body := "\n".join(itertools.islice(lines, 5000)):
        asked = {"params": {"db": database.name, "rp": policy}, "data": body.encode(), "timeout": 600}
        while (reply := server.http.post(f"{server.url}/write", **asked)).status_code == 500:
            time.sleep(1)  # its cache is full, or the write timed out
        assert reply.status_code == 204, reply.text


def settle(server):
    """Until its compactions are over."""
    while True:
        before = cpu_seconds(server)
        time.sleep(10)
        if cpu_seconds(server) - before < 0.5:
            return


def series_sizes(policy_folder):
    """By series, the bytes of its values, and those of its entries in the index of one shard."""
    values, keys = Counter(), set()
    for path in policy_folder.glob("*/*.tsm"):
        data = path.read_bytes()
        # The file ends with the offset of its index. That has each field of each series, with a list of blocks.
        at = int.from_bytes(data[-8:])
        while at < len(data) - 8:
            length = int.from_bytes(data[at : at + 2])
            key, blocks = (
                data[at + 2 : at + 2 + length].decode(),
                int.from_bytes(data[at + length + 3 : at + length + 5]),
            )
            at += length + 5
            entries = struct.iter_unpack(">qqQI", data[at : (at := at + 28 * blocks)])
            values[key.partition("#!~#")[0]] += sum(28 + size for *_, size in entries)
            keys.add(key)
    index = Counter()
    for key in keys:
        index[key.partition("#!~#")[0]] += len(key) + 5
    return {series: (values[series], index[series]) for series in values}
