"""One shard's process group, from its start to its outcome."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from exporter.core.deadline import Deadline
from exporter.recording.record import passthrough
from exporter.recording.record.visibility import VARIABLES
from exporter.recording.report import formatting
from exporter.recording.shard import placeholders
from exporter.recording.shard.plan import DONE, Shard
from exporter.sources.devices.records import Vendor

GRACE_SECONDS = 10
_ABANDON_SECONDS = 5


class ShardGpu(NamedTuple):
    """The GPU or MIG instance on which a shard runs."""

    label: str
    name: str  # for the variable
    vendor: Vendor


def _alive(group: int) -> bool:
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False


class Attempt:
    def __init__(self, shard: Shard, gpu: ShardGpu, command: Sequence[str], out: Path, lock: int) -> None:
        self.shard = shard
        self.gpu = gpu
        self.started = time.monotonic()
        self.popen: subprocess.Popen[bytes] | None = None
        self._outcome: str | None = None  # can be set before all of its processes have exited
        self._deadline = Deadline(0)
        self._killed = False
        values = {
            "gpu": gpu.name,
            "out": str(shard.folder(out)),
            "log": str(shard.log(out)),
            "seeds": shard.seeds,
            "first": str(shard.first),
            "last": str(shard.last),
            "target": "" if shard.target is None else str(shard.target),
        }
        env = passthrough.environment()
        env |= {f"SHARD_{name.upper()}": values[name] for name in ("gpu", "out", "seeds", "target")}
        variable, *others = VARIABLES[gpu.vendor]
        if gpu.vendor == "nvidia" and variable not in env:  # the numbers are then ours, which are nvidia-smi's
            env.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        env.setdefault("PYTHONUNBUFFERED", "1")  # so that the log is live
        env = {name: value for name, value in env.items() if name not in others} | {variable: gpu.name}
        words = [placeholders.fill(word, values) for word in command]
        try:
            shard.folder(out).mkdir(exist_ok=True)
            output = shard.log(out).open("ab")
        except OSError as error:
            self._outcome = f"not started: cannot write its folder or log ({error.strerror})"
            return
        with output:
            try:
                self.popen = subprocess.Popen(
                    words,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                    pass_fds=[lock],
                )
            except OSError as error:
                self._outcome = f"not started: {passthrough.start_failure(words[0], error)[1]}"

    def send(self, number: int, *, group: bool = True) -> None:
        if self.popen:
            with suppress(ProcessLookupError, PermissionError):
                (os.killpg if group else os.kill)(self.popen.pid, number)

    def stop(self, outcome: str) -> None:
        """Send TERM. The shard then counts as failed, whatever its exit status."""
        if not self._outcome:
            self._outcome, self._deadline = outcome, Deadline(GRACE_SECONDS)
            self.send(signal.SIGTERM)

    def kill(self) -> None:
        if not self._killed:
            self._killed, self._deadline = True, Deadline(_ABANDON_SECONDS)
            self.send(signal.SIGKILL)

    def outcome(self) -> str | None:
        """None while it runs. A failed shard's remaining processes are killed, since they would hold the GPU."""
        if not self.popen:
            return self._outcome
        if not self._outcome:
            if not (status := passthrough.peek_status(self.popen.pid)):
                return None if status is None else DONE
            self.stop(f"exit status {formatting.exit_status(status)}")
        if not _alive(self.popen.pid) or (self._killed and self._deadline.passed):
            return self._outcome
        if self._deadline.passed:
            self.kill()
        return None
