"""Mocks of InfluxDB 2.7, Cloud, 3.6 and 3.10: the real 1.6 stores and selects, and these apply each one's differences.

They follow those releases' source, and Cloud's manual. They do not have the query planner of 3.
"""

import json
import re
import time
from collections import defaultdict

import pytest

from exporter.sources.influxdb.settings import InfluxSettings
from tests.support.standins.influx import FaultProxy

_FILE_NANOSECONDS = 600 * 10**9
_UNITS = {"ms": 10**6, "m": 60 * 10**9, "d": 86400 * 10**9}


def _error(words):
    return 200, {"results": [{"statement_id": 0, "error": words}]}


class _Release(FaultProxy):
    """`buckets` has the real server's database for each name. Any token but WRITE_ONLY may do everything."""

    def __init__(self, influxdb):
        super().__init__(influxdb)
        self.buckets = {}
        self.rule = self.answer

    def __exit__(self, *_):
        super().__exit__()
        for database in self.buckets.values():
            self.upstream.query(f"DROP DATABASE {database.name}")

    def create(self, bucket):
        if bucket not in self.buckets:
            self.buckets[bucket] = self.upstream.new_database()

    def write(self, bucket, lines):
        self.create(bucket)
        self.buckets[bucket].write(lines)

    def config(self, bucket):
        return f'[influxdb]\nurl = "{self.url}"\nbucket = "{bucket}"\n'

    @property
    def statements(self):
        return [request.params["q"] for request in self.requests if request.path == "/query"]

    def answer(self, request):
        routes = {"/ping": self._ping, "/query": self._query, "/write": self._write, "/api/v2/write": self._write}
        return routes[request.path](request) if request.path in routes else (404, b"not found")

    def _select(self, bucket, params):
        params = {key: params.get(key) for key in ("q", "epoch", "params")} | {"db": self.buckets[bucket].name}
        return self.upstream.http.get(f"{self.upstream.url}/query", params=params, timeout=60).json()


class InfluxDB2(_Release):
    WRITE_ONLY = "write-only"
    headers = (("X-Influxdb-Build", "OSS"), ("X-Influxdb-Version", "v2.7.12"))

    def answer(self, request):
        return *super().answer(request), self.headers

    def _mapped(self, database, policy):
        """Each bucket has a virtual DBRP mapping."""
        return {tuple(name.split("/", 1)) if "/" in name else (name, None): name for name in self.buckets}.get(
            (database, None if policy == "autogen" else policy)
        )

    def _ping(self, request):
        return 204, b""

    def _write(self, request):
        if (bucket := request.params["bucket"]) not in self.buckets:
            return 404, {"code": "not found", "message": f'bucket "{bucket}" not found'}
        self.write(bucket, request.lines)
        return 204, b""

    def _query(self, request):
        bucket = self._mapped(request.params["db"], request.params.get("rp"))
        # Mappings that a token may not read are filtered out.
        if not bucket or request.headers.get("Authorization") == f"Token {self.WRITE_ONLY}":
            return _error(f"database not found: {request.params['db']}")
        return 200, self._select(bucket, request.params)


class Cloud(InfluxDB2):
    """It has only the mappings that an administrator has made."""

    headers = (("X-Influxdb-Build", "cloud2"),)

    def __init__(self, influxdb):
        super().__init__(influxdb)
        self.mappings = {}

    def _mapped(self, database, policy):
        return self.mappings.get((database, policy))


class InfluxDB36(_Release):
    """Core, 3.0 to 3.6."""

    version = "3.6.0"
    too_many_files = "Query would exceed file limit of {limit} parquet files. Please specify a smaller time range"

    def __init__(self, influxdb):
        super().__init__(influxdb)
        self.file_limit = 432
        self._files = defaultdict(set)

    def write(self, bucket, lines):
        super().write(bucket, lines)
        for line in lines:
            if (stamp := line.rpartition(" ")[2]).isdigit():
                self._files[bucket, re.split("[, ]", line)[0]].add(int(stamp) // _FILE_NANOSECONDS)

    def _ping(self, request):
        return 200, {"version": self.version, "revision": "0123abcd"}

    def _write(self, request):
        policy = request.params.get("rp", "default").lower()
        suffix = "" if policy in ("autogen", "default") else f"/{policy}"
        bucket = request.params.get("bucket") or request.params["db"] + suffix
        self.write(bucket, request.lines)  # it makes the database before it notices an empty write
        return (204, b"") if request.lines else (400, b"incoming write was empty")

    def _files_touched(self, bucket, statement):
        """Of the table that has most."""
        start, end = 0, 2**63
        for sign, relative, number, unit in re.findall(r"time ([<>])=? (now\(\) - )?(\d+)(ms|m|d)", statement):
            bound = time.time_ns() - int(number) * _UNITS[unit] if relative else int(number) * _UNITS[unit]
            start, end = (bound, end) if sign == ">" else (start, bound)
        tables = re.search(r"^SELECT .*? FROM (.*?)(?: WHERE| GROUP| LIMIT|$)", statement)
        return max(
            sum(start < (file + 1) * _FILE_NANOSECONDS and file * _FILE_NANOSECONDS < end for file in files)
            for files in [(), *(self._files[bucket, name] for name in re.findall(r"\w+", tables[1] if tables else ""))]
        )

    def _query(self, request):
        bucket = request.params["db"]  # rp is ignored
        if bucket not in self.buckets:
            return self._missing(bucket)
        if (files := self._files_touched(bucket, request.params["q"])) > self.file_limit:
            return self._refusal("External error: " + self.too_many_files.format(limit=self.file_limit, files=files))
        return self._result(bucket, request.params)

    def _missing(self, bucket):
        return 404, {"error": f"query error: database not found: {bucket}"}

    def _refusal(self, words):
        return 500, f"query error: error while planning query: {words}".encode()

    def _result(self, bucket, params):
        reply = self._select(bucket, params | {"params": None})
        error = reply.get("error") or reply["results"][0].get("error")
        return self._refusal(error) if error else (200, reply)


class InfluxDB310(InfluxDB36):
    """Core, from 3.9."""

    version = "3.10.1"
    too_many_files = (
        "Query would scan {files} Parquet files, exceeding the file limit. InfluxDB 3 Core caps file access"
    )

    def _missing(self, bucket):
        return _error(f"Cannot retrieve database: External error: database not found: {bucket}")

    def _refusal(self, words):
        return _error(f"datafusion error: {words}")

    def _result(self, bucket, params):
        limited = re.fullmatch(r"(SELECT [^(]* FROM .*) LIMIT (\d+)", params["q"])
        reply = self._select(bucket, params | {"q": limited[1]} if limited else params)
        if error := reply.get("error") or reply["results"][0].get("error"):
            return self._refusal(error)
        found = reply["results"][0].get("series", [])
        for series in found if limited else ():
            series["values"] = _limit_each_field(series["values"], int(limited[2]))
        if params.get("chunked") != "true":
            return 200, reply
        # A chunk for each series, with nothing between them, and so no body at all without rows.
        results = ({"statement_id": 0, "series": [one], "partial": one is not found[-1]} for one in found)
        return 200, "".join(json.dumps({"results": [result]}) for result in results).encode()


def _limit_each_field(rows, limit):
    kept, counts = [], defaultdict(int)
    for stamp, *cells in rows:
        for at, cell in enumerate(cells):
            counts[at] += cell is not None
        cells = [cell if counts[at] <= limit else None for at, cell in enumerate(cells)]
        if any(cell is not None for cell in cells):
            kept.append([stamp, *cells])
    return kept


THREE = [InfluxDB36, InfluxDB310]


def on(*releases):
    """Run the test with each of these mocks as its `server`."""
    return pytest.mark.parametrize("server", releases, indirect=True)


@pytest.fixture
def server(request, influxdb):
    with request.param(influxdb) as made:
        yield made


def settings(server, **keys):
    return InfluxSettings(url=server.url, **keys or {"bucket": "cluster"})
