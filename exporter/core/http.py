"""HTTP with a deadline on the whole request, a limit on the reply, verified TLS and no redirects."""

import base64
import ssl
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError, InsecureRequestWarning

from exporter import __version__
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt, hide
from exporter.core.sockets import Sockets

MAX_REPLY_BYTES = 64 * 2**20


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # looked up in any case
    body: bytes


def unreachable(server: str, error: BaseException) -> Failure:
    """Name the root cause. The libraries' own messages quote URLs and headers, which may hold secrets."""
    for _ in range(10):
        if isinstance(error, ssl.SSLError) or not (inner := error.__cause__ or error.__context__):
            break
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return Failure(
            f"the TLS certificate of {server} is not trusted ({error.verify_message}): "
            "use the name that it was issued for, and set ca_file to its CA"
        )
    if isinstance(error, ssl.SSLError) and error.library == "X509":
        return Failure(f"the ca_file for {server} holds no certificate that can be read: save it in PEM format")
    if isinstance(error, ssl.SSLError):
        return Failure(f"TLS with {server} failed ({error.reason}): check whether the url should start with http://")
    cause = excerpt(error.strerror or str(error)) if isinstance(error, OSError) else type(error).__name__
    return Failure(f"cannot reach {server} ({cause}): check the url, and that the server runs")


class Client:
    """Talks to one server, at `http://`, `https://` or `unix:///path/of/socket`, one request at a time.

    The environment's proxies and netrc are ignored, so that cron, systemd and a shell behave alike.
    """

    def __init__(
        self, url: str, *, ca_file: Path | None = None, verify_tls: bool = True, proxy: str | None = None
    ) -> None:
        parts = urlsplit(url)
        unix_path = parts.path if parts.scheme == "unix" else None
        self.server = unix_path or f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self._base = "http://localhost" if unix_path else url
        self._sockets = Sockets(self.server, unix_path)
        adapter = HTTPAdapter()
        self._sockets.watch(adapter.poolmanager)
        self._session = session = requests.Session()
        session.trust_env = False
        session.headers["User-Agent"] = f"cluster-exporter/{__version__}"
        session.verify = trusted_certificates(ca_file) or True if verify_tls else False
        session.mount("http://", adapter)
        session.mount("https://", adapter)
        if proxy:
            session.proxies = {"http": proxy, "https": proxy}
            self._sockets.watch(adapter.proxy_manager_for(proxy))
        if not verify_tls:
            warnings.simplefilter("ignore", InsecureRequestWarning)

    def request(
        self,
        method: str,
        path: str,
        deadline: Deadline,
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        data: bytes | Mapping[str, str] | None = None,
        auth: tuple[str, str] | None = None,
        limit: int = MAX_REPLY_BYTES,
    ) -> Reply:
        """The reply to `url` + `path`, whatever its status. Raises Failure if there was none."""
        url = self._base.rstrip("/") + path if path else self._base
        basic = (auth[0].encode(), auth[1].encode()) if auth else None  # requests would use Latin-1
        if basic:
            hide(base64.b64encode(b":".join(basic)).decode())

        def exchange() -> Reply:
            prepared = self._session.prepare_request(requests.Request(method, url, headers, None, data, params, basic))
            # Through the adapter, as the session reads a redirect's whole body even when it does not follow it.
            with self._session.get_adapter(url).send(
                prepared,
                stream=True,
                timeout=deadline.remaining + 0.1,
                verify=self._session.verify or False,
                proxies=self._session.proxies,
            ) as response:
                pieces, size = [], 0
                for piece in response.iter_content(1 << 16):
                    pieces.append(piece)
                    size += len(piece)
                    if size > limit:
                        raise Failure(f"the reply of {self.server} is larger than {limit:,} bytes")
                return Reply(response.status_code, response.headers, b"".join(pieces))

        try:
            return self._sockets.call(deadline, exchange)
        except (requests.exceptions.InvalidHeader, UnicodeError):
            raise Failure(f"a token or header for {self.server} has a character that HTTP cannot carry") from None
        except (OSError, HTTPError) as error:
            raise unreachable(self.server, error) from None

    @property
    def has_connected(self) -> bool:
        """If not, no request can have reached the server."""
        return self._sockets.connected.is_set()

    def close(self) -> None:
        self._sockets.cut()
        self._session.close()


def trusted_certificates(ca_file: Path | None) -> str | None:
    """`ca_file`, else the system's store, where a site's own CA is installed. None leaves it to certifi."""
    return str(ca_file) if ca_file else ssl.get_default_verify_paths().cafile
