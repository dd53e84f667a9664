"""The files of a recording. They belong to the user, so they follow the umask, unlike the daemon's state."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from exporter.core.errors import Failure
from exporter.core.files import replacing
from exporter.core.text import decode_text

T = TypeVar("T")
log = logging.getLogger(__name__)


def save_json(path: Path, value: msgspec.Struct, *, mode: int = 0o666) -> None:
    with replacing(path, mode=mode) as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


class _Versioned(msgspec.Struct):
    version: int


def load_json(path: Path, kind: type[T], version: int, hint: str) -> T | None:
    """None if there is no such file. `hint` is the advice for a damaged file."""
    try:
        text = decode_text(path.read_bytes())
        if (found := msgspec.json.decode(text, type=_Versioned).version) != version:
            raise Failure(f"{path} has format version {found}, and this release reads {version}: use a newer one")
        return msgspec.json.decode(text, type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    except msgspec.DecodeError as error:
        raise Failure(f"{path} is damaged ({error}): {hint}") from None


class LineFile:
    """Appends whole lines or nothing. A failed write loses its lines and is logged once, never raised."""

    def __init__(self, path: Path, header: str | None = None) -> None:
        self.path = path
        self._header = [header] if header else []
        self._warned = False

    def append(self, lines: list[str]) -> None:
        try:
            # Opened each time, so that other hosts of a network file system see the lines at once.
            with self.path.open("ab", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                data = "".join(f"{line}\n" for line in (lines if size else self._header + lines)).encode()
                try:
                    while data:
                        data = data[file.write(data) :]
                except OSError:
                    with suppress(OSError):
                        file.truncate(size)
                    raise
        except OSError as error:
            if not self._warned:
                log.warning("cannot write %s (%s): lines are dropped until it is writable", self.path, error.strerror)
            self._warned = True
        else:
            self._warned = False
