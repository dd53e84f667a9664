"""What must outlive a run: versioned, locked, atomic files in `state_dir`."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.files import file_lock, write_atomically

T = TypeVar("T")
Migrations = Mapping[int, Callable[[msgspec.Raw], T]]  # by format version: from its data to today's
log = logging.getLogger(__name__)

_STATE_HINT = "make it writable for this user, or set state_dir"


class _Envelope(msgspec.Struct):
    version: int
    data: msgspec.Raw


class StateFile(Generic[T]):
    """One JSON file, `{"version": N, "data": ...}`.

    An ordinary file never fails its user: what cannot be saved is kept in memory, and what cannot be read is absent.
    A required one (tokens, rate limits) is saved even in a dry run, and raises Failure instead.
    """

    def __init__(
        self, path: Path, kind: type[T], version: int, migrations: Migrations[T], *, required: bool, dry: bool
    ) -> None:
        self.path = path
        self._kind = kind
        self._version = version
        self._migrations = migrations
        self._required = required
        self._on_disk = required or not dry
        self._unsaved: bytes | None = None  # encoded, so that a change to what `load` gave is not saved with it
        self._mutex = threading.Lock()

    def load(self) -> T | None:
        try:
            envelope = msgspec.json.decode(self._unsaved or self.path.read_bytes(), type=_Envelope)
            if envelope.version == self._version:
                return msgspec.json.decode(envelope.data, type=self._kind)
            if migrate := self._migrations.get(envelope.version):
                return migrate(envelope.data)
            problem = f"has format version {envelope.version}, and this release reads {self._version}: upgrade"
            self._on_disk = self._required  # leave it whole for the release that wrote it
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            problem = f"cannot be read ({error.strerror}): run as the user that owns it, or set state_dir"
        except (msgspec.DecodeError, UnicodeDecodeError):
            problem = "is damaged: remove it"
        if self._required:
            raise Failure(f"{self.path} {problem}")
        log.debug("%s %s", self.path, problem)
        return None

    def save(self, value: T) -> None:
        data = msgspec.json.encode({"version": self._version, "data": value})
        if not self._required:
            self._unsaved = data
        if not self._on_disk:
            return
        try:
            write_atomically(self.path, data)
            self._unsaved = None
        except OSError as error:
            if self._required:
                raise Failure(f"cannot write {self.path} ({error.strerror}): {_STATE_HINT}") from None
            log.debug("cannot write %s: %s", self.path, error.strerror)

    @contextmanager
    def locked(self, deadline: Deadline | None = None) -> Iterator[bool]:
        """Hold around a load and its save. Gives False if another thread or process kept the lock too long."""
        deadline, ours = deadline or Deadline(1), True
        with ExitStack() as held:
            try:
                if not self._mutex.acquire(timeout=deadline.remaining):
                    raise deadline.missed_by(f"the thread that holds {self.path}")
                held.callback(self._mutex.release)
                if self._on_disk:
                    held.enter_context(file_lock(self.path.with_suffix(".lock"), deadline))
            except OSError as error:
                if self._required:
                    raise Failure(f"cannot write in {self.path.parent} ({error.strerror}): {_STATE_HINT}") from None
            except Failure:
                if self._required:
                    raise
                ours = False
            yield ours


class State:
    """The state folder. A dry run (`--stdout`, `check`, `status`) reads it, and saves only required files."""

    def __init__(self, folder: Path, *, dry: bool = False) -> None:
        self.folder = folder
        self.dry = dry
        self._files: dict[str, StateFile[Any]] = {}

    def file(
        self,
        name: str,
        kind: type[T],
        *,
        version: int = 1,
        migrations: Migrations[T] | None = None,
        required: bool = False,
    ) -> StateFile[T]:
        """The file `name`.json, holding any type that msgspec can encode."""
        file = StateFile(self.folder / f"{name}.json", kind, version, migrations or {}, required=required, dry=self.dry)
        return self._files.setdefault(name, file)
