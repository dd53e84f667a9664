"""Starts and ends the servers of the tests, on loopback."""

import contextlib
import fcntl
import os
import random
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

_claims = []


def free_port():
    """A port below the range that the kernel hands to clients, claimed against other test processes."""
    claims = Path(tempfile.gettempdir(), f"cluster-exporter-ports-{os.getuid()}")
    claims.mkdir(exist_ok=True)
    for port in random.SystemRandom().sample(range(12000, 26000), 200):
        claim = (claims / str(port)).open("w")
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                with socket.socket(type=kind) as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        return port
    raise RuntimeError("no free port")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A process group of our own, with its output in `log`."""

    allowed = True

    def __init__(self, command, log, env=None, **options):
        assert self.allowed, "a test that starts a real server needs the marker `server`"
        self.log = Path(log)
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )

    def wait_until(self, ready, seconds=90):
        end = time.monotonic() + seconds
        while not ready():
            if self.popen.poll() is not None or time.monotonic() > end:
                self.kill()
                raise RuntimeError(f"{self.popen.args[0]} did not start:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.03)
        return self

    def kill(self):
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
