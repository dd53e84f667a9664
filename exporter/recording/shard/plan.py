"""How `shard` divides its work, and shards.json, from which `--resume` continues."""

import fcntl
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from exporter.core.errors import ConfigError, Failure
from exporter.recording.storage.files import load_json, save_json

log = logging.getLogger(__name__)

VERSION = 1
DONE = "done"
NAME = "shards.json"


class Shard(msgspec.Struct):
    number: int
    first: int
    last: int
    target: int | None
    outcome: str | None = None  # of its last attempt; None if that never ended

    @property
    def seeds(self) -> str:
        return f"{self.first}-{self.last}"

    def folder(self, out: Path) -> Path:
        return out / f"shard_{self.number}"

    def log(self, out: Path) -> Path:
        return out / "logs" / f"shard_{self.number}.log"


class Plan(msgspec.Struct, kw_only=True):
    version: int = VERSION
    first: int
    last: int
    target: int | None
    command: str
    shards: list[Shard] = []
    merged_by: str | None = None  # the merge command, once it has succeeded

    @property
    def work(self) -> str:
        return f"--range {self.first}-{self.last}" + ("" if self.target is None else f" --target {self.target}")

    def divide(self, gpus: int) -> None:
        count = min(gpus, self.last - self.first + 1)
        targets = [None] * count if self.target is None else _shares(self.target, count)
        first = self.first
        for number, (size, target) in enumerate(zip(_shares(self.last - self.first + 1, count), targets, strict=True)):
            self.shards.append(Shard(number, first, first + size - 1, target))
            first += size

    def save(self, out: Path) -> None:
        save_json(out / NAME, self)


def _shares(total: int, count: int) -> list[int]:
    return [total // count + (index < total % count) for index in range(count)]


def parse_range(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", text.strip())
    if not match or int(match[1]) > int(match[2]):
        raise ValueError(f"{text[:40]!r} is not a range: write the first and the last item, as in 0-999")
    return int(match[1]), int(match[2])


def load(out: Path) -> Plan | None:
    return load_json(out / NAME, Plan, VERSION, "name another --out")


def load_or_new(out: Path, requested: Plan, *, resume: bool) -> Plan:
    """The plan that `out` holds, if it is for the same work, or `requested` if it holds none."""
    earlier = load(out)
    if earlier is None:
        return requested
    if not resume:
        raise ConfigError(f"{out} contains an earlier run: continue it with --resume, or name another --out")
    if earlier.work != requested.work:
        raise ConfigError(f"{out} was started with {earlier.work}, not {requested.work}: use that, or a new --out")
    if earlier.command != requested.command:
        log.warning("the command has changed; the finished shards were run with: %s", earlier.command)
        earlier.command = requested.command
    for shard in earlier.shards:
        if shard.outcome == DONE and not shard.folder(out).is_dir() and not earlier.merged_by:
            log.warning("%s is missing, so its shard will run again", shard.folder(out))
            shard.outcome = None
    return earlier


@contextmanager
def locked(out: Path) -> Iterator[int]:
    """Keeps a second run out. Shards inherit the descriptor, so the lock is held if they outlive a killed run."""
    try:
        (out / "logs").mkdir(parents=True, exist_ok=True)
        lock = (out / ".lock").open("a")
    except OSError as error:
        raise Failure(f"cannot write in {out} ({error.strerror}): name another --out") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"shards are still running in {out}: wait for them, or kill them") from None
        except OSError:
            log.debug("the file system of %s does not support locks", out)  # Lustre without the flock option
        try:
            yield lock.fileno()
        finally:
            with suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_UN)
