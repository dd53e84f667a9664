"""influxdb-client, held to our deadlines, limits and messages."""

import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar
from urllib.parse import urlsplit

from urllib3 import HTTPResponse, PoolManager
from urllib3.exceptions import HTTPError, InsecureRequestWarning

from exporter import __version__
from exporter.core.config.keys import Secret
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.http import Reply, trusted_certificates, unreachable
from exporter.core.sockets import Sockets
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import MAX_REPLY_BYTES

T = TypeVar("T")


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
        options["preload_content"] = False
        with self._manager.request(method, url, **options, redirect=False) as response:
            body = response.read(MAX_REPLY_BYTES)
        return HTTPResponse(body, response.headers, response.status)


class Rejected(Exception):
    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class V2Client:
    def __init__(self, settings: InfluxSettings) -> None:
        self.library = library = _import_library()
        parts = urlsplit(settings.url)
        self._server = f"{parts.scheme}://{parts.netloc}"
        self._sockets = Sockets(self._server)
        self.client = library.InfluxDBClient(
            settings.url,
            verify_ssl=settings.verify_tls,
            ssl_ca_cert=trusted_certificates(settings.ca_file),
            proxy=settings.proxy,
        )
        api = self.client.api_client
        api.user_agent = f"cluster-exporter/{__version__}"
        self._sockets.watch(api.rest_client.pool_manager)
        self._pool = api.rest_client.pool_manager = _BoundedPool(api.rest_client.pool_manager)
        if not settings.verify_tls:
            warnings.simplefilter("ignore", InsecureRequestWarning)

    def call(self, token: Secret | None, deadline: Deadline, request: Callable[[], T]) -> T:
        """Run one of the library's requests. Raises Rejected for a status above 299, and Failure for no reply."""
        if token:
            text = token.reveal()
            if not (text.isascii() and text.isprintable()):
                raise Failure(
                    "the token of [influxdb] has a character that HTTP cannot carry: copy it again from InfluxDB"
                )
            self.client.api_client.set_default_header("Authorization", f"Token {text}")
        try:
            return self._sockets.call(deadline, request)
        except self.library.rest.ApiException as rejection:
            if not rejection.status:  # its name for a TLS error
                raise unreachable(self._server, rejection) from None
            body = rejection.body or b""
            raise Rejected(
                Reply(rejection.status, rejection.headers, body.encode() if isinstance(body, str) else body)
            ) from None
        except (OSError, HTTPError) as error:
            raise unreachable(self._server, error) from None

    def close(self) -> None:
        self._sockets.cut()
        self._pool.clear()
