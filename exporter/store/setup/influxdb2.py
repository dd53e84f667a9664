"""Buckets, DBRP mappings and tokens of InfluxDB 2 and Cloud, through influxdb-client."""

import gzip
import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from exporter.core.config.keys import Secret
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.core.times import DAY
from exporter.sources.influxdb.client_v2 import Rejected, V2Client
from exporter.sources.influxdb.replies import accepts_empty_write, classify, message
from exporter.sources.influxdb.server import Server, database_and_policy
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import Login, open_writer
from exporter.store.influxql import AccessDenied, NotFound, Reader
from exporter.store.setup.contracts import NotAdmin, Place, Retention, Step
from exporter.store.setup.secret_files import stored_in, unwritten, write_secret

_ADMIN_HINT = "give an all-access or operator token with --admin-token-file"


class _Missing(Failure):
    """HTTP 404."""


def _may_write(target: InfluxSettings, token: Secret) -> bool:
    with closing(open_writer(replace(target, token=token))) as writer:
        reply = writer.write(gzip.compress(b""), Deadline(target.timeout))
    if not accepts_empty_write(reply) and reply.status not in (401, 403, 404):
        raise Failure(classify(reply, target).reason)
    return accepts_empty_write(reply)


def _may_read(target: InfluxSettings, token: Secret) -> bool:
    try:
        with Reader(replace(target, read_username=None, read_password=None, read_token=token)) as reader:
            reader.query("SELECT * FROM exporter_process WHERE time > now() - 1m LIMIT 1", Deadline(target.timeout))
    except (AccessDenied, NotFound):
        return False
    return True


class InfluxDB2:
    def __init__(self, settings: InfluxSettings, login: Login, server: Server) -> None:
        self._settings = settings
        self._token = login.token
        self._server = server
        self._connection = V2Client(settings)
        self._library, self._client = self._connection.library, self._connection.client
        # As the write API does, take 16 hexadecimal digits for an id.
        self._org = {"org_id" if re.fullmatch("[0-9a-f]{16}", org) else "org": org} if (org := settings.org) else {}
        self._org_id = ""

    def verify(self) -> None:
        if not self._org:
            raise ConfigError("influxdb.org: missing: InfluxDB 2 and Cloud need it. VictoriaMetrics needs no setup")
        try:
            found = self._call(partial(self._client.organizations_api().find_organizations, **self._org))
        except _Missing as missing:
            raise Failure(f"{missing}: correct org and url, or {_ADMIN_HINT}") from None
        if not found:
            raise NotAdmin(f'this token does not see the organization "{self._settings.org}": {_ADMIN_HINT}')
        self._org_id = found[0].id

    def name(self, target: InfluxSettings) -> str:
        """InfluxQL cannot tell the bucket `a/autogen` from `a`."""
        buckets = {place.bucket for place in self._settings.places}
        short = (target.bucket or "").removesuffix("/autogen")
        return f'bucket "{short if short in buckets else target.bucket}"'

    def find(self, target: InfluxSettings) -> Place | None:
        if not (bucket := self._bucket(target)):
            return None
        for rule in bucket.retention_rules or ():
            return Place(rule.every_seconds, rule.shard_group_duration_seconds)
        return Place(0)

    def create(self, target: InfluxSettings, retention: Retention) -> Step:
        rule = self._library.BucketRetentionRules(
            every_seconds=retention.days * DAY, shard_group_duration_seconds=self._shard_days(retention) * DAY or None
        )
        request = self._library.PostBucketRequest(org_id=self._org_id, name=target.bucket, retention_rules=[rule])
        create = partial(self._client.buckets_api().create_bucket, request)
        return Step("create", f"{target.target}, which {retention}", partial(self._call, create))

    def change_command(self, target: InfluxSettings, retention: Retention) -> str:
        shards = f" --shard-group-duration {days}d" if (days := self._shard_days(retention)) else ""
        kept = f"{retention.days}d" if retention.days else "0"
        return f"influx bucket update --id {self._bucket(target).id} --retention {kept}{shards}"

    def access(self, folder: Path) -> Iterator[Step]:
        # A database's first mapping becomes its default, so the one that must be the default goes first.
        for target in sorted(self._settings.places, key=lambda target: "/" in (target.bucket or "")):
            yield from self._mapping(target)
        lines: list[str] = []
        yield from self._login("token", "write", _may_write, folder, lines)
        yield from self._login("read_token", "read", _may_read, folder, lines)
        if lines:
            yield Step("note", "\n".join(["to use these tokens, set under [influxdb]:", *lines]))

    def close(self) -> None:
        self._connection.close()

    def _shard_days(self, retention: Retention) -> int:
        return retention.shard_days if self._server.is_v2 else 0  # Cloud has no shard groups

    def _mapping(self, target: InfluxSettings) -> Iterator[Step]:
        database, policy = database_and_policy(target)
        service, bucket = self._library.DBRPsService(self._client.api_client), self._bucket(target)
        text = f"DBRP mapping from {InfluxSettings(database=database, retention_policy=policy).target}"
        for mapping in self._call(partial(service.get_dbr_ps, org_id=self._org_id, db=database)).content or ():
            if mapping.retention_policy == policy if policy else mapping.default:
                if not bucket or mapping.bucket_id != bucket.id:
                    raise Failure(
                        f"the {text} leads to another bucket than {target.bucket!r}, so queries would read that one: "
                        "correct it with `influx v1 dbrp`, or name another bucket"
                    )
                yield Step("exists", f"{text} to {target.target}")
                return

        def create() -> None:
            request = self._library.DBRPCreate(
                org_id=self._org_id,
                bucket_id=self._bucket(target).id,
                database=database,
                retention_policy=policy or "autogen",
                default=not policy,
            )
            self._call(partial(service.post_dbrp, request))

        if not self._server.maps_buckets:
            yield Step("create", f"{text} to {target.target}", create)

    def _login(
        self, key: str, action: str, works: Callable[[InfluxSettings, Secret], bool], folder: Path, lines: list[str]
    ) -> Iterator[Step]:
        """A token's rights cannot change, and hosts may still use it, so one that falls short gets a successor."""
        given, places = getattr(self._settings, key), self._settings.places
        text = f"token that may {action} {' and '.join(target.target for target in places)}"
        paths = (folder / f"influxdb-{action}-token{f'-{number}' * (number > 1)}" for number in itertools.count(1))
        for token in itertools.chain([given] if given and given is not self._token else [], map(stored_in, paths)):
            if path := unwritten(token):
                yield Step(
                    "create", f"{text}, in {path}", partial(write_secret, path, partial(self._new_token, action))
                )
                break
            if all(self._bucket(target) and works(target, token) for target in places):
                yield Step("exists", f"{text}, in {token.file or 'the config'}")
                break
        if token is not given and token.file:
            lines.append(f'{key}_file = "{token.file.name}"')

    def _new_token(self, action: str) -> str:
        library = self._library
        buckets = [self._bucket(target).id for target in self._settings.places]
        resources = [library.PermissionResource(type="buckets", id=one, org_id=self._org_id) for one in buckets]
        request = library.Authorization(
            org_id=self._org_id,
            description=f"cluster-exporter: {action} {self._settings.bucket}",
            permissions=[library.Permission(action=action, resource=resource) for resource in resources],
        )
        create = partial(self._client.authorizations_api().create_authorization, authorization=request)
        return str(self._call(create).token)

    def _bucket(self, target: InfluxSettings) -> Any:
        try:
            found = self._call(partial(self._client.buckets_api().find_buckets, name=target.bucket, **self._org))
        except _Missing:
            return None
        return next(iter(found.buckets or ()), None)

    def _call(self, request: Callable[[], Any]) -> Any:
        url = self._settings.url
        try:
            return self._connection.call(self._token, Deadline(self._settings.timeout), request)
        except Rejected as rejected:
            status = rejected.reply.status
            text = f"{url} answered HTTP {status} ({message(rejected.reply)})"
        except (ValueError, TypeError, AttributeError):  # the library's, for a reply of another shape
            raise Failure(f"{url} did not answer as InfluxDB 2 does: check that the url leads to it") from None
        if status == 404:
            raise _Missing(text)
        if status == 401:
            raise NotAdmin(f"{text}: {_ADMIN_HINT}")
        raise Failure(f"{text}: check the names, the token's rights, and on Cloud the limits of the plan")
