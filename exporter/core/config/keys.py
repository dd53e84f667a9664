"""The types with which a source declares its settings. Validation and the reference come from those declarations.

A section is a frozen msgspec Struct whose fields are `Annotated[TYPE, Key(...)]`.
A rule that spans keys raises BadKey from `__post_init__`.
"""

import enum
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from msgspec import Struct

from exporter.core.errors import ConfigError, hide
from exporter.core.text import decode_text

_MAX_SECRET_BYTES = 64 * 1024


class Unit(enum.Enum):
    SECONDS = "duration"
    BYTES = "size"


Seconds = Annotated[float, Unit.SECONDS]
Size = Annotated[int, Unit.BYTES]


class Key(Struct, frozen=True):
    meaning: str
    example: str | None = None  # as TOML, for a key whose default says nothing
    least: float | None = None
    most: float | None = None


class BadKey(ConfigError):
    """The reader of the config adds the file and the section."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key = key
        self.problem = problem


class Secret:
    """Given as `x`, `x_file` or `x_env`. It is read at each use, so a rotated file needs no reload."""

    def __init__(self, read: Callable[[], str], file: Path | None = None) -> None:
        self._read = read
        self.file = file

    def reveal(self) -> str:
        return hide(self._read())

    def __repr__(self) -> str:
        return "Secret(...)"

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(lambda: text)

    @classmethod
    def in_variable(cls, name: str, where: str) -> Self:
        def read() -> str:
            if not (text := os.environ.get(name, "").strip()):
                raise ConfigError(f"{where}: the variable that it names is not set: set it, or use a file")
            return text

        return cls(read)

    @classmethod
    def in_file(cls, path: Path, where: str) -> Self:
        def read() -> str:
            try:
                with path.open("rb") as file:
                    data = file.read(_MAX_SECRET_BYTES + 1)
                text = decode_text(data).strip()
            except OSError as error:
                raise ConfigError(f"{where}: cannot read {path} ({error.strerror}): let this user read it") from None
            if not text or len(data) > _MAX_SECRET_BYTES or "\n" in text:
                raise ConfigError(f"{where}: {path} must hold the secret alone, on one line")
            return text

        return cls(read, path)


class Polled(Struct, kw_only=True, frozen=True):
    """The keys of every section that is collected."""

    interval: Annotated[
        Seconds | None, Key("Time between this section's rounds. Default: the top-level `interval`.", '"5m"', least=1)
    ] = None
    timeout: Annotated[Seconds, Key("The longest that a round may take. It may exceed the interval.", least=0.1)] = 30


_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"b": 1} | {
    f"{prefix}{suffix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_NUMBER = r"(?:\d{1,15}(?:\.\d{0,9})?|\.\d{1,9})"
_MAX_SECONDS = 100 * 365 * 86400


def parse_seconds(text: str) -> float:
    """`90`, `0.5`, `30s`, `10m`, `1h30m` or `7d`. Raises ValueError."""
    compact = text.strip()
    if re.fullmatch(_NUMBER, compact):
        compact += "s"
    part = rf"({_NUMBER}) ?(ms|sec|min|[smhdw]) ?"
    if re.fullmatch(f"(?:{part}){{1,6}}", compact):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, compact))
        if seconds <= _MAX_SECONDS:
            return seconds
    raise ValueError(f'{text[:40]!r} is not a duration: write one like "30s", "10m", "1h30m" or "7d"')


def parse_size(text: str) -> int:
    """`500MB`, `1GiB` or a number of bytes. Raises ValueError."""
    match = re.fullmatch(rf"({_NUMBER}) ?([a-z]*)", text.strip().lower())
    if not match or (unit := match[2] or "b") not in _BYTES:
        raise ValueError(f'{text[:40]!r} is not a size: write one like "500MB" or "1GiB"')
    return int(float(match[1]) * _BYTES[unit])


def check_url(key: str, url: str, schemes: tuple[str, ...] = ("http", "https")) -> None:
    """Raises BadKey, without quoting a URL that may hold a password."""
    try:
        parts = urlsplit(url)
        whole = parts.path.startswith("/") if parts.scheme == "unix" else parts.hostname and parts.port != 0
    except ValueError:
        raise BadKey(key, "is not a URL: check its host and port") from None
    if parts.scheme not in schemes or not whole or re.search(r"\s", url):
        raise BadKey(key, f"must be a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}")
    if "@" in parts.netloc:
        raise BadKey(key, "must not hold a user or password: they have keys of their own")
