"""docs/config.md and config/reference.toml, from the settings declarations."""

import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, get_origin

from exporter.agent.config import config_type
from exporter.core.config.keys import Secret, Unit
from exporter.core.config.schema import Entry, by_source, entries
from tools.markdown import introduction, table

_KINDS = {str: "text", Path: "path", bool: "boolean", int: "integer", float: "number", Secret: "secret", dict: "table"}
_UNITS = {
    Unit.SECONDS: (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)),
    Unit.BYTES: (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1)),
}


class _Table(NamedTuple):
    header: str
    meaning: str
    keys: list[Entry]
    source: str | None = None


def _plain(section: type) -> list[Entry]:
    """Its own values: those that it must have first, and those that every section has last."""
    found = [entry for entry in entries(section) if not entry.tables]
    shared = ("interval", "timeout") if section is not config_type() else ()
    return sorted(found, key=lambda entry: (not entry.required, entry.name in shared))


def _tables(section: type, prefix: str = "") -> Iterator[_Table]:
    for entry in entries(section):
        if entry.tables and get_origin(entry.kind) is tuple:
            for source, kind in by_source(entry).items():
                yield _Table(f"[[{prefix}{entry.name}]]", entry.key.meaning, _plain(kind), source)
        elif entry.tables:
            yield _Table(f"[{prefix}{entry.name}]", entry.key.meaning, _plain(entry.kind))
            yield from _tables(entry.kind, f"{prefix}{entry.name}.")


def _toml(entry: Entry, value: object) -> str:
    if entry.unit and isinstance(value, int | float):
        units = _UNITS[entry.unit]
        name, size = next((unit for unit in units if value >= unit[1] and value % unit[1] == 0), units[-1])
        return f'"{value / size:g}{name}"'
    return json.dumps(value, default=str)


def _default(entry: Entry) -> str | None:
    return None if entry.default in (None, (), "") else _toml(entry, entry.default)


def _row(entry: Entry) -> tuple[str, ...]:
    if entry.choices:
        kind = ", ".join(f"`{json.dumps(choice)}`" for choice in entry.choices)
    else:
        kind = entry.unit.value if entry.unit else _KINDS.get(get_origin(entry.kind) or entry.kind, "list")
    for word, limit in (("from", entry.key.least), ("up to", entry.key.most)):
        if limit is not None:
            kind += f", {word} " + _toml(entry, limit).strip('"')
    default = "required" if entry.required else f"`{value}`" if (value := _default(entry)) else ""
    example = f" Example: `{entry.key.example}`." if entry.key.example and not entry.choices else ""
    return f"`{entry.name}`", kind, default, entry.key.meaning + example


def page() -> str:
    heads = ("Key", "Type", "Default", "Meaning")
    parts = [introduction("config.md"), "## Top level", table(heads, map(_row, _plain(config_type())))]
    tables = list(_tables(config_type()))
    for one in tables:
        kinds = [other for other in tables if other.header == one.header]
        shared = [entry for entry in one.keys if all(entry in other.keys for other in kinds)]
        if one is kinds[0]:
            parts += [f"## `{one.header}`", one.meaning, table(heads, map(_row, shared))]
        if one.source:
            own = [entry for entry in one.keys if entry not in shared]
            parts += [f'### `source = "{one.source}"`', table(heads, map(_row, own))]
    return "\n\n".join(parts) + "\n"


def _commented(entry: Entry) -> str:
    meaning = entry.key.meaning.replace("`", "")
    if len(entry.choices) > 1:
        meaning += f" One of: {', '.join(map(str, entry.choices))}."
    if entry.kind is Secret:
        meaning += f" Or {entry.name}_file, or {entry.name}_env."
    value = _default(entry) or entry.key.example or json.dumps(entry.choices[0] if entry.choices else "...")
    lines = textwrap.wrap(meaning + " Required." * entry.required, 117)
    return "".join(f"## {line}\n" for line in lines) + f"# {entry.name} = {value}\n"


def example() -> str:
    parts = [
        "## Every key of cluster-exporter, with its default or an example. Remove the # before those that you need.\n"
        "## Made by `make generate` from the declarations in exporter/.\n",
        *map(_commented, _plain(config_type())),
    ]
    for one in _tables(config_type()):
        parts += [f"\n## {one.meaning.replace('`', '')}\n# {one.header}\n", *map(_commented, one.keys)]
    return "\n".join(parts)
