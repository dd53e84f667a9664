"""Limits of the host that a test can reach at will."""

import threading
from contextlib import contextmanager
from unittest import mock


@contextmanager
def process_limit():
    """No thread starts, as under `ulimit -u` or systemd's TasksMax. Yields the names of those that were refused."""
    refused = []

    def start(thread):
        refused.append(thread.name)
        raise RuntimeError("can't start new thread")

    with mock.patch.object(threading.Thread, "start", start):
        yield refused
