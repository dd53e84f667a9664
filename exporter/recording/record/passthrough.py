"""Runs a command as if we were not there: with our terminal, files and process group, and each signal once."""

import errno
import logging
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from exporter.recording.record.host import Tree
from exporter.recording.record.signals import Signals
from exporter.recording.storage.manifest import printable

log = logging.getLogger(__name__)

PASSED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_SENDER_SECONDS = 0.1  # for a sender that goes through a job's processes one by one, as Slurm does


class Witness:
    """Tells a signal sent to us alone from one sent to the whole group or job, which the command has had already.

    It is an idle process that blocks the signals, so the kernel keeps those that it is sent.
    """

    def __init__(self, *, own_session: bool = False) -> None:
        """It must stand where the command does: in our process group, or in a session of its own."""
        self._own_session = own_session
        self._popen = self._summon()

    def _summon(self) -> subprocess.Popen[bytes] | None:
        quiet = subprocess.DEVNULL
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED)
        try:
            return subprocess.Popen(
                ["cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, start_new_session=self._own_session
            )
        except OSError:
            return None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def hear(self, numbers: list[int], signals: Signals) -> dict[int, bool]:
        """`numbers` and those that follow at once, each with whether it was sent to the witness too."""
        time.sleep(_SENDER_SECONDS)
        successor = self._summon()
        numbers = numbers + signals.wait(0)
        pending = None
        if self._popen:
            with suppress(OSError):
                status = Path(f"/proc/{self._popen.pid}/status").read_text()
                pending = re.search(r"^ShdPnd:\s*(\w+)", status, re.MULTILINE)
        self.close()
        self._popen = successor
        mask = int(pending[1], 16) if pending else 0
        return {number: bool(mask >> (number - 1) & 1) for number in numbers if number in PASSED}

    def close(self) -> None:
        if self._popen:
            self._popen.kill()
            self._popen.communicate()


def environment() -> dict[str, str]:
    """As our caller gave it. In the C locale Python sets LC_CTYPE, which changes what grep and sed match."""
    env = dict(os.environ)
    with suppress(OSError):
        given = re.search(rb"(?:^|\0)LC_CTYPE=([^\0]*)", Path("/proc/self/environ").read_bytes())
        env.pop("LC_CTYPE", None)
        if given:
            env["LC_CTYPE"] = os.fsdecode(given[1])
    return env


def has_ended(pid: int) -> int | None:
    """Its status, negative for a signal. It is left to be waited for, so its id and its CPU time stay readable."""
    if ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
    return None


def cannot_start(program: str, error: OSError) -> tuple[int, str]:
    """A shell's status for it, and the reason."""
    if error.errno == errno.ENOENT:
        return 127, f"{printable(program)}: command not found"
    return 126, f"{printable(program)}: {error.strerror}" + ": begin it with a #! line" * (error.errno == errno.ENOEXEC)


def run(command: Sequence[str], env: Mapping[str, str], signals: Signals, tree: Tree) -> int:
    """The command's status, negative for a signal. `signals` catches SIGCHLD and those of PASSED that are heeded."""
    try:
        popen = subprocess.Popen(command, env=env, close_fds=False)
    except OSError as error:
        status, reason = cannot_start(command[0], error)
        log.error("%s", reason)
        return status
    signals.catch(PASSED)  # only now, so that the command has inherited those that are ignored
    with closing(Witness()) as witness:
        tree.add(popen.pid)
        while has_ended(popen.pid) is None:
            if not (numbers := [number for number in signals.wait() if number in PASSED]):
                continue
            for number, shared in witness.hear(numbers, signals).items():
                if not shared or os.getpgid(popen.pid) != os.getpgrp():
                    with suppress(PermissionError):  # it has become another user's
                        os.kill(popen.pid, number)
    tree.usage()  # the last chance to read its CPU time
    return popen.wait()
