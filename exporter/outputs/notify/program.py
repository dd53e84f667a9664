"""Hands a message to a program: the site's own command, or sendmail."""

import json
import shutil
from collections.abc import Callable, Sequence

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import Children, Finished
from exporter.outputs.notify.message import Message, Rejected, Unconfirmed

FORMAT_VERSION = 1
_MAX_OUTPUT_BYTES = 16 * 2**20


def why_it_failed(done: Finished) -> str:
    said = excerpt((done.stderr.strip() or done.stdout)[-280:])
    return f"exit status {done.status}" + f", {said}" * bool(said)


def feed(children: Children, command: Sequence[str], data: bytes, timeout: float) -> None:
    deadline = Deadline(timeout)
    with children.start(command[0], command, stdin=True) as child:
        try:
            child.send(data, deadline)
            child.close_stdin()
            done = child.finish(deadline, _MAX_OUTPUT_BYTES)
        except Failure as failure:
            raise Unconfirmed(str(failure)) from None
    if done.status:
        raise Rejected(f"{command[0]} failed ({why_it_failed(done)})")


def installed(program: str) -> str:
    if not shutil.which(program):
        raise Failure(f"{program} is missing, or this user may not run it: check the path and its mode")
    return program


class Command:
    name = "command"

    def __init__(self, command: Sequence[str], cluster: str | None, children: Children, timeout: float) -> None:
        self._command = command
        self._cluster = cluster
        self._children = children
        self._timeout = timeout

    def takes(self, message: Message) -> bool:
        return True

    def recipient(self, message: Message) -> str:
        return self._command[0]

    def send(self, message: Message, handing_over: Callable[[], None]) -> None:
        head = {"version": FORMAT_VERSION, "kind": message.kind, "cluster": self._cluster, "user": message.user}
        line = json.dumps(head | {"subject": message.subject, "text": message.text} | message.details)
        handing_over()
        feed(self._children, self._command, f"{line}\n".encode(), self._timeout)

    def check(self) -> str:
        return f"{installed(self._command[0])} can be run"
