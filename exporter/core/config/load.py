"""Finds and reads the config file."""

import os
import re
import tomllib
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import astuple

from exporter.core.config.keys import Secret
from exporter.core.config.validate import Validator
from exporter.core.errors import ConfigError
from exporter.core.text import decode_text

DEFAULT_PATH = Path("/etc/cluster-exporter/config.toml")
MAX_BYTES = 2**20

T = TypeVar("T")


def locate(named: Path | None) -> Path | None:
    """`--config`, else `$CLUSTER_EXPORTER_CONFIG`, else the default file if there is one."""
    if given := named or os.environ.get("CLUSTER_EXPORTER_CONFIG"):
        return Path(given)
    try:
        DEFAULT_PATH.lstat()
    except FileNotFoundError:
        return None
    except OSError:
        pass  # one that this user may not see is an error, not an empty config
    return DEFAULT_PATH


def read(path: Path, root: type[T]) -> T:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        hint = "run as a user who may read it" if isinstance(error, PermissionError) else "check the path"
        raise ConfigError(f"{path}: cannot read the config ({error.strerror}): {hint}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: a config may have 1 MiB at most: check that this is the right file")
    # Line ends of any system, and the end-of-file mark of DOS tools.
    text = re.sub(r"\r+\n?", "\n", decode_text(data)).rstrip("\x1a")
    try:
        table = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}: {_syntax_hint(text, str(error))}") from None
    return Validator(path, root).section(root, table)


def _syntax_hint(text: str, message: str) -> str:
    """Advice from the faulty line, which is not quoted because it may hold a secret."""
    place = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    if re.search("[\u2018\u2019\u201c\u201d\u201e]", line):
        return 'replace the curly quotes with straight ones (")'
    if re.search("[\u00a0\u200b\u202f\ufeff]", line):
        return "replace the no-break or invisible space with a plain one"
    if "twice" in message or "overwrite" in message:
        return "give each key and each section once"
    if "\\" in line:
        return "put text that has a backslash in single quotes"
    return 'write each setting as key = value, with text and durations in quotes, such as interval = "60s"'


def check_secrets(*sections: Struct | None) -> None:
    """Read each secret of these sections, so that a missing one is a config error and not a failed round."""
    for section in filter(None, sections):
        for value in astuple(section):
            if isinstance(value, Secret):
                value.reveal()
