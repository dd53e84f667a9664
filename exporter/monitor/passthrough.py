"""Runs a command as if we were not there: with our terminal, files and process group, and each signal once."""

import errno
import logging
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from exporter.monitor.manifest import printable
from exporter.monitor.signals import Signals

log = logging.getLogger(__name__)

PASSED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_SENDER_SECONDS = 0.1  # for a sender that goes through a job's processes one by one, as Slurm does


class _Witness:
    """Tells a signal sent to us alone from one sent to the whole group or job, which the command has had already.

    It is an idle process beside us that blocks the signals, so the kernel keeps those that it is sent.
    """

    def __init__(self) -> None:
        self._popen: subprocess.Popen[bytes] | None = None
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, PASSED)
        with suppress(OSError):
            quiet = subprocess.DEVNULL
            self._popen = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={})
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def dismiss(self) -> set[int]:
        """End it, and return the signals that it was sent."""
        if not self._popen:
            return set()
        pending = None
        with suppress(OSError):
            pending = re.search(r"^ShdPnd:\s*(\w+)", Path(f"/proc/{self._popen.pid}/status").read_text(), re.MULTILINE)
        self._popen.kill()
        self._popen.communicate()
        return {number for number in PASSED if pending and int(pending[1], 16) >> (number - 1) & 1}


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


def run(
    command: Sequence[str],
    env: Mapping[str, str],
    signals: Signals,
    *,
    started: Callable[[int], object] = lambda _pid: None,
    ended: Callable[[], object] = lambda: None,
) -> int:
    """The command's status, negative for a signal. `signals` catches SIGCHLD and those of PASSED that are heeded."""
    try:
        popen = subprocess.Popen(command, env=env, close_fds=False)
    except OSError as error:
        status, reason = cannot_start(command[0], error)
        log.error("%s", reason)
        return status
    signals.catch(PASSED)  # only now, so that the command has inherited those that are ignored
    witness = _Witness()
    started(popen.pid)
    while has_ended(popen.pid) is None:
        if not (numbers := [number for number in signals.wait() if number in PASSED]):
            continue
        time.sleep(_SENDER_SECONDS)
        old, witness = witness, _Witness()
        numbers += [number for number in signals.wait(0) if number in PASSED and number not in numbers]
        shared = old.dismiss()
        for number in numbers:
            if number not in shared or os.getpgid(popen.pid) != os.getpgrp():
                with suppress(PermissionError):  # it has become another user's
                    os.kill(popen.pid, number)
    witness.dismiss()
    ended()
    return popen.wait()
