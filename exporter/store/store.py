"""One cluster's stored points, as the reports read them."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from exporter.core.deadline import Deadline
from exporter.core.points import Measurement
from exporter.store.influxql import Series


class Window(NamedTuple):
    """In epoch seconds. A store includes both ends."""

    start: float
    end: float

    @property
    def without_end(self) -> "Window":
        return Window(self.start, self.end - 0.001)


class Below(NamedTuple):
    """A condition on a field."""

    limit: int


Condition = str | re.Pattern[str] | Below


class Selection(NamedTuple):
    series: list[Series]  # each row is the time in milliseconds, then the fields
    other_clusters: set[str]  # that have such points too; "" for points without the tag


class Store(Protocol):
    """Any thread may ask. The answer has a series for each combination of the tags in `by`."""

    def select(
        self,
        measurement: Measurement,
        fields: Sequence[str],
        window: Window,
        deadline: Deadline,
        *,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
        only: Literal["first", "last"] | None = None,
    ) -> Selection:
        """All rows of each series, or `only` one."""

    def sums(
        self,
        measurement: Measurement,
        fields: Sequence[str],
        window: Window,
        deadline: Deadline,
        *,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
        hourly: bool = False,
    ) -> Selection:
        """Rows that the caller adds up: one for each hour that has points, or else one or a few for the window."""

    def close(self) -> None: ...
