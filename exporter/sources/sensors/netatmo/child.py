"""Refreshes a Netatmo token and saves the new pair, even if the exporter has ended meanwhile.

It takes one Request and replies with an Outcome. It holds the lock of the spare file until it ends.
"""

import os
import signal
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.http import Client
from exporter.core.worker_channel import Channel
from exporter.sources.sensors.documents import MAX_BYTES, decode, text
from exporter.sources.sensors.netatmo.refresh import Outcome, Request
from exporter.sources.sensors.netatmo.tokens import Tokens


def _refresh(request: Request) -> Outcome:
    ca_file = Path(request.ca_file) if request.ca_file else None
    try:
        with closing(Client(request.url, ca_file=ca_file, proxy=request.proxy)) as client:
            reply = client.request(
                "POST", "/oauth2/token", Deadline(request.seconds), data=request.form, limit=MAX_BYTES
            )
    except Failure as failure:
        return Outcome(error=str(failure))
    outcome = Outcome(status=reply.status, body=reply.body, retry_after=reply.headers.get("Retry-After"))
    access, refresh = (text(decode(reply.body), key) for key in ("access_token", "refresh_token"))
    if reply.status == 200 and (access or refresh):
        outcome.tokens = Tokens(refresh or request.form["refresh_token"], access or None)
        # An open file's own blocks can be written even if the disk has filled or the folder was closed meanwhile.
        with suppress(OSError):
            data = msgspec.json.encode(outcome.tokens)
            whole = os.write(request.spare, data) == len(data)
            os.fsync(request.spare)
            outcome.saved = whole
    return outcome


def main() -> None:
    # Slurm, systemctl and a shutdown send them to every process.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    channel = Channel()
    channel.reply(msgspec.json.encode(_refresh(Request(**next(channel.requests())))))


if __name__ == "__main__":
    main()
