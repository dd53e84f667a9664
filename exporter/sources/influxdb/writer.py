"""One write request, by the API that the config chooses."""

from typing import Any, NamedTuple, Protocol

from exporter.core.config.keys import Secret
from exporter.core.deadline import Deadline
from exporter.core.http import Client, Reply
from exporter.sources.influxdb.settings import InfluxSettings

# An error can echo every line of its request.
MAX_REPLY_BYTES = 8 * 2**20


class Writer(Protocol):
    def write(self, packed: bytes, deadline: Deadline) -> Reply:
        """Post gzipped line protocol. Returns the reply whatever its status, and raises Failure if there was none."""

    def close(self) -> None:
        """Also cuts a request that another thread is making."""


class Login(NamedTuple):
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None


def connect(settings: InfluxSettings) -> Client:
    return Client(settings.url, ca_file=settings.ca_file, verify_tls=settings.verify_tls, proxy=settings.proxy)


def credentials(username: str | None, password: Secret | None, token: Secret | None, **headers: str) -> dict[str, Any]:
    """The `auth` and `headers` of a request."""
    if token:
        headers["Authorization"] = f"Token {token.reveal()}"
    return {"auth": (username, password.reveal()) if username and password else None, "headers": headers}


class V1Writer:
    def __init__(self, settings: InfluxSettings) -> None:
        self._settings = settings
        self._client = connect(settings)

    def write(self, packed: bytes, deadline: Deadline) -> Reply:
        settings = self._settings
        headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain; charset=utf-8"}
        return self._client.request(
            "POST",
            "/write",
            deadline,
            params={"db": settings.database, "rp": settings.retention_policy, "precision": "ns"},
            data=packed,
            limit=MAX_REPLY_BYTES,
            **credentials(settings.username, settings.password, settings.token, **headers),
        )

    def close(self) -> None:
        self._client.close()


def open_writer(settings: InfluxSettings) -> Writer:
    if settings.bucket:
        from exporter.sources.influxdb.writer_v2 import V2Writer

        return V2Writer(settings)
    return V1Writer(settings)
