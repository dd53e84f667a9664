"""The worker that runs ssh through ClusterShell. Ending its process group ends every ssh, and none can prompt.

It takes one request, and replies once for each node that was tried: [node, outcome, stdout, stderr].
The outcome is ssh's exit status, "timeout", or "interrupted" if the round ended before the node's own time was up.
"""

import shlex
import time
from contextlib import suppress
from typing import Any

from ClusterShell.Event import EventHandler
from ClusterShell.Task import TimeoutError as RoundOver
from ClusterShell.Task import task_self
from ClusterShell.Worker.Ssh import WorkerSsh

from exporter.core.worker_channel import Channel

_MAX_BYTES = 4 * 2**20  # of one node's output


class _NodeHandler(EventHandler):  # type: ignore[misc]
    def __init__(self, node: str, seconds: float, channel: Channel) -> None:
        self._channel = channel
        self._node = node
        self._seconds = seconds
        self._began: float | None = None
        self._status: int | None = None
        self._streams = {"stdout": bytearray(), "stderr": bytearray()}

    def ev_pickup(self, worker: Any, node: str) -> None:
        self._began = time.monotonic()

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if len(stream := self._streams[sname]) < _MAX_BYTES:
            stream += msg[:_MAX_BYTES] + b"\n"

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        self._status = rc

    def ev_close(self, worker: Any, timedout: bool) -> None:
        if self._began is not None:
            ended = "timeout" if time.monotonic() - self._began > self._seconds * 0.9 else "interrupted"
            streams = [stream.decode(errors="replace") for stream in self._streams.values()]
            self._channel.reply([self._node, ended if self._status is None else self._status, *streams])


def main() -> None:
    channel = Channel()
    request = next(channel.requests())
    task = task_self()
    task.set_info("fanout", request["fanout"])
    task.set_info("connect_timeout", 0)
    task.set_info("ssh_options", shlex.join(request["options"]))
    task.set_default("stdout_msgtree", False)
    task.set_default("stderr_msgtree", False)
    seconds = request["node_seconds"]
    for node, script in request["nodes"]:
        worker = WorkerSsh(node, _NodeHandler(node, seconds, channel), seconds, command=request["command"], stderr=True)
        task.schedule(worker)
        worker.write(request["scripts"][script].encode())
        worker.set_write_eof()
    with suppress(RoundOver):
        task.resume(timeout=max(0.01, request["end"] - time.monotonic()))


if __name__ == "__main__":
    main()
