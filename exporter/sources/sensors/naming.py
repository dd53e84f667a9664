"""Picks one of a device's sensors by name."""

import difflib
from collections import defaultdict
from collections.abc import Sequence

from exporter.core.errors import Failure, excerpt
from exporter.sources.sensors.records import SensorReading

_MAX_LISTED = 12


def _names(reading: SensorReading) -> list[str]:
    return [reading.name, *reading.aliases]


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


class _Index:
    def __init__(self, readings: Sequence[SensorReading]) -> None:
        self._exact: dict[str, dict[int, list[SensorReading]]] = defaultdict(lambda: defaultdict(list))
        self._folded: dict[str, dict[int, list[SensorReading]]] = defaultdict(lambda: defaultdict(list))
        for reading in readings:
            for rank, name in enumerate(_names(reading)):
                self._exact[name][rank].append(reading)
                self._folded[_fold(name)][rank].append(reading)

    def matches(self, wanted: str) -> list[SensorReading]:
        """Those that have the name at the best rank, so that one sensor's alias never hides another's name."""
        ranks = self._exact.get(wanted) or self._folded.get(_fold(wanted))
        return ranks[min(ranks)] if ranks else []

    def named(self, reading: SensorReading) -> SensorReading:
        names = [name for name in dict.fromkeys(_names(reading)) if name] or [""]
        own = next((name for name in names if self.matches(name) == [reading]), names[-1])
        return reading._replace(name=own, aliases=tuple(name for name in names if name != own))


def with_unique_names(readings: Sequence[SensorReading]) -> list[SensorReading]:
    """Each under its first name that picks it and no other."""
    index = _Index(readings)
    return [index.named(reading) for reading in readings]


def pick(
    readings: Sequence[SensorReading],
    wanted: str | None,
    key: str,
    likely: Sequence[SensorReading] | None = None,
    list_error: str | None = None,
) -> SensorReading:
    """The sensor that the config's `key` names, in any case. Without a name: the only `likely` one, or the only one."""
    prefix = f"{list_error}; among the sensors that were listed, " if list_error else ""
    if not readings:
        raise Failure(f"{prefix}no temperature sensor was found")
    index = _Index(readings)
    found = index.matches(wanted) if wanted is not None else readings if likely is None else likely
    if len(found) == 1:
        return index.named(found[0])
    if wanted is None:
        problem, choices = "cannot tell which sensor is the room's", found or readings
    elif found:
        problem, choices = f'several sensors are named "{excerpt(wanted)}"', found
    else:
        problem = f'no sensor is named "{excerpt(wanted)}"'
        choices = sorted(readings, key=lambda reading: _similarity(wanted, reading), reverse=True)
    listed = ", ".join(f'"{excerpt(index.named(reading).name, 80)}"' for reading in choices[:_MAX_LISTED])
    more = " and more, which `cluster-exporter check` lists" if len(choices) > _MAX_LISTED else ""
    raise Failure(f"{prefix}{problem}: set {key} to one of {listed}{more}")


def _similarity(wanted: str, reading: SensorReading) -> float:
    return max(difflib.SequenceMatcher(None, _fold(wanted)[:80], _fold(name)[:80]).ratio() for name in _names(reading))
