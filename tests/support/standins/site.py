"""A web server on loopback whose replies a test decides."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    form: dict  # the query and the body
    headers: dict


class Site:
    """`answer(request)` returns (status, body) or (status, body, headers). A body that is not bytes is sent as JSON."""

    def __init__(self, answer, certificate=None):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                request = Request(self.command, url.path, dict(parse_qsl(f"{url.query}&{sent}")), dict(self.headers))
                requests.append(request)
                status, body, *headers = answer(request)
                data = body if isinstance(body, bytes) else json.dumps(body).encode()
                with suppress(OSError):  # the client gave up
                    self.send_response(status)
                    for name, value in ({"Content-Length": len(data)} | dict(*headers)).items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(data)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(tls)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
