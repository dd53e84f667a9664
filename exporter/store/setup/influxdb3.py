"""Databases of InfluxDB 3."""

import shlex
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.sources.influxdb.replies import message
from exporter.sources.influxdb.server import Server, v3_database
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import Login, connect, credentials
from exporter.store.setup.contracts import UNLIMITED, NotAdmin, Place, Retention, Step

_DATABASES = "/api/v3/configure/database"
_RETENTIONS = "SELECT database_name, retention_period_ns FROM system.databases WHERE NOT deleted"


class InfluxDB3:
    def __init__(self, settings: InfluxSettings, login: Login, server: Server) -> None:
        self._settings = settings
        self._token = login.token or login.password  # its v1 API takes the token for a password
        self._server = server
        self._expires = server.release >= (3, 2)
        self._client = connect(settings)

    def verify(self) -> None:
        self._rows(_DATABASES)
        for target in self._settings.places if self._server.release < (3, 6) else ():
            # Their v2 API writes to no name with a slash. From 3.2, only a write through the v1 API creates one.
            if "/" in (name := v3_database(target)) and (target.bucket or (self._expires and not self.find(target))):
                key, old = ("bucket", "it") if target.bucket else ("database", "retention_policy")
                raise ConfigError(
                    f'InfluxDB {self._server.version} refuses the "/" in {self.name(target)}: '
                    f'upgrade to 3.6, or replace {old} with {key} = "{name.replace("/", "_")}"'
                )

    def name(self, target: InfluxSettings) -> str:
        return f'database "{v3_database(target)}"'

    def find(self, target: InfluxSettings) -> Place | None:
        name = v3_database(target)
        if not self._expires:
            return Place(None) if any(row.get("iox::database") == name for row in self._rows(_DATABASES)) else None
        for row in self._rows("/api/v3/query_sql", db="_internal", q=_RETENTIONS):
            if row.get("database_name") == name:
                return Place((row.get("retention_period_ns") or 0) / 1e9)
        return None

    def create(self, target: InfluxSettings, retention: Retention) -> Step:
        body, why = {"db": v3_database(target)}, ""
        if retention.days and self._expires:
            body["retention_period"] = f"{retention.days}d"
        elif retention.days:
            retention, why = UNLIMITED, ", since InfluxDB 3 has no retention before 3.2"
        create = partial(self._request, "POST", _DATABASES, data=msgspec.json.encode(body))
        return Step("create", f"{self.name(target)}, which {retention}{why}", create)

    def change_command(self, target: InfluxSettings, retention: Retention) -> str:
        period = f"{retention.days}d" if retention.days else "none"
        return f"influxdb3 update database --database {shlex.quote(v3_database(target))} --retention-period {period}"

    def access(self, folder: Path) -> Iterator[Step]:
        names = ",".join(map(v3_database, self._settings.places))
        commands = [
            f"influxdb3 create token --permission {shlex.quote(f'db:{names}:{right}')} --name cluster-exporter-{right}"
            for right in ("write", "read")
        ]
        text = "no token is created. Core has only admin tokens. On Enterprise, these make `token` and `read_token`:"
        yield Step("note", "\n".join([text, *commands]))

    def close(self) -> None:
        self._client.close()

    def _rows(self, path: str, **params: str) -> list[dict[str, Any]]:
        body = self._request("GET", path, params=params | {"format": "json"})
        try:
            return msgspec.json.decode(body, type=list[dict[str, Any]])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Failure(f"{self._settings.url} did not answer as InfluxDB 3 does: check the url") from None

    def _request(
        self, method: str, path: str, params: Mapping[str, str] | None = None, data: bytes | None = None
    ) -> bytes:
        login = credentials(None, None, self._token, **{"Content-Type": "application/json"})
        reply = self._client.request(method, path, Deadline(self._settings.timeout), params=params, data=data, **login)
        if reply.status in (200, 201):
            return reply.body
        text = f"{self._settings.url} answered HTTP {reply.status} ({message(reply)})"
        if reply.status in (401, 403):
            raise NotAdmin(f"{text}: give an admin token with --admin-token-file")
        raise Failure(f"{text}: check the name, and that the server has room for another database")
