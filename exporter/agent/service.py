"""The daemon as a process: signals, and systemd's readiness and watchdog."""

import faulthandler
import gc
import logging
import os
import queue
import signal
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from exporter.agent.config import Config
from exporter.agent.daemon import Daemon
from exporter.core.errors import as_failure

log = logging.getLogger(__name__)

_STOP_SECONDS = 4.5
_STOPS = (signal.SIGTERM, signal.SIGINT)
_REQUESTS = (signal.SIGHUP, signal.SIGUSR1)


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
    with suppress(RuntimeError):  # at the process limit, the stop has only its own deadlines
        timer.start()


def _arrived(signals: queue.SimpleQueue[int], seconds: float) -> set[int]:
    """All that wait, so that a storm of one signal counts once and holds up no stop."""
    numbers = set()
    with suppress(queue.Empty):
        numbers.add(signals.get(timeout=seconds))
        while True:
            numbers.add(signals.get_nowait())
    return numbers


def _ignore(numbers: Iterable[int]) -> None:
    """For the last moments: the interpreter drops our handlers before the process has ended."""
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)


def serve(daemon: Daemon, read_config: Callable[[], Config], early: Iterable[int] = ()) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP reloads, and SIGUSR1 releases the GPUs. `early` came during start-up."""
    systemd = Systemd()
    faulthandler.enable()  # the watchdog's SIGABRT then logs where each thread stood
    signals: queue.SimpleQueue[int] = queue.SimpleQueue()

    def receive(number: int, _frame: object) -> None:
        if number in _STOPS:
            _exit_soon(0)
        signals.put(number)

    for handled in (*_STOPS, *_REQUESTS):
        signal.signal(handled, receive)
    for number in early:
        signals.put(number)
    try:
        daemon.start()
        systemd.tell("READY=1")
        while not daemon.stdout.closed:
            if systemd.watchdog_seconds and daemon.collecting:
                systemd.tell("WATCHDOG=1")
            numbers = _arrived(signals, min(1, systemd.watchdog_seconds / 3 or 1))
            if numbers.intersection(_STOPS):
                break
            if signal.SIGUSR1 in numbers:
                daemon.release()
            if signal.SIGHUP in numbers:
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
        _ignore((*_STOPS, *_REQUESTS))
    if daemon.stdout.failure:
        raise daemon.stdout.failure


def serve_once(daemon: Daemon) -> int:
    """One round. SIGTERM or SIGINT ends it, and its children, with the shell's status for that signal."""

    def interrupt(number: int, _frame: object) -> None:
        _exit_soon(128 + number)
        raise SystemExit(128 + number)

    for number in _STOPS:
        signal.signal(number, interrupt)
    gc.freeze()  # the modules hold no garbage, and a large round would scan them again and again
    status = daemon.once()
    _ignore(_REQUESTS)
    gc.freeze()  # spares the interpreter a last collection on its way out
    if daemon.stdout.failure:
        raise daemon.stdout.failure
    return status
