"""The daemon as a process: signals, and systemd's readiness and watchdog."""

import faulthandler
import gc
import logging
import os
import queue
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from exporter.config.model import Config
from exporter.daemon import Daemon
from exporter.errors import as_failure

log = logging.getLogger(__name__)

_STOP_SECONDS = 4.5


class Systemd:
    """Takes its variables out of the environment, so that no child speaks in our name."""

    def __init__(self) -> None:
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        period = os.environ.pop("WATCHDOG_USEC", "")
        ours = os.environ.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self.watchdog_seconds = int(period) / 1e6 if period.isdecimal() and ours else 0

    def tell(self, message: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.settimeout(1)
                channel.sendto(message.encode(), address)


def _exit_soon(status: int) -> None:
    """Whatever hangs, even a write to a dead disk."""
    timer = threading.Timer(_STOP_SECONDS, os._exit, (status,))
    timer.daemon = True
    timer.start()


def serve(daemon: Daemon, read_config: Callable[[], Config]) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP reloads, and SIGUSR1 lets go of the GPUs."""
    systemd = Systemd()
    faulthandler.enable()  # the watchdog's SIGABRT then logs where each thread stood
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()
    stops = (signal.SIGTERM, signal.SIGINT)

    def receive(number: int, _frame: object) -> None:
        if number in stops:
            _exit_soon(0)
        signals.put(number)

    for handled in (*stops, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(handled, receive)
    try:
        daemon.start()
        systemd.tell("READY=1")
        while not daemon.output_closed:
            if systemd.watchdog_seconds and daemon.collecting:
                systemd.tell("WATCHDOG=1")
            try:
                number = signals.get(timeout=min(1, systemd.watchdog_seconds / 3 or 1))
            except queue.Empty:
                continue
            if number in stops:
                break
            if number == signal.SIGUSR1:
                daemon.release()
                continue
            systemd.tell("RELOADING=1")
            try:
                daemon.reload(read_config())
                log.info("reloaded the config")
            except Exception as error:
                log.error("keeping the old config: %s", as_failure(error))
            systemd.tell("READY=1")
    finally:
        systemd.tell("STOPPING=1")
        daemon.stop()


def serve_once(daemon: Daemon) -> int:
    """One round. A signal ends it, and its children, with the shell's status for that signal."""

    def interrupt(number: int, _frame: object) -> None:
        _exit_soon(128 + number)
        raise SystemExit(128 + number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, interrupt)
    signal.signal(signal.SIGUSR1, lambda *_: None)  # meant for a daemon: this run lets go of the GPUs anyway
    status = daemon.once()
    gc.freeze()  # spares the interpreter a last collection on its way out
    return status
