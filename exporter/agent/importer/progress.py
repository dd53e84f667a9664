"""Which parts an interrupted import has stored."""

from msgspec import Struct

from exporter.core.state import State


class _Unfinished(Struct):
    destination: str
    done: list[tuple[int, int]]


class Progress:
    def __init__(self, state: State, destination: str) -> None:
        self.file = state.file("import", _Unfinished)
        self._destination = destination

    def _done(self) -> list[tuple[int, int]]:
        saved = self.file.load()
        return saved.done if saved and saved.destination == self._destination else []

    def missing(self, start: int, end: int) -> list[tuple[int, int]]:
        """The parts of this window that are left, the newest first."""
        parts = []
        for since, until in sorted(self._done(), reverse=True):
            parts.append((max(until, start), end))
            end = min(end, since)
        return [(since, until) for since, until in [*parts, (start, end)] if since < until]

    def add(self, start: int, end: int) -> None:
        done = self._done()
        touching = [(start, end), *(part for part in done if part[0] <= end and part[1] >= start)]
        joined = min(since for since, _ in touching), max(until for _, until in touching)
        self.file.save(_Unfinished(self._destination, [*(part for part in done if part not in touching), joined]))

    def clear(self) -> None:
        self.file.save(_Unfinished(self._destination, []))
