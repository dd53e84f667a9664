"""The child's side of the worker protocol (see worker.py). It imports little, so that the NVML worker stays small."""

import json
import os
import sys
from collections.abc import Iterator
from typing import Any

ERROR_PREFIX = b'{"worker_error": '


class Channel:
    def __init__(self) -> None:
        self._replies = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # NVML and pyslurm print to stdout, which would corrupt the replies

    def requests(self) -> Iterator[Any]:
        while line := sys.stdin.readline().strip():
            yield json.loads(line)

    def reply(self, value: object) -> None:
        """Bytes are sent as they are, and must be one line of JSON."""
        self._replies.writelines((value if isinstance(value, bytes) else json.dumps(value).encode(), b"\n"))
        self._replies.flush()

    def fail(self, code: int | str, message: str) -> None:
        self.reply({"worker_error": [code, message]})
