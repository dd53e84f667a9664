"""A capture: a folder with a manifest and one file for each raw reply."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.core.text import decode_text
from exporter.sources.slurm.source import Chunks, Replies

FORMAT = 1
MANIFEST = "capture.json"


class _Versioned(msgspec.Struct):
    format: int


class Manifest(_Versioned):
    source: Literal["cli", "rest", "pyslurm"]
    time: int
    asker: str | None = None
    exporter: str = ""  # the version that wrote it

    def file_name(self, query: str) -> str:
        return f"{query}.{'txt' if self.source == 'cli' else 'json'}"


class Replay:
    """Its replies keep the time at which they were captured."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        path = folder / MANIFEST
        try:
            text = decode_text(path.read_bytes())
            if (version := msgspec.json.decode(text, type=_Versioned).format) != FORMAT:
                raise ConfigError(
                    f"{path} has format {version}, and this release reads {FORMAT}: upgrade cluster-exporter"
                )
            self.manifest = msgspec.json.decode(text, type=Manifest)
        except (OSError, msgspec.DecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise ConfigError(
                f"cannot read {path} ({cause}): set slurm.directory to a folder that `cluster-exporter capture` wrote"
            ) from None

    @contextmanager
    def ask(self, time: float, deadline: Deadline) -> Iterator[Replies]:
        yield Replies(self.manifest.time, self.manifest.asker, self._read)

    def _read(self, query: str) -> Chunks | None:
        path = self._folder / self.manifest.file_name(query)
        try:
            return [path.read_bytes().replace(b"\r\n", b"\n")]  # as mail or git on Windows may have left it
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Failure(f"cannot read {path} ({error.strerror}): make it a file that this user can read") from None

    def close(self) -> None:
        pass
