"""Holds urllib3 to a whole-request deadline. Its own timeout is for each read, so a trickled reply never trips it."""

import socket
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, PoolManager
from urllib3.connection import HTTPConnection, HTTPSConnection

from exporter.core.deadline import Deadline, TimedCall

T = TypeVar("T")


class Sockets:
    """Knows the sockets of the pools that it watches, and cuts them when a deadline passes."""

    def __init__(self, server: str, unix_path: str | None = None) -> None:
        self._worker = TimedCall(server)  # a name look-up has no socket to cut
        self._unix_path = unix_path
        self.connected = threading.Event()
        self._known: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    def watch(self, manager: PoolManager) -> None:
        known, unix_path, connected = self._known, self._unix_path, self.connected

        class Plain(HTTPConnection):
            def connect(self) -> None:
                if unix_path:
                    self.sock = socket.socket(socket.AF_UNIX)
                    self.sock.settimeout(self.timeout if isinstance(self.timeout, float | int) else None)
                    self.sock.connect(unix_path)
                else:
                    super().connect()
                known.add(self.sock)
                connected.set()

        class Secure(HTTPSConnection):
            def connect(self) -> None:
                super().connect()  # the ssl module's timeout covers the whole handshake
                if isinstance(self.sock, socket.socket):
                    known.add(self.sock)
                connected.set()

        class PlainPool(HTTPConnectionPool):
            ConnectionCls = Plain

        class SecurePool(HTTPSConnectionPool):
            ConnectionCls = Secure

        manager.pool_classes_by_scheme = {"http": PlainPool, "https": SecurePool}

    def call(self, deadline: Deadline, request: Callable[[], T]) -> T:
        """Run one request at a time. Raises Timeout at the deadline, and Stuck while an earlier one lingers."""
        return self._worker.call(deadline, request, self.cut)

    def cut(self) -> None:
        for known in list(self._known):
            with suppress(OSError):
                socket.socket.shutdown(known, socket.SHUT_RDWR)  # beneath TLS, which another thread is using
