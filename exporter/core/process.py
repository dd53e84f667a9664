"""The one place that starts, times out and abandons the children that sources read from."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple, Self, cast

from exporter.core.deadline import Deadline, run_parallel
from exporter.core.errors import Failure, Stuck
from exporter.core.state import State

MAX_OUTPUT_BYTES = 2**30
_MAX_STDERR_BYTES = 64 * 1024
_TERM_SECONDS = 0.2
_KILL_SECONDS = 0.4


class NotInstalled(Failure):
    """The program is missing or cannot be run. The caller adds the hint."""


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes


def python_module(module: str) -> list[str]:
    """The command that runs one of our modules as a child, whatever lies in the working folder."""
    return [sys.executable, "-P", "-m", module]


def _stat_fields(pid: int | str) -> list[bytes]:
    """The fields of /proc/PID/stat after the name. Raises OSError."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:  # read for every process of every job, so no Path
        return file.read(4096).rpartition(b")")[2].split()


def is_stopped(pid: int) -> bool:
    try:
        return _stat_fields(pid)[:1] == [b"T"]
    except OSError:
        return False


def _identify(pid: int | str) -> tuple[int, str] | None:
    """A process's group, and an identity that differs if its pid is reused. None once it has ended."""
    try:
        fields = _stat_fields(pid)
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None
    ended = len(fields) < 20 or (fields[0] in (b"Z", b"X") and int(fields[17]) <= 1)
    return None if ended else (int(fields[2]), f"{boot}/{int(fields[19])}")


def _members(group: int) -> dict[int, str]:
    with suppress(PermissionError):
        try:
            os.killpg(group, 0)
        except ProcessLookupError:
            return {}
    found = {int(name): _identify(name) for name in os.listdir("/proc") if name.isdigit()}
    return {pid: process[1] for pid, process in found.items() if process and process[0] == group}


class Child:
    """A child in a process group of its own. Leaving its `with` block ends the whole group."""

    def __init__(self, popen: subprocess.Popen[bytes], name: str, ended: Callable[["Child", dict[int, str]], None]):
        self.pid = popen.pid
        self.stderr = b""  # its last 64 KiB
        self._popen = popen
        self.name = name
        self._ended = ended
        self._pipes = cast(list[IO[bytes]], [popen.stdout, popen.stderr])
        self._stdout = self._pipes[0].fileno()
        self._open = {pipe.fileno() for pipe in self._pipes}
        self._unread = bytearray()
        self._ending = threading.Lock()
        self._done = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _read(self, deadline: Deadline) -> bytes:
        """The next piece of stdout, or b"" at its end."""
        poller = select.poll()
        for descriptor in self._open:
            poller.register(descriptor, select.POLLIN)
        while self._open:
            if deadline.passed:
                raise deadline.missed_by(self.name)
            # A grandchild may keep the pipes open, so the child's own exit ends the output too.
            exited = self._popen.poll() is not None
            ready = poller.poll(0 if exited else min(deadline.remaining, 0.2) * 1000)
            if exited and not ready:
                break
            for descriptor, _ in ready:
                data = os.read(descriptor, 1 << 18)
                if not data:
                    self._open.remove(descriptor)
                    poller.unregister(descriptor)
                elif descriptor == self._stdout:
                    return data
                else:
                    self.stderr = (self.stderr + data)[-_MAX_STDERR_BYTES:]
        return b""

    def chunks(self, deadline: Deadline, limit: int = MAX_OUTPUT_BYTES) -> Iterator[bytes]:
        """Stdout as it comes, so that parsing can overlap the wait."""
        size = 0
        while data := self._read(deadline):
            size += len(data)
            if size > limit:
                raise Failure(f"{self.name} printed more than {limit:,} bytes")
            yield data

    def read_line(self, deadline: Deadline) -> bytes | None:
        """A worker's next whole line, or None when it has ended."""
        pieces = self.chunks(deadline)
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            if (data := next(pieces, None)) is None:
                return None
            self._unread += data
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    def send(self, data: bytes, deadline: Deadline) -> None:
        """Write to a child started with `stdin=True`. One that has ended shows in the next read."""
        descriptor = cast(IO[bytes], self._popen.stdin).fileno()
        os.set_blocking(descriptor, False)
        poller = select.poll()
        poller.register(descriptor, select.POLLOUT)
        with suppress(BrokenPipeError):
            while data:
                if not poller.poll(deadline.remaining * 1000):
                    raise deadline.missed_by(self.name)
                data = data[os.write(descriptor, data) :]

    def close_stdin(self) -> None:
        cast(IO[bytes], self._popen.stdin).close()

    def status(self, deadline: Deadline) -> int:
        try:
            return self._popen.wait(deadline.remaining)
        except subprocess.TimeoutExpired:
            raise deadline.missed_by(self.name) from None

    def finish(self, deadline: Deadline, limit: int = MAX_OUTPUT_BYTES) -> Finished:
        stdout = b"".join(self.chunks(deadline, limit))
        return Finished(self.status(deadline), stdout, self.stderr)

    def end(self) -> None:
        """TERM, then KILL, then abandon what is left: under a second. Safe from any thread."""
        with self._ending:
            if self._done:
                return
            self._done = True
            left = self._survivors()
            for number, grace in ((signal.SIGTERM, _TERM_SECONDS), (signal.SIGKILL, _KILL_SECONDS)):
                if left:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(self.pid, number)
                deadline = Deadline(grace)
                while left and not deadline.passed:
                    time.sleep(0.01)
                    left = self._survivors()
            self._popen.poll()
            self._ended(self, left)

    def _survivors(self) -> dict[int, str]:
        self._popen.poll()
        return _members(self.pid)

    def close(self) -> None:
        """End it and free its pipes: for the thread that reads it."""
        self.end()
        self._open.clear()
        for pipe in (self._popen.stdin, *self._pipes):
            if pipe:
                pipe.close()


class Children:
    """Starts children, and remembers across runs those that could not be killed."""

    def __init__(self, state: State) -> None:
        self._stuck = state.file("stuck-children", dict[str, dict[int, str]])
        self._running: set[Child] = set()

    def start(
        self, slot: str, command: Sequence[str], *, env: Mapping[str, str] | None = None, stdin: bool = False
    ) -> Child:
        """`slot` names the child in messages. While one of its children is stuck, no other starts in it."""
        for pid, identity in (self._stuck.load() or {}).get(slot, {}).items():
            if (process := _identify(pid)) and process[1] == identity:
                raise Stuck(f"{slot} is still stuck (process {pid} cannot be killed), so no second one was started")
        try:
            popen = subprocess.Popen(
                command,
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=env,
                bufsize=0,
                start_new_session=True,
            )
        except (FileNotFoundError, NotADirectoryError):
            raise NotInstalled(f"{command[0]} was not found") from None
        except PermissionError:
            raise NotInstalled(f"{command[0]} may not be run by this user") from None
        except OSError as error:
            raise Failure(f"cannot start {command[0]}: {error.strerror}") from None
        child = Child(popen, slot, lambda ended, left: self._forget(slot, ended, left))
        self._running.add(child)
        return child

    def run(
        self,
        slot: str,
        command: Sequence[str],
        deadline: Deadline,
        *,
        env: Mapping[str, str] | None = None,
        limit: int = MAX_OUTPUT_BYTES,
    ) -> Finished:
        """Run to the end, whatever the exit status. Raises NotInstalled, Stuck or Timeout."""
        with self.start(slot, command, env=env) as child:
            return child.finish(deadline, limit)

    def _forget(self, slot: str, child: Child, left: dict[int, str]) -> None:
        self._running.discard(child)
        if left:
            with self._stuck.locked():
                stuck = self._stuck.load() or {}
                earlier = {pid: identity for pid, identity in stuck.get(slot, {}).items() if _identify(pid)}
                self._stuck.save(stuck | {slot: earlier | left})

    def end_all(self) -> None:
        run_parallel([child.end for child in self._running.copy()], Deadline(1))
