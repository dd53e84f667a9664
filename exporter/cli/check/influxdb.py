"""The InfluxDB lines of `check`. Nothing here writes a point."""

import re
import shlex
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import closing, suppress

from msgspec.structs import replace

from exporter.cli.check.finding import Finding, Verdict
from exporter.collectors.gpu import cards
from exporter.collectors.room import collector as room
from exporter.collectors.slurm import classic
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.wording import listed
from exporter.outputs.influxdb.spool.batch import Batch
from exporter.sources.influxdb.replies import accepts_empty_write, classify, message
from exporter.sources.influxdb.server import Server, database_and_policy, v3_database
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import open_writer
from exporter.store.influxql import AccessDenied, NotFound, Reader, Series, identifier, literal
from exporter.store.setup.influxdb1 import influx_command

# Each classic measurement's collector, and the type of its `value` as InfluxQL names it.
CLASSIC = {
    measurement.name: (collector, "integer" if measurement.fields["value"].type is int else "float")
    for collector, measurements in (
        ("slurm", (classic.NCPUS_ALLOCATED, classic.NODES, classic.JOBS, classic.UTILIZATION)),
        ("room", (room.TEMPERATURE,)),
        ("gpu", (cards.TEMPERATURE, cards.POWER_DRAW, cards.UTILIZATION, cards.MEMORY_UTILIZATION)),
    )
    for measurement in measurements
}
_DAY_SECONDS = 86400
_PROBE = "exporter_process"
_SERIES_SHOWN = 8
_SETUP = "cluster-exporter setup --apply"

_Tags = frozenset[tuple[str, str]]
_Key = tuple[str, _Tags]


def _mapping_command(settings: InfluxSettings) -> str:
    database, policy = database_and_policy(settings)
    org = f" --org {shlex.quote(settings.org)}" if settings.org else ""
    bucket = f"influx bucket list{org} --name {shlex.quote(settings.bucket or database)} --hide-headers | cut -f1"
    names = f"--db {shlex.quote(database)} --rp {shlex.quote(policy or 'autogen')}"
    return f'influx v1 dbrp create{org} {names} --default --bucket-id "$({bucket})"'


def _fix_command(settings: InfluxSettings, status: int, error: str) -> str | None:
    name, policy = database_and_policy(settings)
    database = identifier(name)
    if "dbrp" in error.lower():
        return _mapping_command(settings)
    if "retention policy not found" in error:
        create = f"CREATE RETENTION POLICY {identifier(policy or 'autogen')} ON {database} DURATION INF REPLICATION 1"
        return influx_command(create if policy else f"{create} DEFAULT")
    if status == 404 and "database not found" in error:
        return influx_command(f"CREATE DATABASE {database}")
    if status == 404 and settings.bucket and re.match("bucket .*not found", error):
        org = f" --org {shlex.quote(settings.org)}" if settings.org else ""
        return f"influx bucket create{org} --name {shlex.quote(settings.bucket)}"
    if status == 403 and settings.username:
        return influx_command(
            f"GRANT {'WRITE' if settings.read_username else 'ALL'} ON {database} TO {identifier(settings.username)}"
        )
    return None


def _probe(reader: Reader, deadline: Deadline) -> list[Series]:
    return reader.query(f"SELECT * FROM {_PROBE} WHERE time > now() - 1m LIMIT 1", deadline)


def _identify(settings: InfluxSettings) -> Server:
    """Raises NotFound if a write would create the database."""
    deadline = Deadline(settings.timeout)
    with Reader(replace(settings, read_username=None, read_password=None, read_token=None)) as reader:
        server = reader.server(deadline)
        if server.is_v3:
            with suppress(AccessDenied):  # only an admin token creates any database that it names
                _probe(reader, deadline)
    return server


def _check_writing(subject: str, settings: InfluxSettings, fix: str | None) -> Finding:
    try:
        version = _identify(settings).version
        with closing(open_writer(settings)) as writer:
            reply = writer.write(Batch.of(b"", 0).packed, Deadline(settings.timeout))
    except NotFound:
        name = v3_database(settings)
        text = f'database "{name}" does not exist at {settings.url}, and the first write would create it. Correct the '
        text += "name, or run this" + ", with --retention-period unless points should be kept forever" * (not fix)
        return Finding(subject, "failed", f"{text}:\n{fix or f'influxdb3 create database {shlex.quote(name)}'}")
    except Failure as failure:
        return Finding(subject, "failed", str(failure))
    if accepts_empty_write(reply):
        server = f"InfluxDB {version} at {settings.url}" if version else settings.url
        return Finding(subject, "ok", f"{server} takes writes to {settings.target}")
    error = message(reply)
    if command := _fix_command(settings, reply.status, error):
        text = f"{settings.url} answered HTTP {reply.status} ({error}). As its administrator, run:\n{fix or command}"
        return Finding(subject, "failed", text)
    return Finding(subject, "failed", classify(reply, settings).reason)


def _check_reading(subject: str, settings: InfluxSettings, fix: str | None, *, rollups: bool) -> Finding:
    verdict: Verdict = "failed" if rollups else "warning"
    try:
        with Reader(settings) as reader:
            found = _probe(reader, Deadline(settings.timeout))
    except AccessDenied as failure:
        if settings.read_username or settings.read_token:
            return Finding(subject, "failed", str(failure))
        keys = "read_token" if settings.bucket or settings.token else "read_username and read_password"
        if rollups:
            text = f"this exporter makes the rollups, so it must read {settings.target}: set {keys}"
            return Finding(subject, "failed", f"{text}. `cluster-exporter setup` creates such a login")
        return Finding(subject, "ok", f"these credentials may only write, which is enough; `waste` needs {keys}")
    except NotFound:
        text = (
            f"InfluxQL does not find {settings.target}, so the dashboards and `waste` cannot read it. "
            "On Cloud and before InfluxDB 2.4, it needs a token that may read, and a DBRP mapping:"
        )
        return Finding(subject, verdict, f"{text}\n{fix or _mapping_command(settings)}")
    except Failure as failure:
        return Finding(subject, verdict, f"{failure}. The dashboards and `waste` need InfluxQL")
    if any(series.name != _PROBE for series in found):
        return Finding(subject, verdict, "this server has no InfluxQL, which the dashboards and `waste` need")
    return Finding(subject, "ok", f"may read {settings.target}")


def check_influxdb(settings: InfluxSettings, *, rollups: bool = False) -> list[Finding]:
    """`rollups`: this exporter makes them, and so must read both places."""
    findings = []
    fix = _SETUP if settings.long_term else None  # the server's own commands would not set the retention and shards
    for subject, place in zip(("influxdb", "influxdb long-term"), settings.places, strict=False):
        findings.append(_check_writing(subject, place, fix))
        if findings[-1].verdict == "ok":
            findings.append(_check_reading(f"{subject} queries", place, fix, rollups=rollups))
    if not settings.verify_tls and settings.url.lower().startswith("https:"):
        findings.append(Finding("influxdb", "warning", "TLS is not verified: remove verify_tls and set ca_file"))
    return findings


def _key(measurement: str, tags: Mapping[str, str]) -> _Key:
    return measurement, frozenset(tag for tag in tags.items() if tag[1])


def _name(key: _Key) -> str:
    return excerpt(",".join([key[0], *(f"{tag}={value}" for tag, value in sorted(key[1]))]), 160)


def _subject(key: _Key) -> _Key:
    """What a series is about, whatever other tags it has: a card, a room, or a partition."""
    tags = dict(key[1])
    about = next((tag for tag in ("uuid", "room", "partition") if tag in tags), None)
    return key[0], frozenset([(about, tags[about])]) if about else key[1]


def _changes(stored: set[_Key], ours: set[_Key], elsewhere: set[str]) -> Iterator[tuple[_Key, list[_Key]]]:
    """Each stored series that this config leaves, with the new ones that take its place."""
    by_subject = defaultdict(list)
    for key in ours:
        by_subject[_subject(key)].append(key)
    clusters = {dict(tags).get("cluster") for _, tags in ours}
    for old in sorted(stored - ours, key=_name):
        tags = dict(old[1])
        new = [key for key in by_subject[_subject(old)] if "state" not in tags or ("state", tags["state"]) in key[1]]
        if new:
            if stored.isdisjoint(new):  # else the change is made already, or `old` is another cluster's
                yield old, sorted(new, key=_name)
        elif tags.get("cluster") in {None, *clusters} and CLASSIC[old[0]][0] not in elsewhere:
            yield old, []


def _series_warning(heading: str, lines: list[str]) -> Finding:
    return Finding("classic series", "warning", f"{heading}\n{listed(lines, _SERIES_SHOWN)}")


def check_classic_series(
    settings: InfluxSettings,
    series: Iterable[tuple[str, Mapping[str, str]]],
    host: str = "",
    excused: Set[tuple[str, str]] = frozenset(),
) -> list[Finding]:
    """Names the recent classic series that this config would stop or fork. Nothing, where it may not read.

    `series`: the measurement and tags, `cluster` included, of what one round of all sources gave.
    `host`: this host, so that what exporters on other hosts write is not taken to stop.
    `excused`: the tags of series that may lack a value for another reason than the config.
    """
    ours = {_key(measurement, tags) for measurement, tags in series if measurement in CLASSIC}
    names, deadline = ", ".join(map(identifier, CLASSIC)), Deadline(4 * settings.timeout)
    recent = time.time() - 2 * _DAY_SECONDS, time.time() + _DAY_SECONDS
    try:
        with Reader(settings) as reader:
            found = reader.query_window(
                lambda during: f'SELECT last("value") FROM {names} WHERE {during} GROUP BY *', *recent, deadline
            )
            fields = reader.query(f"SHOW FIELD KEYS FROM {names}", deadline)
            others = reader.query_window(
                lambda during: (
                    f"SELECT last(ok) FROM exporter_collector WHERE {during} AND host != {literal(host)} "
                    "GROUP BY collector"
                ),
                *recent,
                deadline,
            )
    except (AccessDenied, NotFound):
        return []
    except Failure as failure:
        return [Finding("classic series", "warning", f"could not compare with the stored series: {failure}")]
    stored = {_key(one.name, one.tags) for one in found if one.name in CLASSIC}
    changes = list(_changes(stored, ours, {one.tags.get("collector", "") for one in others}))
    findings = []
    if forks := [f"{_name(old)} -> {_name(new[0])}" + " and others" * (len(new) > 1) for old, new in changes if new]:
        heading = f"this config would fork {len(forks):,} stored series; restore the tags, or adapt the panels:"
        findings.append(_series_warning(heading, forks))
    if stops := [_name(old) for old, new in changes if not new and excused.isdisjoint(old[1])]:
        heading = f"this config would stop {len(stops):,} stored series; check its groups, rooms and GPUs:"
        findings.append(_series_warning(heading, stops))
    for one in fields:
        types = {row.get("fieldType") for row in one.rows() if row.get("fieldKey") == "value"}
        if types and any(name == one.name for name, _ in ours) and (wanted := CLASSIC[one.name][1]) not in types:
            text = (
                f"{one.name} is stored as {excerpt(str(types.pop()))} and would be written as {wanted}, "
                "which InfluxDB refuses (versions 1 and 2: until the next shard begins): use another database, "
                "or expect those points in `cluster-exporter spool`"
            )
            findings.append(Finding("classic series", "warning", text))
    text = (
        f"{len(stored & ours):,} stored series go on" if stored else "no classic series was stored in the last two days"
    )
    return findings or [Finding("classic series", "ok", text)]
