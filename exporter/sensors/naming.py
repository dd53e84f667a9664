"""Picks one of a device's sensors by name."""

import difflib
from collections.abc import Sequence

from exporter.errors import Failure, excerpt
from exporter.sensors.reading import Reading

_MAX_LISTED = 12


def _names(reading: Reading) -> tuple[str, ...]:
    return (reading.name, *reading.aliases)


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


def _matches(readings: Sequence[Reading], wanted: str) -> list[Reading]:
    """Those that have the name at the best rank, so that one sensor's alias never hides another's name."""
    ranked = [
        (rank, reading)
        for reading in readings
        for rank, name in enumerate(_names(reading))
        if _fold(name) == _fold(wanted)
    ]
    best = min((rank for rank, _ in ranked), default=0)
    return [reading for rank, reading in ranked if rank == best]


def _named(reading: Reading, among: Sequence[Reading]) -> Reading:
    names = [name for name in dict.fromkeys(_names(reading)) if name] or [""]
    own = next((name for name in names if _matches(among, name) == [reading]), names[-1])
    return reading._replace(name=own, aliases=tuple(name for name in names if name != own))


def distinct(readings: Sequence[Reading]) -> list[Reading]:
    """Each under its first name that picks it and no other."""
    return [_named(reading, readings) for reading in readings]


def _listed(readings: Sequence[Reading], among: Sequence[Reading]) -> str:
    names = ", ".join(f'"{excerpt(_named(reading, among).name, 80)}"' for reading in readings[:_MAX_LISTED])
    return names + (" and more, which `cluster-exporter check` lists" if len(readings) > _MAX_LISTED else "")


def pick(readings: Sequence[Reading], wanted: str | None, key: str) -> Reading:
    """The sensor that the config's `key` names, in any case. Without a name, the only one."""
    if not readings:
        raise Failure("no temperature sensor was found")
    found = list(readings) if wanted is None else _matches(readings, wanted)
    if len(found) == 1:
        return _named(found[0], readings)
    if wanted is None:
        raise Failure(f"there are several sensors: set {key} to one of {_listed(found, readings)}")
    if found:
        raise Failure(f'several sensors are named "{excerpt(wanted)}": set {key} to one of {_listed(found, readings)}')

    def likeness(reading: Reading) -> float:
        return max(difflib.SequenceMatcher(None, _fold(wanted), _fold(name)).ratio() for name in _names(reading))

    nearest = sorted(readings, key=likeness, reverse=True)
    raise Failure(f'no sensor is named "{excerpt(wanted)}": set {key} to one of {_listed(nearest, readings)}')
