"""Runs a command transparently: it shares our terminal, files and process group, and gets each signal once."""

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

from exporter.recording.record.host import ProcessTree
from exporter.recording.record.signals import Signals
from exporter.recording.storage.manifest import printable

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
USER_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2)  # as from sbatch --signal
FORWARDED = (*STOP_SIGNALS, *USER_SIGNALS, signal.SIGALRM)
_SENDER_SECONDS = 0.1  # for a sender that goes through a job's processes one by one, as Slurm does


class SignalProbe:
    """Distinguishes a signal sent only to us from one sent to the whole group or job, which the command also got.

    It is an idle process that blocks the signals, so the kernel lists those sent to it as pending.
    """

    def __init__(self, *, own_session: bool = False) -> None:
        """The probe must run where the command does: in our process group, or in a session of its own."""
        self._own_session = own_session
        self._popen = self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes] | None:
        quiet = subprocess.DEVNULL
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, FORWARDED)
        try:
            return subprocess.Popen(
                ["cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, start_new_session=self._own_session
            )
        except OSError:
            return None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def classify(self, numbers: list[int], signals: Signals) -> dict[int, bool]:
        """`numbers` and those that follow at once, each with whether the probe got it too."""
        time.sleep(_SENDER_SECONDS)
        replacement = self._spawn()
        numbers = numbers + signals.wait(0)
        pending = None
        if self._popen:
            with suppress(OSError):
                status = Path(f"/proc/{self._popen.pid}/status").read_text()
                pending = re.search(r"^ShdPnd:\s*(\w+)", status, re.MULTILINE)
        self.close()
        self._popen = replacement
        mask = int(pending[1], 16) if pending else 0
        return {number: bool(mask >> (number - 1) & 1) for number in numbers if number in FORWARDED}

    def close(self) -> None:
        if self._popen:
            self._popen.kill()
            self._popen.communicate()


def environment() -> dict[str, str]:
    """Our caller's environment. In the C locale Python sets LC_CTYPE, which changes what grep and sed match."""
    env = dict(os.environ)
    with suppress(OSError):
        given = re.search(rb"(?:^|\0)LC_CTYPE=([^\0]*)", Path("/proc/self/environ").read_bytes())
        env.pop("LC_CTYPE", None)
        if given:
            env["LC_CTYPE"] = os.fsdecode(given[1])
    return env


def peek_status(pid: int) -> int | None:
    """The exit status, negative for a signal. The process is not reaped, so its id and CPU time stay readable."""
    if ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
    return None


def start_failure(program: str, error: OSError) -> tuple[int, str]:
    """The status that a shell would give for this error, and the reason."""
    if error.errno == errno.ENOENT:
        return 127, f"{printable(program)}: command not found"
    return 126, f"{printable(program)}: {error.strerror}" + ": start it with a #! line" * (error.errno == errno.ENOEXEC)


def _release_stdout() -> None:
    """A pipe's reader then sees its end when the command closes it, not when the report is written."""
    with Path(os.devnull).open("wb") as null:
        os.dup2(null.fileno(), 1)


def run(
    command: Sequence[str], env: Mapping[str, str], signals: Signals, tree: ProcessTree, *, release_stdout: bool = False
) -> int:
    """Return the exit status, negative for a signal. `signals` must catch SIGCHLD and `not_ignored(*FORWARDED)`."""
    try:
        popen = subprocess.Popen(command, env=env, close_fds=False)
    except OSError as error:
        status, reason = start_failure(command[0], error)
        log.error("%s", reason)
        return status
    signals.catch(FORWARDED)  # only now, so that the command has inherited those that are ignored
    if release_stdout:
        _release_stdout()
    with closing(SignalProbe()) as probe:
        tree.add(popen.pid)
        while peek_status(popen.pid) is None:
            if not (numbers := [number for number in signals.wait() if number in FORWARDED]):
                continue
            for number, shared in probe.classify(numbers, signals).items():
                if not shared or os.getpgid(popen.pid) != os.getpgrp():
                    with suppress(PermissionError):  # it has changed to another user
                        os.kill(popen.pid, number)
    tree.usage()  # the last chance to read its CPU time
    return popen.wait()
