"""Turns parsed TOML into settings. Each error names the file, the key and the fix."""

import difflib
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar, get_origin

import msgspec

from exporter.core.config.keys import BadKey, Secret, Unit, parse_seconds, parse_size
from exporter.core.config.schema import Entry, by_source, entries
from exporter.core.errors import ConfigError

T = TypeVar("T")

_EXPECTED = {
    str: "text in quotes",
    Path: "a path in quotes",
    bool: "true or false, without quotes",
    int: "a whole number, without quotes",
    float: "a number, without quotes",
    tuple: "a list in square brackets",
    list: "a list in square brackets",
    dict: "a table",
}


def _nearest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word[:80].lower(), list(known), n=1)), None)


def _choose(value: object, choices: Iterable[object]) -> str:
    near = _nearest(str(value), map(str, choices))
    listed = ", ".join(msgspec.json.encode(choice).decode() for choice in choices)
    return f"must be one of {listed}" + (f'; did you mean "{near}"?' if near else "")


def _homes(name: str, section: type, header: str = "") -> list[str]:
    """Where in the file a key of this name belongs."""
    found = []
    for entry in entries(section):
        if name in entry.spellings:
            found.append(f"under {header}" if header else "at the top, before the first [section]")
        for source, table in by_source(entry).items() if get_origin(entry.kind) is tuple else ():
            found += _homes(name, table, f'[[{entry.name}]] with source = "{source}"')
        if get_origin(entry.kind) is not tuple and entry.tables:
            found += _homes(name, entry.kind, f"[{header.strip('[]')}.{entry.name}]".replace("[.", "["))
    return found


class Validator:
    def __init__(self, file: Path, root: type) -> None:
        self._file = file
        self._root = root

    def _error(self, key: str, problem: str) -> ConfigError:
        return ConfigError(f"{self._file}: {key}: {problem}")

    def section(self, section: type[T], table: dict[str, Any], prefix: str = "") -> T:
        declared = entries(section)
        known = [spelling for entry in declared for spelling in entry.spellings]
        for name in table:
            if name not in known:
                raise self._error(prefix + name[:80], f"unknown key; {self._hint(name, known)}")
        values = {}
        for entry in declared:
            given = [spelling for spelling in entry.spellings if spelling in table]
            if len(given) > 1:
                raise self._error(prefix + given[0], f"{given[1]} is given too: keep one of them")
            if given:
                values[entry.name] = self._value(entry, table[given[0]], prefix + given[0])
            elif entry.required:
                example = entry.key.example or '"..."'
                raise self._error(prefix + entry.name, f"missing: add {entry.name} = {example}")
        try:
            return section(**values)
        except BadKey as bad:
            raise self._error(prefix + bad.key, bad.problem) from None

    def _hint(self, name: str, known: list[str]) -> str:
        if (near := _nearest(name, known)) and difflib.SequenceMatcher(None, name.lower(), near).ratio() > 0.8:
            return f"did you mean {near}?"
        if homes := _homes(name, self._root):
            return f"it belongs {' or '.join(homes[:3])}"
        return f"did you mean {near}?" if near else f"the keys here are {', '.join(known)}"

    def _value(self, entry: Entry, value: Any, key: str) -> Any:
        if entry.tables:
            return self._tables(entry, value, key)
        if entry.kind is Secret:
            return self._secret(value, key.rpartition(".")[2].removeprefix(entry.name), key)
        try:
            result = self._plain(entry, value)
        except ValueError as error:
            raise self._error(key, str(error)) from None
        suffix = {Unit.SECONDS: "s", Unit.BYTES: " bytes", None: ""}[entry.unit]
        if entry.key.least is not None and result < entry.key.least:
            raise self._error(key, f"is too small: make it {entry.key.least:.12g}{suffix} or more")
        if entry.key.most is not None and result > entry.key.most:
            raise self._error(key, f"is too large: make it {entry.key.most:.12g}{suffix} or less")
        return result

    def _plain(self, entry: Entry, value: Any) -> Any:
        if entry.unit:
            return (parse_seconds if entry.unit is Unit.SECONDS else parse_size)(str(value))
        try:
            result = msgspec.convert(value, str if entry.kind is Path else entry.kind)
        except msgspec.ValidationError as error:
            if entry.choices:
                raise ValueError(_choose(value, entry.choices)) from None
            expected = _EXPECTED.get(get_origin(entry.kind) or entry.kind, "of another type")
            inside = f" ({error})" if " - at " in str(error) else ""
            example = f", such as {entry.key.example}" if entry.key.example else ""
            raise ValueError(f"must be {expected}{example}{inside}") from None
        if result == "":
            raise ValueError("is empty: give it a value, or remove it")
        if isinstance(result, float) and not math.isfinite(result):
            raise ValueError("must be a finite number")
        if "\\x00" in repr(result).replace("\\\\", ""):
            raise ValueError("holds a NUL character: remove it")
        return self._path(result) if entry.kind is Path else result

    def _path(self, text: str) -> Path:
        # Relative to the config, as cron and systemd start in other folders than a shell does.
        return self._file.absolute().parent / os.path.expanduser(text)

    def _secret(self, value: Any, suffix: str, key: str) -> Secret:
        if not isinstance(value, str) or not value or "\0" in value:
            raise self._error(key, "must be text in quotes, and not empty")
        where = f"{self._file}: {key}"
        if suffix == "_env":
            return Secret.in_variable(value, where)
        if suffix == "_file":
            credentials = os.environ.get("CREDENTIALS_DIRECTORY")
            if credentials and os.path.exists(credential := Path(credentials, value)):
                return Secret.in_file(credential, where)
            return Secret.in_file(self._path(value), where)
        return Secret.of(value)

    def _tables(self, entry: Entry, value: Any, key: str) -> Any:
        if get_origin(entry.kind) is not tuple:
            if not isinstance(value, dict):
                raise self._error(key, f"must be a section: write [{key}] on a line of its own")
            return self.section(entry.kind, value, f"{key}.")
        if not isinstance(value, list) or not all(isinstance(table, dict) for table in value):
            raise self._error(key, f"must be a list of sections: write [[{key}]], with two brackets")
        kinds = by_source(entry)
        sections: list[Any] = []
        for number, table in enumerate(value, 1):
            source = table.get("source")
            if not isinstance(source, str) or source not in kinds:
                raise self._error(f"{key}[{number}].source", _choose(source or "", kinds))
            sections.append(self.section(kinds[source], table, f"{key}[{number}]."))
        return tuple(sections)
