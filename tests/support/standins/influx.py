"""A fault proxy before a real InfluxDB. With no upstream, it stands in for the servers that cannot be installed."""

import gzip
import http.client
import json
import socket
import ssl
import struct
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

RESET = "reset"
HANG = "hang"
TRICKLE = "trickle"
TRICKLE_HEADERS = "trickle headers"
FLOOD = "flood"
LOSE_REPLY = "store, then lose the reply"
_PASSED_BACK = ("Content-Encoding", "X-Influxdb-Version")


class Request(NamedTuple):
    path: str
    params: dict
    headers: dict
    body: bytes
    time: float

    @property
    def lines(self):
        return gzip.decompress(self.body).decode().split("\n")[:-1] if self.body else []


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        proxy, url = self.server.proxy, urlsplit(self.path)
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            self.close_connection = True
            return
        request = Request(url.path, dict(parse_qsl(url.query)), dict(self.headers), body, time.monotonic())
        proxy.requests.append(request)
        answer = proxy.rule(request) or self._pass_on(request)
        if isinstance(answer, str):
            self.close_connection = True
            self._misbehave(answer, request)
            return
        status, content, *headers = answer
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(data)} | dict(*headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def _pass_on(self, request):
        proxy = self.server.proxy
        if not proxy.upstream:
            proxy.stored += request.lines
            return 204, b""
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", proxy.upstream.port, timeout=60)) as connection:
                connection.request(self.command, self.path, request.body, request.headers)
                reply = connection.getresponse()
                headers = {key: value for key, value in reply.getheaders() if key in _PASSED_BACK}
                return reply.status, reply.read(), headers
        except (OSError, http.client.HTTPException):
            return 502, b"<html>Bad Gateway</html>"

    def _misbehave(self, fault, request):
        released = self.server.proxy.released
        if fault == LOSE_REPLY:
            self._pass_on(request)
        if fault in (RESET, LOSE_REPLY):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif fault == HANG:
            self.rfile.read(1)  # until the client gives up
        else:
            endless = b"X-Slow: " if fault == TRICKLE_HEADERS else b"Content-Length: 99999999999\r\n\r\n"
            self.wfile.write(b"HTTP/1.1 500 Slow\r\n" + endless)
            while not released.wait(0 if fault == FLOOD else 0.02):
                self.wfile.write(b"x" * (65536 if fault == FLOOD else 1))

    def handle(self):
        with suppress(OSError):  # the client left
            super().handle()

    def log_message(self, *_):
        pass


class FaultProxy:
    """`rule(request)` gives None to pass it on, a fault, (status, body) or (status, body, headers)."""

    def __init__(self, upstream=None, certificate=None):
        self.upstream = upstream
        self.rule = lambda request: None
        self.requests = []
        self.stored = []  # with no upstream
        self.released = threading.Event()
        self._server = server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        server.proxy = self
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(tls)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def always(self, answer):
        self.rule = lambda request: answer

    def refuse(self, word, answer):
        """Any request with `word` in a line gets this answer, and none of it is stored, as on InfluxDB 2 and 3."""
        self.rule = lambda request: answer if any(word in line for line in request.lines) else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()
