"""Starts the child that refreshes a token. It is not one of `Children`, which a stop or a deadline ends."""

import json
import subprocess

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import python_module
from exporter.sources.sensors.netatmo.tokens import Tokens


class Request(msgspec.Struct):
    url: str
    proxy: str | None
    ca_file: str | None
    form: dict[str, str]
    seconds: float  # for which the child waits for the reply
    spare: int  # the descriptor to which it writes the new pair


class Outcome(msgspec.Struct):
    error: str | None = None  # why there was no reply
    status: int = 0
    body: bytes = b""
    retry_after: str | None = None
    tokens: Tokens | None = None
    saved: bool = False


def run_refresh(request: Request, deadline: Deadline) -> Outcome:
    """Raises Failure if there was no reply by the deadline. The child then goes on alone."""
    try:
        child = subprocess.Popen(
            python_module("exporter.sources.sensors.netatmo.child"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[request.spare],
            start_new_session=True,
        )
    except OSError as error:
        raise Failure(f"cannot start the process that refreshes the Netatmo token: {error.strerror}") from None
    try:
        # Not msgspec, which refuses the bytes of a variable or a path that are not UTF-8.
        printed, _ = child.communicate(json.dumps(msgspec.structs.asdict(request)).encode(), deadline.remaining)
    except subprocess.TimeoutExpired:
        raise deadline.missed_by("Netatmo") from None
    finally:
        for pipe in filter(None, (child.stdin, child.stdout)):
            pipe.close()
    if child.returncode:
        raise Failure(f"the process that refreshes the Netatmo token ended with status {child.returncode}")
    outcome = msgspec.json.decode(printed, type=Outcome)
    if outcome.error:
        raise Failure(excerpt(outcome.error, 600))
    return outcome
