"""Gives a series that has ended one last zero, so that its graph does not stay at its last value."""

from collections.abc import Iterator, Mapping

from exporter.core.points import Measurement, Point
from exporter.core.state import State

Tags = tuple[str, ...]


class Departures:
    def __init__(self, state: State) -> None:
        self._file = state.file("slurm-series", dict[str, set[Tags]])

    def with_zeros(
        self, measurement: Measurement, time: float, series: Mapping[Tags, Mapping[str, int | None]], complete: bool
    ) -> Iterator[Point]:
        """The points of `series`, and zeros for those of the last round that it lacks.

        Unless the round is `complete`, those may only be out of sight, and their zeros wait for a round that is.
        """
        for tags, fields in series.items():
            yield measurement.point(time, *tags, **fields)
        known = self._file.load() or {}
        before = known.get(measurement.name, set())
        now = set(series) if complete else before | series.keys()
        for tags in sorted(before - now):
            if len(tags) == len(measurement.tags):
                yield measurement.point(time, *tags, **dict.fromkeys(measurement.fields, 0))
        if before != now:
            self._file.save(known | {measurement.name: now})
