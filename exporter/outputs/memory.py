"""Keeps points in memory, for a dry run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from exporter.core.deadline import Deadline
from exporter.core.points import Point


class MemoryOutput:
    def __init__(self) -> None:
        self.points: defaultdict[str, list[Point]] = defaultdict(list)  # by task

    def write(self, task: str, points: Sequence[Point]) -> None:
        self.points[task].extend(points)

    def health(self, time: float) -> Iterable[Point]:
        return ()

    def flush(self) -> bool:
        return True

    def close(self, deadline: Deadline) -> None:
        pass
