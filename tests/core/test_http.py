import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest
import trustme

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, Timeout
from exporter.core.http import Client
from tests.support.servers.launch import free_port
from tests.support.standins.site import Site


@contextmanager
def raw_server(pieces):
    """Answers one request with these pieces, 20 ms apart. Gives its URL, the request, and an event for its end."""
    requests, ended = [], threading.Event()

    def serve():
        with listener.accept()[0] as peer, suppress(OSError):
            requests.append(peer.recv(65536))
            for piece in pieces:
                peer.sendall(piece)
                time.sleep(0.02)
        ended.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", requests, ended


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"])
def test_a_trickled_reply_is_cut_at_the_deadline(start):
    with raw_server([start, *[b"x"] * 9999]) as (url, _, ended):
        with pytest.raises(Timeout):
            Client(url).request("GET", "/", Deadline(0.5))
        assert ended.wait(60)


def test_a_redirect_is_returned_not_followed():
    with raw_server([b"HTTP/1.1 302 Found\r\nLocation: /login\r\nContent-Length: 0\r\n\r\n"]) as (url, _, _):
        assert Client(url).request("POST", "/write", Deadline(30), data=b"x").status == 302


def test_a_reply_past_the_limit_is_refused():
    with (
        raw_server([b"HTTP/1.1 200 OK\r\n\r\n", bytes(2000)]) as (url, _, _),
        pytest.raises(Failure, match="1,000 bytes"),
    ):
        Client(url).request("GET", "/", Deadline(30), limit=1000)


def test_netrc_and_proxy_variables_change_nothing(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login other password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with raw_server([b"HTTP/1.1 204 No Content\r\n\r\n"]) as (url, requests, _):
        Client(url).request("GET", "/", Deadline(30), headers={"Authorization": "Token t"})
    assert b"Authorization: Token t\r\n" in requests[0]


@pytest.mark.parametrize("token", ["hunter2", "hunter2\nX: y", "hunter2\u2603"])
def test_an_error_quotes_neither_query_nor_header(token):
    with pytest.raises(Failure) as raised:
        Client(f"http://127.0.0.1:{free_port()}").request(
            "GET", "/", Deadline(30), params={"p": "hunter2"}, headers={"Authorization": token}
        )
    assert "hunter2" not in str(raised.value)


def test_an_error_does_not_quote_the_login_in_a_url():
    with pytest.raises(Failure, match=r"reach http://127\.0\.0\.1:"):
        Client(f"http://me:hunter2@127.0.0.1:{free_port()}").request("GET", "/", Deadline(30))


def test_a_proxy_that_trickles_is_cut_at_the_deadline():
    with raw_server([b"HTTP/1.1 200 OK\r\nX-Slow: ", *[b"x"] * 9999]) as (proxy, _, ended):
        with pytest.raises(Timeout):
            Client(f"http://127.0.0.1:{free_port()}", proxy=proxy).request("GET", "/", Deadline(0.5))
        assert ended.wait(60)


def test_a_ca_in_the_systems_store_is_trusted(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "store.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "store.pem"))
    with closing(Site(lambda _: (200, b""), authority.issue_cert("127.0.0.1"))) as site:
        assert Client(site.url).request("GET", "/", Deadline(30)).status == 200
