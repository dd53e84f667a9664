"""The `[influxdb]` and `[spool]` sections."""

import json
import os
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from exporter.core.config.keys import BadKey, Key, Seconds, Secret, Size, check_url


class LongTermSettings(Struct, kw_only=True, frozen=True):
    retention_policy: Annotated[str | None, Key("InfluxDB 1: the retention policy.", '"long_term"')] = None
    database: Annotated[
        str | None, Key("InfluxDB 1: another database. Default: that of `[influxdb]`.", '"cluster_long_term"')
    ] = None
    bucket: Annotated[str | None, Key("InfluxDB 2, 3 and Cloud: the bucket.", '"cluster/long_term"')] = None
    rollups: Annotated[
        bool | None,
        Key("Whether this exporter makes the hourly rollups. Default: if it collects `[slurm]`.", "true"),
    ] = None

    def __post_init__(self) -> None:
        if self.bucket and (self.database or self.retention_policy):
            other = "database" if self.database else "retention_policy"
            raise BadKey("bucket", f"{other} is given too: keep {other} for InfluxDB 1, or bucket for later ones")


class InfluxSettings(Struct, kw_only=True, frozen=True):
    url: Annotated[str, Key("The server's URL, with any path that a reverse proxy adds.")] = "http://localhost:8086"
    database: Annotated[str | None, Key("InfluxDB 1: the database. Give this or `bucket`.", '"cluster"')] = None
    retention_policy: Annotated[
        str | None, Key("InfluxDB 1: the retention policy. Default: the database's own default.", '"autogen"')
    ] = None
    username: Annotated[str | None, Key("InfluxDB 1: a user who may write to the database.", '"exporter"')] = None
    password: Annotated[Secret | None, Key("InfluxDB 1: that user's password.")] = None
    bucket: Annotated[
        str | None,
        Key("InfluxDB 2, 3, Cloud and VictoriaMetrics: the bucket, written through the v2 API.", '"cluster"'),
    ] = None
    org: Annotated[str | None, Key("InfluxDB 2: the bucket's organization.", '"hpc"')] = None
    token: Annotated[Secret | None, Key("InfluxDB 2, 3 and Cloud: a token that may write to the bucket.")] = None
    read_username: Annotated[
        str | None, Key("The user that reports and `check` query as, if `username` may only write.", '"reader"')
    ] = None
    read_password: Annotated[Secret | None, Key("The password of `read_username`.")] = None
    read_token: Annotated[Secret | None, Key("A token for reports and `check`, if `token` may only write.")] = None
    ca_file: Annotated[
        Path | None, Key("The CA of the server's certificate. Default: the system's.", '"/etc/pki/site-ca.pem"')
    ] = None
    verify_tls: Annotated[bool, Key("Whether the server's certificate is checked.")] = True
    proxy: Annotated[
        str | None, Key("An HTTP proxy. Proxy environment variables are ignored.", '"http://proxy.example.org:3128"')
    ] = None
    timeout: Annotated[Seconds, Key("The timeout for one write request.", least=0.1)] = 15
    long_term: Annotated[
        LongTermSettings | None, Key("Where job records, usage and hourly rollups go, so that raw points can expire.")
    ] = None

    def __post_init__(self) -> None:
        check_url("url", self.url)
        if "?" in self.url or "#" in self.url or self.url.rstrip("/").endswith(("/write", "/api/v2")):
            raise BadKey("url", 'must name the server alone, such as "http://localhost:8086": the route is added to it')
        if self.proxy:
            check_url("proxy", self.proxy)
        if self.database and self.bucket:
            raise BadKey("bucket", "database is given too: keep database for InfluxDB 1, or bucket for later ones")
        if not self.database and not self.bucket:
            raise BadKey("database", 'missing: add database = "cluster" for InfluxDB 1, or bucket for later ones')
        if self.database and self.org:
            raise BadKey("org", "goes with bucket, not with database: remove it, or replace database with bucket")
        for key in ("username", "retention_policy"):
            if self.bucket and getattr(self, key):
                raise BadKey(key, "goes with database, not with bucket: remove it")
        for prefix in ("", "read_"):
            user, password, token = (getattr(self, prefix + key) for key in ("username", "password", "token"))
            if user and token:
                raise BadKey(f"{prefix}token", f"{prefix}username is given too: keep one of them")
            if user and not password:
                raise BadKey(f"{prefix}password", f"missing: add {prefix}password or {prefix}password_file")
            if password and not user:
                raise BadKey(f"{prefix}username", f"missing: add the user that {prefix}password belongs to")
        if self.ca_file and not os.path.isfile(self.ca_file):
            raise BadKey("ca_file", f"{self.ca_file} is missing or not accessible: check the path")
        if self.long_term:
            self._check_long_term(self.long_term)

    def _check_long_term(self, place: LongTermSettings) -> None:
        """What only the server can tell, such as its default policy, is left to `check` and `setup`."""
        if self.bucket:
            key, fix = "bucket", f"bucket = {json.dumps(self.bucket.partition('/')[0] + '/long_term')}"
        else:
            key, fix = "retention_policy", 'retention_policy = "long_term"'
        for given in ("database", "retention_policy") if self.bucket else ("bucket",):
            if getattr(place, given):
                parent = "a bucket" if self.bucket else "a database"
                raise BadKey(f"long_term.{given}", f"[influxdb] names {parent}: replace it with {fix}")
        if not (place.bucket or place.database or place.retention_policy):
            raise BadKey(f"long_term.{key}", f"missing: add {fix}, or remove the section")
        if (target := self.long_term_target) and target.target == self.target:
            raise BadKey(f"long_term.{key}", same_place(self.target))

    @property
    def long_term_target(self) -> "InfluxSettings | None":
        """The same server and logins, with the place that `[influxdb.long_term]` names."""
        if not (place := self.long_term):
            return None
        database = None if place.bucket else place.database or self.database
        return replace(
            self, database=database, retention_policy=place.retention_policy, bucket=place.bucket, long_term=None
        )

    @property
    def places(self) -> "list[InfluxSettings]":
        """Where raw points go, and then any long-term place."""
        return [self, target] if (target := self.long_term_target) else [self]

    @property
    def target(self) -> str:
        """For messages, such as `database "cluster"`."""
        policy = f'retention policy "{self.retention_policy}" of ' if self.retention_policy else ""
        return f'bucket "{self.bucket}"' if self.bucket else f'{policy}database "{self.database}"'


def same_place(where: str) -> str:
    return f"{where} holds the raw points too, and rollups would be mixed with them: name another place"


class SpoolSettings(Struct, kw_only=True, frozen=True):
    max_size: Annotated[Size, Key("Each spool's size limit. The oldest points are dropped first.", least=2**16)] = 2**30
    min_free: Annotated[
        Size, Key("Disk space to leave free. In an outage, the oldest points are dropped if that frees enough.")
    ] = 256 * 2**20
    drain_time: Annotated[Seconds, Key("How long `--once` keeps sending the backlog.")] = 20
