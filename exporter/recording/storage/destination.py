"""A file or stream that the user names for a result. It is checked before the command runs, and written after."""

import errno
import fcntl
import os
import re
import tempfile
from pathlib import Path

from exporter.core.errors import ConfigError, Failure
from exporter.core.files import replacing
from exporter.recording.storage.manifest import printable

_STREAMS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}


def check_folder(folder: Path) -> None:
    """Create it if need be. Raises OSError unless a file can be made in it."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def _descriptor(name: str) -> int | None:
    """Opening /dev/stderr anew would overwrite the log that it is redirected to."""
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,6})", name)
    return int(match[1]) if match else _STREAMS.get(name)


def is_stdout(name: str) -> bool:
    return _descriptor(name) == 1


def _private_copy(descriptor: int) -> int:
    """It is none of the standard streams, even if one of them is closed, and the command does not inherit it."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 3)


class Destination:
    def __init__(self, option: str, name: str) -> None:
        self.is_stdout = is_stdout(name)
        self._name = printable(name)
        self._stream: int | None = None
        try:
            self._path = Path(os.path.realpath(name))
            if (descriptor := _descriptor(name)) is not None:
                self._stream = _private_copy(descriptor)
                os.write(self._stream, b"")  # fails if it is open only for reading
            elif name.endswith("/"):
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            elif self._path.exists() and not self._path.is_file():  # a pipe or a device
                with self._path.open("ab") as opened:
                    self._stream = _private_copy(opened.fileno())
            else:
                check_folder(self._path.parent)
        except OSError as error:
            raise ConfigError(f"{option}: cannot write {self._name!r} ({error.strerror}): name another file") from None

    def write(self, text: str) -> None:
        """Once. A file keeps its old content until the new is complete."""
        try:
            if self._stream is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)  # the command may have removed it
            with replacing(self._path) if self._stream is None else open(self._stream, "wb") as file:
                file.write(f"{text}\n".encode())
        except OSError as error:
            raise Failure(f"cannot write {self._name} ({error.strerror}): the report has the same figures") from None
