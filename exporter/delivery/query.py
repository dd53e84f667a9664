"""Reads with InfluxQL, the one language that InfluxDB 1, 2 and 3 share."""

import re
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from exporter.deadline import Deadline
from exporter.delivery.replies import message
from exporter.delivery.settings import InfluxSettings
from exporter.delivery.writer import connect, credentials
from exporter.errors import Failure, excerpt

MAX_RESULT_BYTES = 512 * 2**20

_DENIED = re.compile("not authorized|requires (?:READ|admin)|insufficient permissions|unauthorized", re.IGNORECASE)
_MISSING = re.compile("(?:database|retention policy|bucket|dbrp|mapping)(?: .{0,200})? not found", re.IGNORECASE)


class MayNotRead(Failure):
    """The credentials are wrong, or allow writing only."""


class NotFound(Failure):
    """The database, the retention policy or a bucket's DBRP mapping is missing."""


class Series(msgspec.Struct):
    name: str = ""
    tags: dict[str, str] = {}  # those of GROUP BY; "" where a series lacks one
    columns: list[str] = []
    values: list[list[Any]] = []
    partial: bool = False

    def rows(self) -> list[dict[str, Any]]:
        """Each row by column, with the series' tags."""
        return [self.tags | dict(zip(self.columns, row, strict=False)) for row in self.values]


class _Result(msgspec.Struct):
    series: list[Series] | None = None
    error: str = ""
    partial: bool = False


class _Chunk(msgspec.Struct):
    results: list[_Result] | None = None
    error: str = ""


def identifier(name: str) -> str:
    """A measurement, tag, field or database, quoted. Values go in `params`."""
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def database_and_policy(settings: InfluxSettings) -> tuple[str, str | None]:
    """As InfluxQL knows them: servers map the bucket `a/b` to database a and retention policy b."""
    if settings.bucket:
        database, _, policy = settings.bucket.partition("/")
        return database, policy or None
    return settings.database or "", settings.retention_policy


class Reader:
    """`with Reader(config.influxdb) as reader: reader.query('SELECT ... WHERE "node" = $n', deadline, {"n": name})`"""

    def __init__(self, settings: InfluxSettings) -> None:
        self._settings = settings
        self._client = connect(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def query(
        self, statement: str, deadline: Deadline, params: Mapping[str, str | int | float] | None = None
    ) -> list[Series]:
        """The whole result of one statement, with times in epoch milliseconds. Raises Failure rather than give part."""
        settings = self._settings
        database, policy = database_and_policy(settings)
        if settings.read_username or settings.read_token:
            login = credentials(settings.read_username, settings.read_password, settings.read_token)
        else:
            login = credentials(settings.username, settings.password, settings.token)
        # In chunks, since max-row-limit cuts any other reply.
        options = {"db": database, "rp": policy, "epoch": "ms", "chunked": "true", "q": statement}
        if params:
            options["params"] = msgspec.json.encode(params).decode()
        reply = self._client.request("GET", "/query", deadline, params=options, limit=MAX_RESULT_BYTES, **login)
        if reply.status != 200:
            raise self._failure(f"HTTP {reply.status}, {message(reply)}", denied=reply.status in (401, 403))
        try:
            chunks = msgspec.json.Decoder(_Chunk).decode_lines(reply.body)
        except (msgspec.DecodeError, UnicodeDecodeError):
            chunks = []
        results = [result for chunk in chunks for result in chunk.results or ()]
        for error in [part.error for parts in (chunks, results) for part in parts if part.error]:
            raise self._failure(excerpt(error))
        if not any(chunk.results is not None for chunk in chunks):
            raise Failure(f"{settings.url} did not answer in InfluxQL: check that the url leads to InfluxDB itself")
        if results and (results[-1].partial or any(series.partial for series in results[-1].series or ())):
            raise Failure(f"{settings.url} sent only part of a result: ask for a shorter time, or raise max-row-limit")
        return _joined([series for result in results for series in result.series or ()])

    def _failure(self, words: str, *, denied: bool = False) -> Failure:
        settings = self._settings
        if denied or _DENIED.search(words):
            keys = "read_token" if settings.bucket or settings.token else "read_username and read_password"
            return MayNotRead(
                f"may not read {settings.target} ({words}): set {keys} under [influxdb] to credentials that may"
            )
        if _MISSING.search(words):
            return NotFound(f"cannot query {settings.target} ({words}): `cluster-exporter check` prints the mend")
        return Failure(f"a query to {settings.url} failed ({words})")


def _joined(pieces: list[Series]) -> list[Series]:
    whole: list[Series] = []
    for piece in pieces:
        if whole and (whole[-1].name, whole[-1].tags) == (piece.name, piece.tags):
            whole[-1].values += piece.values
        else:
            piece.partial = False
            whole.append(piece)
    return whole
