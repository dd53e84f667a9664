"""Which InfluxDB a server is, and what it calls the configured database."""

import re
from typing import Any, NamedTuple

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.http import Client
from exporter.sources.influxdb.replies import message
from exporter.sources.influxdb.settings import InfluxSettings


class Server(NamedTuple):
    version: str = ""  # Cloud and other databases name none

    @property
    def release(self) -> tuple[int, int]:
        found = re.match(r"v?([0-9]+)\.([0-9]+)", self.version)
        return (int(found[1]), int(found[2])) if found else (0, 0)

    @property
    def is_v1(self) -> bool:
        return self.release[0] == 1

    @property
    def is_v2(self) -> bool:
        return self.release[0] == 2

    @property
    def is_v3(self) -> bool:
        """Its databases have no retention policies, and any write creates one, even an empty write."""
        return self.release >= (3, 0)

    @property
    def maps_buckets(self) -> bool:
        """Each bucket has a DBRP mapping, which a token sees only if it may read the bucket."""
        return (2, 4) <= self.release < (3, 0)


class _Ping(msgspec.Struct):
    version: str = ""


def identify(client: Client, login: dict[str, Any], deadline: Deadline) -> Server:
    reply = client.request("GET", "/ping", deadline, **login)
    if reply.status >= 500 or reply.status == 429:
        raise Failure(f"{client.server} answered HTTP {reply.status} ({message(reply)}) to /ping: see the server's log")
    try:
        version = msgspec.json.decode(reply.body, type=_Ping).version  # early releases of 3 send no header
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        version = ""
    return Server(excerpt(reply.headers.get("X-Influxdb-Version", version), 40))


def database_and_policy(settings: InfluxSettings) -> tuple[str, str | None]:
    """As InfluxDB 1 and 2 know them: the bucket `a/b` is database a and retention policy b."""
    if settings.bucket:
        database, _, policy = settings.bucket.partition("/")
        return database, policy or None
    return settings.database or "", settings.retention_policy


def v3_database(settings: InfluxSettings) -> str:
    """The database in which InfluxDB 3 stores what this config writes."""
    policy = (settings.retention_policy or "default").lower()
    return settings.bucket or f"{settings.database}{'' if policy in ('autogen', 'default') else '/' + policy}"
