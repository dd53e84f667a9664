"""The HTTP server, with clients that are slow, many or wrong."""

import gzip
import socket
from contextlib import ExitStack, contextmanager

import pytest
import trustme

from exporter.agent.config import load
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.outputs.prometheus import server as module
from exporter.outputs.prometheus.server import MAX_CLIENTS, Server
from tests.support.servers.launch import free_port
from tests.support.servers.prometheus import get

PAGE = b"metric 1\n" * 2_000_000  # more than the sockets' buffers hold


def settings(folder, keys):
    (folder / "config.toml").write_text(f"[prometheus]\n{keys}")
    return load(folder / "config.toml").prometheus


@contextmanager
def serving(folder, keys=""):
    port = free_port()
    server = Server(settings(folder, f'listen = "127.0.0.1:{port}"\n{keys}'))
    server.page = PAGE, gzip.compress(PAGE, 1)
    try:
        yield port
    finally:
        server.close(Deadline(30))


def exchange(port, request):
    with socket.create_connection(("127.0.0.1", port), 30) as client, client.makefile("rb") as reply:
        client.sendall(request)
        try:
            return reply.read()
        except ConnectionResetError:
            return b""


def test_it_listens_on_loopback_unless_told_otherwise(tmp_path):
    addresses = [settings(tmp_path, keys).address for keys in ("", 'listen = ":80"', 'listen = "[::1]:81"')]
    assert addresses == [("127.0.0.1", 9817), ("", 80), ("::1", 81)]
    assert settings(tmp_path, 'textfile = "a.prom"').served_at is None


def test_the_page_is_served_plain_or_packed_and_nothing_else_is(tmp_path):
    with serving(tmp_path) as port:
        for encoding in ("gzip", None):
            reply = get(f"http://127.0.0.1:{port}/metrics?a=b", headers={"Accept-Encoding": encoding})
            assert (reply.content == PAGE, reply.headers.get("Content-Encoding")) == (True, encoding)
            assert reply.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert "/metrics" in (reply := get(f"http://127.0.0.1:{port}/")).text and reply.status_code == 404
        assert exchange(port, b"POST /metrics HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 405")
        assert exchange(port, b"HEAD /metrics HTTP/1.0\r\n\r\n").endswith(b"Content-Length: 18000000\r\n\r\n")
        for junk in (b"\r\n\r\n", b"\xff\x00 a\r\n\r\n", b"GET /metrics HTTP/1.1\r\nA: " + b"a" * 20_000):
            assert exchange(port, junk) == b""
        assert get(f"http://127.0.0.1:{port}/metrics").ok


def test_clients_that_say_nothing_or_read_nothing_lock_no_one_out(tmp_path):
    with ExitStack() as stack:
        with serving(tmp_path) as port:
            stuck = [
                stack.enter_context(socket.create_connection(("127.0.0.1", port), 30)) for _ in range(MAX_CLIENTS + 9)
            ]
            for client in stuck[-5:]:
                client.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
            assert get(f"http://127.0.0.1:{port}/metrics").content == PAGE
            assert stuck[0].recv(1) == b""
        assert stuck[-9].recv(1) == b"", "closing the server waits for no client"


def test_a_client_has_a_deadline(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_CLIENT_SECONDS", 0.1)
    with serving(tmp_path) as port:
        assert exchange(port, b"GET /met") == b""


def test_tls_and_a_token_that_can_be_rotated(tmp_path):
    authority, token = trustme.CA(), tmp_path / "token"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert.pem")
    token.write_text("first\n")
    with serving(tmp_path, 'cert_file = "cert.pem"\ntoken_file = "token"') as port:

        def status(given):
            reply = get(
                f"https://127.0.0.1:{port}/metrics", verify=tmp_path / "ca.pem", headers={"Authorization": given}
            )
            assert (reply.content == PAGE) == reply.ok
            return reply.status_code

        with socket.create_connection(("127.0.0.1", port)):  # it never shakes hands
            assert [status(one) for one in ("Bearer first", None, "Bearer firs", "Basic first", "Bearer ü")] == [
                200
            ] + [401] * 4
        assert not exchange(port, b"GET /metrics HTTP/1.1\r\nAuthorization: Bearer first\r\n\r\n").startswith(b"HTTP")
        token.write_text("second")
        assert (status("Bearer first"), status("bearer second")) == (401, 200)
        token.write_text("")
        assert status("Bearer ") == 500


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ('listen = "9817"', "an address and a port"),
        ("listen = 9817", "text in quotes"),
        ('listen = "http://localhost:9817/metrics"', "an address and a port"),
        ('listen = "localhost:70000"', "an address and a port"),
        ('listen = "::1:9817"', "an address and a port"),
        ('textfile = "/tmp"', "ends in .prom"),
        ('textfile = "a.prom"\ntoken = "secret"', "do not protect a textfile"),
        ('key_file = "key.pem"', "cert_file: missing"),
        ('cert_file = "none.pem"', "No such file"),
        ('cert_file = "config.toml"', "in PEM format"),
    ],
)
def test_a_bad_config(tmp_path, keys, problem):
    with pytest.raises(ConfigError, match=problem):
        module.tls_context(settings(tmp_path, keys))


def test_an_address_that_is_not_this_hosts(tmp_path):
    with pytest.raises(Failure, match="give an address of this host"):
        module.listen(settings(tmp_path, 'listen = "192.0.2.1:9817"'))
