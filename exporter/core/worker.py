"""The parent's side of the protocol with a worker: one of our modules, run as a child because it may hang or crash.

Each request and each reply is one line of JSON. An empty line tells the worker to exit. Closing its stdin would not,
if a fork of this process still held the pipe.
"""

import json
from collections.abc import Iterator
from typing import Any

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import Child
from exporter.core.worker_channel import ERROR_PREFIX


class WorkerError(Failure):
    """An error that the worker reported under `code`, or with a code of None its unexpected exit."""

    def __init__(self, code: int | str | None, message: str) -> None:
        super().__init__(message)
        self.code = code


def send_request(worker: Child, request: object, deadline: Deadline) -> None:
    worker.send(json.dumps(request).encode() + b"\n", deadline)


def request_exit(worker: Child, deadline: Deadline) -> None:
    worker.send(b"\n", deadline)


def read_reply(worker: Child, deadline: Deadline, *, may_exit: bool = False) -> bytes:
    """The next reply, undecoded as it may be large. With `may_exit`, b"" once the worker has exited normally."""
    if (line := worker.read_line(deadline)) is None:
        if (status := worker.status(deadline)) or not may_exit:
            last_line = excerpt(worker.stderr.strip().rpartition(b"\n")[2]) or "no error message"
            raise WorkerError(None, f"{worker.name} ended with status {status} ({last_line})")
    elif line.startswith(ERROR_PREFIX):
        code, message = json.loads(line)["worker_error"]
        raise WorkerError(code, excerpt(message))
    return line or b""


def stream_replies(worker: Child, request: object, deadline: Deadline) -> Iterator[Any]:
    """Send the worker its only request, and yield the replies until it exits."""
    send_request(worker, request, deadline)
    request_exit(worker, deadline)
    while line := read_reply(worker, deadline, may_exit=True):
        yield json.loads(line)
