"""Reads the declarations of a section's keys."""

import types
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from msgspec import NODEFAULT, Struct, structs

from exporter.core.config.keys import Key, Secret, Unit


class Entry(NamedTuple):
    name: str
    key: Key
    kind: Any  # the declared type, without None
    unit: Unit | None
    required: bool
    default: Any  # None if it is worked out when the config is read

    @property
    def spellings(self) -> list[str]:
        return [self.name, f"{self.name}_file", f"{self.name}_env"] if self.kind is Secret else [self.name]

    @property
    def tables(self) -> list[type]:
        """The sections that this key may hold: none for a plain value, several for `[[room]]`."""
        inner = get_args(self.kind)[0] if get_origin(self.kind) is tuple else self.kind
        return [kind for kind in _alternatives(inner) if isinstance(kind, type) and issubclass(kind, Struct)]

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()


def _alternatives(kind: Any) -> list[Any]:
    if get_origin(kind) in (Union, types.UnionType):
        return [one for one in get_args(kind) if one is not types.NoneType]
    return [kind]


def entries(section: type) -> list[Entry]:
    found = []
    for field in structs.fields(section):
        declared, *notes = get_args(field.type)
        kind, *others = _alternatives(declared)
        if others:
            kind = declared
        elif get_origin(kind) is Annotated:
            kind, *inner_notes = get_args(kind)
            notes += inner_notes
        key = next(note for note in notes if isinstance(note, Key))
        unit = next((note for note in notes if isinstance(note, Unit)), None)
        found.append(
            Entry(field.name, key, kind, unit, field.required, None if field.default is NODEFAULT else field.default)
        )
    return found


def by_source(entry: Entry) -> dict[str, type]:
    """The kinds of table in a list such as `[[room]]`, by the value of their `source`."""
    return {
        choice: table
        for table in entry.tables
        for inner in entries(table)
        if inner.name == "source"
        for choice in inner.choices
    }
