"""Databases, retention policies and users of InfluxDB 1."""

import json
import secrets
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from exporter.core.config.keys import Secret, parse_seconds
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure, excerpt
from exporter.sources.influxdb.replies import message
from exporter.sources.influxdb.server import Server, database_and_policy
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import Login, connect, credentials
from exporter.store.influxql import Series, identifier, literal
from exporter.store.setup.contracts import NotAdmin, Place, Retention, Step
from exporter.store.setup.secret_files import stored_in, unwritten, write_secret

_Row = dict[str, Any]

_FIRST_ADMIN = "CREATE USER admin WITH PASSWORD '...' WITH ALL PRIVILEGES"
_RIGHTS = {"READ": {"READ"}, "WRITE": {"WRITE"}, "ALL PRIVILEGES": {"READ", "WRITE"}}


class _Result(msgspec.Struct):
    series: list[Series] = []
    error: str = ""


class _Reply(msgspec.Struct):
    results: tuple[_Result]


def influx_command(statement: str) -> str:
    return f"influx -execute {shlex.quote(statement)}"


def _clauses(retention: Retention) -> str:
    shards = f" SHARD DURATION {retention.shard_days}d" if retention.shard_days else ""
    return f"DURATION {f'{retention.days}d' if retention.days else 'INF'} REPLICATION 1{shards}"


def _seconds(text: object) -> float | None:
    try:
        return parse_seconds(str(text))
    except ValueError:  # more than a hundred years
        return None


class InfluxDB1:
    def __init__(self, settings: InfluxSettings, login: Login, server: Server) -> None:
        self._settings = settings
        self._server = server
        self._login = login
        self._client = connect(settings)

    def verify(self) -> None:
        if self._server.is_v2:
            raise ConfigError(f"{self._settings.url} is InfluxDB 2: for setup, replace database with bucket and org")
        self._run("SHOW USERS")

    def name(self, target: InfluxSettings) -> str:
        return 'retention policy "{1}" of database "{0}"'.format(*self._resolved(target))

    def find(self, target: InfluxSettings) -> Place | None:
        database, policy = self._resolved(target)
        for row in self._policies(database) or ():
            if row["name"] == policy:
                if not (row["default"] or database_and_policy(target)[1]):
                    raise ConfigError(f'database "{database}" has no default policy: set retention_policy = "{policy}"')
                if not self._server.is_v1:  # the v1 API of later ones calls every policy unlimited
                    return Place(None)
                return Place(_seconds(row["duration"]), _seconds(row["shardGroupDuration"]))
        return None

    def create(self, target: InfluxSettings, retention: Retention) -> Step:
        database, policy = self._resolved(target)
        after_raw = target is not self._settings and database == database_and_policy(self._settings)[0]
        text = f"{self.name(target)}, which {retention}"
        if (policies := self._policies(database)) is None and not after_raw:
            statement = f"CREATE DATABASE {identifier(database)} WITH {_clauses(retention)} NAME {identifier(policy)}"
            text = f'database "{database}" with the default retention policy "{policy}", which {retention}'
        else:
            statement = f"CREATE RETENTION POLICY {identifier(policy)} ON {identifier(database)} {_clauses(retention)}"
            statement += " DEFAULT" * (not after_raw and not any(row["default"] for row in policies or ()))
        return Step("create", text, partial(self._run, statement))

    def change_command(self, target: InfluxSettings, retention: Retention) -> str:
        database, policy = map(identifier, self._resolved(target))
        clauses = _clauses(retention).replace(" REPLICATION 1", "")
        return influx_command(f"ALTER RETENTION POLICY {policy} ON {database} {clauses}")

    def access(self, folder: Path) -> Iterator[Step]:
        settings = self._settings
        if settings.bucket or settings.token:
            yield Step("note", "no login is created: on InfluxDB 1 that takes database and username, not a token")
            return
        guarded, lines = any(self._users().values()), []
        for prefix, right, role in (("", "WRITE", "writer"), ("read_", "READ", "reader")):
            user, password = getattr(settings, f"{prefix}username"), getattr(settings, f"{prefix}password")
            if not user or self._users().get(user):
                if not guarded:
                    continue
                user, path = f"{settings.database}_{role}", folder / f"influxdb-{right.lower()}-password"
                password = stored_in(path)
                lines += [f"{prefix}username = {json.dumps(user)}", f'{prefix}password_file = "{path.name}"']
            yield from self._user(user, password, right)
        if lines:
            yield Step("note", "\n".join(["to use these logins, set under [influxdb]:", *lines]))
        if not guarded:
            # With other users and no administrator, InfluxDB refuses to create one once authentication is on.
            text = "this server has no administrator, so it asks for no login. Before you set auth-enabled, run"
            yield Step("note", f"{text}\n{_FIRST_ADMIN}\nin `influx`, and then `cluster-exporter setup` again")

    def close(self) -> None:
        self._client.close()

    def _user(self, user: str, password: Secret, right: str) -> Iterator[Step]:
        path, held = unwritten(password), {}
        if user in self._users():
            yield Step("exists", f'user "{user}"')
            held = {row["database"]: row["privilege"] for row in self._run(f"SHOW GRANTS FOR {identifier(user)}")}
            if path:  # a new password would lock out the hosts that have the old one
                yield Step("note", f'the password of "{user}" is left as it is: put it into {path}')
        else:
            source = f"a new password in {path}" if path else f"the password in {password.file or 'the config'}"
            if not path:
                password.reveal()
            yield Step("create", f'user "{user}", with {source}', partial(self._create_user, user, password))
        if self._users().get(user):
            return
        for database in dict.fromkeys(database_and_policy(target)[0] for target in self._settings.places):
            if right not in (before := _RIGHTS.get(held.get(database, ""), set())):
                # A grant replaces the earlier one.
                statement = f"GRANT {'ALL' if before else right} ON {identifier(database)} TO {identifier(user)}"
                text = f'user "{user}" the right to {right.lower()} database "{database}"'
                yield Step("grant", text, partial(self._run, statement))

    def _create_user(self, user: str, password: Secret) -> None:
        if path := unwritten(password):
            write_secret(path, partial(secrets.token_hex, 24))
        self._run(f"CREATE USER {identifier(user)} WITH PASSWORD {literal(password.reveal())}")

    def _users(self) -> dict[str, bool]:
        """Whether each is an administrator."""
        return {row["user"]: row["admin"] for row in self._run("SHOW USERS")}

    def _policies(self, database: str) -> list[_Row] | None:
        try:
            return self._run(f"SHOW RETENTION POLICIES ON {identifier(database)}")
        except Failure as failure:
            if "database not found" not in str(failure):
                raise
        return None

    def _resolved(self, target: InfluxSettings) -> tuple[str, str]:
        """Its database and policy. Where there is no default yet, the raw points' policy will become it."""
        database, policy = database_and_policy(target)
        policy = policy or next((row["name"] for row in self._policies(database) or () if row["default"]), None)
        raw_database, raw_policy = database_and_policy(self._settings)
        return database, policy or (raw_policy if database == raw_database else None) or "autogen"

    def _run(self, statement: str) -> list[_Row]:
        """In the body of a POST, since the server and any proxy log a URL."""
        url, deadline = self._settings.url, Deadline(self._settings.timeout)
        reply = self._client.request("POST", "/query", deadline, data={"q": statement}, **credentials(*self._login))
        if reply.status != 200:
            if "create admin user first" in (error := message(reply)):
                raise Failure(f"{url} has no administrator yet: in `influx`, run {_FIRST_ADMIN}")
            text = f"{url} answered HTTP {reply.status} ({error})"
            if reply.status in (401, 403):
                raise NotAdmin(f"{text}: name an administrator with --admin-user, and give the right password")
            raise Failure(f"{text}: check the url, and see the server's log")
        try:
            (result,) = msgspec.json.decode(reply.body, type=_Reply).results
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Failure(f"{url} did not answer as InfluxDB 1 does: check that the url leads to it") from None
        if result.error:
            shown = excerpt(statement.partition(" WITH PASSWORD ")[0], 200)
            raise Failure(f"{url} refused {shown} ({excerpt(result.error)}): correct the config")
        return [row for series in result.series for row in series.rows()]
