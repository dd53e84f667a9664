"""Serves a page that is already made. One thread serves all clients, so that many of them cannot crowd a round out.

prometheus_client's own server has a thread for each client, and renders every sample again for each scrape.
"""

import asyncio
import errno
import gzip
import hmac
import io
import socket
import ssl
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPException, parse_headers

from prometheus_client.exposition import gzip_accepted

from exporter import __version__
from exporter.core.deadline import Deadline, start_thread
from exporter.core.errors import ConfigError, Failure
from exporter.outputs.prometheus.settings import PrometheusSettings

NAME = "cluster-exporter"
MAX_CLIENTS = 128
_CLIENT_SECONDS = 60
_MAX_REQUEST_BYTES = 16 * 1024
_CHUNK_BYTES = 256 * 1024
_METRICS, _PLAIN = "text/plain; version=0.0.4; charset=utf-8", "text/plain; charset=utf-8"
_HINTS = {
    HTTPStatus.NOT_FOUND: "the metrics are at /metrics",
    HTTPStatus.METHOD_NOT_ALLOWED: "use GET",
    HTTPStatus.UNAUTHORIZED: "give the token of [prometheus] as a bearer token",
    HTTPStatus.INTERNAL_SERVER_ERROR: "the exporter cannot read its token: run `cluster-exporter check`",
}


class PortInUse(Failure):
    """Another process listens there."""


def listen(settings: PrometheusSettings) -> socket.socket:
    host, port = settings.address
    both = not host and socket.has_dualstack_ipv6()
    try:
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=MAX_CLIENTS, dualstack_ipv6=both)
    except OSError as error:
        where = f"prometheus.listen: cannot listen on {settings.served_at}"
        if error.errno == errno.EADDRINUSE:
            hint = f"choose another port, or stop the program that `ss -ltnp sport = :{port}` shows"
            raise PortInUse(f"{where}, as the port is in use: {hint}") from None
        hint = "choose a port above 1023" if error.errno == errno.EACCES else "give an address of this host"
        raise Failure(f"{where} ({str(error.strerror).partition(' (')[0]}): {hint}") from None


def tls_context(settings: PrometheusSettings) -> ssl.SSLContext | None:
    if not settings.cert_file:
        return None
    context, files = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), (settings.cert_file, settings.key_file)
    try:
        context.load_cert_chain(*files, password="")  # or OpenSSL would ask at the terminal
    except OSError as error:
        cause = "they must be a certificate and its unencrypted key, in PEM format"
        cause = cause if isinstance(error, ssl.SSLError) else f"{error.strerror}: let this user read them"
        raise ConfigError(
            f"prometheus.cert_file: cannot use {' and '.join(map(str, filter(None, files)))}: {cause}"
        ) from None
    return context


class Server:
    def __init__(self, settings: PrometheusSettings) -> None:
        self.page = b"", gzip.compress(b"")  # as it is, and packed
        self.reconfigure(settings)
        self._socket = listen(settings)
        self._socket.setblocking(False)
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)  # a client's faults are not ours to log
        self._clients: dict[asyncio.Task[None], None] = {}  # the oldest first
        self._accepting = self._loop.create_task(self._accept())
        self._thread = start_thread("prometheus server", self._run)

    def reconfigure(self, settings: PrometheusSettings) -> None:
        self._tls, self._token = tls_context(settings), settings.token

    def close(self, deadline: Deadline) -> None:
        with suppress(RuntimeError):  # it is closed already
            self._loop.call_soon_threadsafe(self._accepting.cancel)
        self._thread.join(deadline.remaining)

    def _run(self) -> None:
        with closing(self._loop), self._socket, suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._accepting)

    async def _accept(self) -> None:
        try:
            while True:
                try:
                    connection, _ = await self._loop.sock_accept(self._socket)
                except OSError:
                    await asyncio.sleep(0.1)  # such as at the limit of open files
                    continue
                if len(self._clients) >= MAX_CLIENTS:  # so that idle connections cannot lock Prometheus out
                    next(iter(self._clients)).cancel()
                task = self._loop.create_task(self._serve(connection))
                self._clients[task] = None
                task.add_done_callback(self._clients.pop)
                await asyncio.sleep(0)  # it starts, and so owns its connection, before it can be cancelled
        finally:
            for task in self._clients:
                task.cancel()
            await asyncio.gather(*self._clients, return_exceptions=True)

    async def _serve(self, connection: socket.socket) -> None:
        reader = asyncio.StreamReader(_MAX_REQUEST_BYTES)
        protocol = asyncio.StreamReaderProtocol(reader)
        with suppress(OSError, EOFError, ValueError, HTTPException, asyncio.LimitOverrunError):
            async with asyncio.timeout(_CLIENT_SECONDS):
                transport, _ = await self._loop.connect_accepted_socket(lambda: protocol, connection, ssl=self._tls)
                try:
                    writer = asyncio.StreamWriter(transport, protocol, reader, self._loop)
                    head, body = self._answer(await reader.readuntil(b"\r\n\r\n"))
                    writer.write(head)
                    for at in range(0, len(body), _CHUNK_BYTES):  # or each slow client would hold a copy of the page
                        writer.write(body[at : at + _CHUNK_BYTES])
                        await writer.drain()
                    writer.close()
                    await writer.wait_closed()
                finally:
                    transport.abort()

    def _answer(self, request: bytes) -> tuple[bytes, bytes]:
        line, _, rest = request.partition(b"\r\n")
        (method, target, _), given = line.split(), parse_headers(io.BytesIO(rest))
        status = self._status(method, target.partition(b"?")[0], str(given.get("Authorization", "")))
        headers = {"Server": f"{NAME}/{__version__}", "Connection": "close", "Content-Type": _PLAIN}
        if status is HTTPStatus.OK:
            packed = gzip_accepted(str(given.get("Accept-Encoding", "")))
            body = self.page[packed]
            headers |= {"Content-Type": _METRICS} | ({"Content-Encoding": "gzip"} if packed else {})
        else:
            body = f"{status.phrase}: {_HINTS[status]}\n".encode()
            headers |= {"WWW-Authenticate": "Bearer", "Allow": "GET, HEAD"}
        lines = (f"{name}: {value}\r\n" for name, value in (headers | {"Content-Length": str(len(body))}).items())
        return (
            f"HTTP/1.1 {status.value} {status.phrase}\r\n{''.join(lines)}\r\n".encode(),
            b"" if method == b"HEAD" else body,
        )

    def _status(self, method: bytes, path: bytes, authorization: str) -> HTTPStatus:
        if path != b"/metrics":
            return HTTPStatus.NOT_FOUND
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED
        if not self._token:
            return HTTPStatus.OK
        try:
            wanted = self._token.reveal().encode()
        except ConfigError:
            return HTTPStatus.INTERNAL_SERVER_ERROR
        scheme, _, token = authorization.partition(" ")
        right = scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode("latin-1"), wanted)
        return HTTPStatus.OK if right else HTTPStatus.UNAUTHORIZED
