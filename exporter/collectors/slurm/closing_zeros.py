"""Writes the series of users, accounts and pending reasons, with a closing zero for each that has ended."""

from collections.abc import Iterator, Mapping

from exporter.core.contracts import Round
from exporter.core.points import Measurement, Point
from exporter.core.series import ended
from exporter.core.state import State

Tags = tuple[str, ...]


class ClosingZeros:
    """For one round."""

    def __init__(self, state: State, *, complete: bool) -> None:
        self._file = state.file("slurm-series", dict[str, set[Tags]])
        self._before = self._file.load() or {}
        self._known = self._before.copy()
        self._complete = complete

    def points(
        self, measurement: Measurement, time: float, series: Mapping[Tags, Mapping[str, int | None]]
    ) -> Iterator[Point]:
        for tags, fields in series.items():
            yield measurement.point(time, *tags, **fields)
        for tags in ended(self._known, measurement.name, series, complete=self._complete):
            if len(tags) == len(measurement.tags):
                yield measurement.point(time, *tags, **dict.fromkeys(measurement.fields, 0))

    def save_after(self, round: Round) -> None:
        if self._known != self._before:
            round.on_commit(lambda: self._file.save(self._known))
