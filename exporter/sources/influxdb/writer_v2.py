"""The v2 write API, through influxdb-client."""

import sys
import warnings
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from urllib3 import HTTPResponse, PoolManager
from urllib3.exceptions import HTTPError, InsecureRequestWarning

from exporter import __version__
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.http import Reply, trusted_certificates, unreachable
from exporter.core.sockets import Sockets
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import MAX_REPLY_BYTES


def _import_library() -> ModuleType:
    """It loads NumPy wherever that is installed, for a class that we do not use: 12 MB on every GPU node."""
    hidden = "numpy" not in sys.modules
    if hidden:
        sys.modules["numpy"] = None  # type: ignore[assignment]
    try:
        import influxdb_client
    finally:
        if hidden:
            del sys.modules["numpy"]
    library: ModuleType = influxdb_client
    return library


class _BoundedPool:
    """The library reads an error's body whole, however long it is."""

    def __init__(self, manager: PoolManager) -> None:
        self.clear = manager.clear
        self._manager = manager

    def request(self, method: str, url: str, **options: Any) -> HTTPResponse:
        with self._manager.request(method, url, **options, redirect=False) as response:
            body = response.read(MAX_REPLY_BYTES)
        return HTTPResponse(body, response.headers, response.status)


class V2Writer:
    def __init__(self, settings: InfluxSettings) -> None:
        library = _import_library()
        parts = urlsplit(settings.url)
        self._settings = settings
        self._server = f"{parts.scheme}://{parts.netloc}"
        self._sockets = Sockets(self._server)
        self._client = library.InfluxDBClient(
            settings.url,
            verify_ssl=settings.verify_tls,
            ssl_ca_cert=trusted_certificates(settings.ca_file),
            proxy=settings.proxy,
        )
        api = self._client.api_client
        api.user_agent = f"cluster-exporter/{__version__}"
        self._sockets.watch(api.rest_client.pool_manager)
        self._pool = api.rest_client.pool_manager = _BoundedPool(api.rest_client.pool_manager)
        # The service, not write_api(), which takes any 200 for success and compresses again.
        self._service = library.WriteService(api)
        self._rejection = library.rest.ApiException
        if not settings.verify_tls:
            warnings.simplefilter("ignore", InsecureRequestWarning)

    def write(self, packed: bytes, deadline: Deadline) -> Reply:
        settings = self._settings
        if settings.token:
            token = settings.token.reveal()
            if not (token.isascii() and token.isprintable()):
                raise Failure(
                    "the token of [influxdb] has a character that HTTP cannot carry: copy it again from InfluxDB"
                )
            self._service.api_client.set_default_header("Authorization", f"Token {token}")

        def exchange() -> Reply:
            try:
                response, status, headers = self._service.post_write_with_http_info(
                    settings.org or "",
                    settings.bucket,
                    packed,
                    precision="ns",
                    content_encoding="gzip",
                    content_type="text/plain; charset=utf-8",
                    _preload_content=False,
                    _request_timeout=(deadline.remaining + 0.1) * 1000,
                )
            except self._rejection as rejection:
                if not rejection.status:  # its name for a TLS error
                    raise unreachable(self._server, rejection) from None
                return Reply(rejection.status, rejection.headers, rejection.body or b"")
            return Reply(status, headers, response.data or b"")

        try:
            return self._sockets.call(deadline, exchange)
        except (OSError, HTTPError) as error:
            raise unreachable(self._server, error) from None

    def close(self) -> None:
        self._sockets.cut()
        self._pool.clear()
