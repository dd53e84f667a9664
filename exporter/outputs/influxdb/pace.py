"""When to send: back-off after a failure, rest between batches, and each host's own moment."""

import hashlib
import random

from exporter.core.deadline import Deadline

FIRST_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0
_SLOW_SECONDS = 2.0


class Backoff:
    def __init__(self) -> None:
        self.until = Deadline(0)
        self._seconds = 0.0

    def failed(self) -> None:
        self._seconds = min(2 * self._seconds or FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)
        self.until = Deadline(self._seconds * random.uniform(0.5, 1))

    def succeeded(self, rest: float = 0) -> None:
        self._seconds = 0
        self.until = Deadline(rest)


def rest_after(seconds: float) -> float:
    """The pause after a batch of the backlog that took this long. A server that struggles gets half the time off."""
    return seconds if seconds > _SLOW_SECONDS else seconds / 50


def share(host: str) -> float:
    """From 0 to 1, the same on each start, and even over hosts with names that differ in one digit."""
    return int.from_bytes(hashlib.sha256(host.encode(errors="replace")).digest()[:4]) / 2**32
