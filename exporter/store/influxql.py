"""Reads with InfluxQL, the one language that InfluxDB 1, 2 and 3 share."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, Literal, Self

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.http import Reply
from exporter.sources.influxdb.replies import message
from exporter.sources.influxdb.server import Server, database_and_policy, identify, v3_database
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import connect, credentials

MAX_RESULT_BYTES = 512 * 2**20

_DENIED = re.compile("not authorized|requires (?:READ|admin)|insufficient permissions|unauthorized", re.IGNORECASE)
_MISSING = re.compile("(?:database|retention policy|bucket|dbrp|mapping)(?: .{0,200})? not found", re.IGNORECASE)
_FILE_LIMIT = re.compile("parquet files", re.IGNORECASE)
# In ms: 512, 64 and 8 days, a day, 6 hours and an hour. The long ones pass quickly over time that has no points.
_SLICES = [hours * 3_600_000 for hours in (512 * 24, 64 * 24, 8 * 24, 24, 6, 1)]


class AccessDenied(Failure):
    """The credentials are wrong, or allow writing only."""


class NotFound(Failure):
    """The database, the retention policy or a bucket's DBRP mapping is missing."""


class TooManyFiles(Failure):
    """InfluxDB 3 Core reads 432 files for a query, which is three days of points or less."""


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


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n") + quote


def identifier(name: str) -> str:
    """A measurement, tag, field or database, quoted."""
    return _quoted(name, '"')


def literal(text: str) -> str:
    """A string value, quoted. InfluxDB 3.0 to 3.6 have no bound parameters."""
    return _quoted(text, "'")


def read_login(settings: InfluxSettings) -> dict[str, Any]:
    if settings.read_username or settings.read_token:
        return credentials(settings.read_username, settings.read_password, settings.read_token)
    return credentials(settings.username, settings.password, settings.token)


class Reader:
    """`with Reader(config.influxdb) as reader: reader.query(f'SELECT ... WHERE node = {literal(name)}', deadline)`"""

    def __init__(self, settings: InfluxSettings, epoch: Literal["ms", "ns"] = "ms") -> None:
        self._settings = settings
        self._epoch = epoch
        self._client = connect(settings)
        self._server: Server | None = None
        self._chunked = True  # since max-row-limit cuts any other reply

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def server(self, deadline: Deadline) -> Server:
        if self._server is None:
            self._server = identify(self._client, read_login(self._settings), deadline)
        return self._server

    def query(self, statement: str, deadline: Deadline) -> list[Series]:
        """The whole result of one statement, with times in the unit of `epoch`. A partial result raises Failure.

        From InfluxDB 3.9, `LIMIT n` gives n values of each field, so only the first n rows of a series are whole.
        """
        settings = self._settings
        reply = self._get(statement, deadline)
        if self._chunked and reply.status == 200 and not reply.body:
            # InfluxDB 3.9 sends this for no rows, and so does a broken proxy. Without chunks there is always a body.
            self._chunked = False
            reply = self._get(statement, deadline)
        if reply.status != 200:
            raise self._failure(f"HTTP {reply.status}, {message(reply)}", deadline, denied=reply.status in (401, 403))
        try:
            chunks = msgspec.json.Decoder(_Chunk).decode_lines(reply.body)
        except (msgspec.DecodeError, UnicodeDecodeError):
            chunks = []
        results = [result for chunk in chunks for result in chunk.results or ()]
        for error in [part.error for parts in (chunks, results) for part in parts if part.error]:
            raise self._failure(excerpt(error), deadline)
        if not any(chunk.results is not None for chunk in chunks):
            raise Failure(f"{settings.url} did not answer in InfluxQL: check that the url leads to InfluxDB itself")
        if results and (results[-1].partial or any(series.partial for series in results[-1].series or ())):
            raise Failure(f"{settings.url} sent only part of a result: shorten the period, or raise max-row-limit")
        return joined(series for result in results for series in result.series or ())

    def query_window(
        self, statement: Callable[[str], str], start: float, end: float, deadline: Deadline
    ) -> list[Series]:
        """Like `query`, from `start` to `end` inclusive, in epoch seconds. `statement` is given the condition on time.

        A window that the server finds too long is asked for in slices, and each series then has the rows of every
        slice, the oldest slice first. So the caller combines what an aggregate or LIMIT gives for each.
        Slices end on whole hours, which leaves the buckets of `GROUP BY time(1h)` and its divisors whole.
        A slice without points has no buckets, so use `fill(none)`.
        """

        def fetch(since: int, before: int) -> Iterator[Series]:
            try:
                yield from self.query(statement(f"time >= {since}ms AND time < {before}ms"), deadline)
            except TooManyFiles:
                if not (step := next((step for step in _SLICES if step < before - since), 0)):
                    raise
                for cuts in pairwise([since, *range((since // step + 1) * step, before, step), before]):
                    yield from fetch(*cuts)

        return joined(fetch(round(start * 1000), round(end * 1000) + 1))

    def _get(self, statement: str, deadline: Deadline) -> Reply:
        database, policy = database_and_policy(self._settings)
        if policy and self.server(deadline).is_v3:
            database, policy = v3_database(self._settings), None
        chunked, login = str(self._chunked).lower(), read_login(self._settings)
        options = {"db": database, "rp": policy, "epoch": self._epoch, "chunked": chunked, "q": statement}
        login["headers"]["Accept-Encoding"] = "identity"  # packing takes the server a third of a long query's time
        return self._client.request("GET", "/query", deadline, params=options, limit=MAX_RESULT_BYTES, **login)

    def _failure(self, error: str, deadline: Deadline, *, denied: bool = False) -> Failure:
        settings = self._settings
        keys = "read_token" if settings.bucket or settings.token else "read_username and read_password"
        fix = f"set {keys} under [influxdb] to credentials with read access"
        if denied or _DENIED.search(error):
            return AccessDenied(f"no permission to read {settings.target} ({error}): {fix}")
        if _MISSING.search(error):
            if self.server(deadline).maps_buckets:
                return AccessDenied(f"{settings.target} is missing or may not be read ({error}): {fix}")
            return NotFound(f"cannot query {settings.target} ({error}): `cluster-exporter check` prints the fix")
        if _FILE_LIMIT.search(error):
            return TooManyFiles(f"a query to {settings.url} needs too many files ({error}): raise --query-file-limit")
        return Failure(f"a query to {settings.url} failed ({error}): see the server's log")


def joined(parts: Iterable[Series]) -> list[Series]:
    whole: dict[tuple[str, frozenset[tuple[str, str]]], Series] = {}
    for part in parts:
        part.partial = False
        series = whole.setdefault((part.name, frozenset(part.tags.items())), part)
        if series is not part:
            series.values += part.values
    return list(whole.values())
