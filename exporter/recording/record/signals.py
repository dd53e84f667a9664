"""Signals as events that the main thread waits for, so that none interrupts a row or a bundle."""

import os
import select
import signal
from collections.abc import Iterable
from typing import Any, Self


def not_ignored(*numbers: int) -> list[int]:
    """The signals that our caller has not set to be ignored, as nohup does with HUP."""
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def stop_signals() -> list[int]:
    """INT counts even where it is ignored, as it is after a script's `&`."""
    return [signal.SIGINT, signal.SIGTERM, *not_ignored(signal.SIGHUP)]


def _fill_closed_streams() -> None:
    """After `2>&-` our pipe would be descriptor 2, and each byte of a message a signal. Children get them closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR | os.O_CLOEXEC)) <= 2:
        pass
    os.close(descriptor)


class Signals:
    def __init__(self, numbers: Iterable[int]) -> None:
        _fill_closed_streams()
        self._reading, self._writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._wakeup_before = signal.set_wakeup_fd(self._writing, warn_on_full_buffer=False)
        self._handlers_before: dict[int, Any] = {}
        self.received: set[int] = set()  # all that `wait` has returned
        self.catch(numbers)

    def catch(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._handlers_before.setdefault(number, signal.signal(number, lambda *_: None))

    def wait(self, seconds: float | None = None) -> list[int]:
        """The signals received since the last call, each once. The list is empty after a timeout."""
        poller = select.poll()
        poller.register(self._reading, select.POLLIN)
        if not poller.poll(None if seconds is None else seconds * 1000):
            return []
        numbers = list(dict.fromkeys(os.read(self._reading, 65536)))
        self.received.update(numbers)
        return numbers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers_before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(self._wakeup_before)
        os.close(self._reading)
        os.close(self._writing)
