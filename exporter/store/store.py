"""One cluster's stored points, as the reports read them."""

import re
from collections.abc import Collection, Mapping, Sequence
from math import inf
from typing import Any, Literal, NamedTuple, Protocol

from exporter.core.deadline import Deadline
from exporter.core.points import Measurement
from exporter.store.influxql import Series

MAX_NAMES = 100  # in one condition, so that it fits in a query's URL


class Window(NamedTuple):
    """In epoch seconds. A store includes both ends."""

    start: float
    end: float

    @property
    def without_end(self) -> "Window":
        return Window(self.start, self.end - 0.001)

    def holds(self, time: float) -> bool:
        """Its end does not count."""
        return self.start <= time < self.end

    def within(self, other: "Window") -> "list[Window]":
        """The part of it from the start of `other` to before its end, if there is one."""
        part = Window(max(self.start, other.start), min(self.end, other.without_end.end))
        return [part] if part.start <= part.end else []

    def outside(self, other: "Window") -> "list[Window]":
        """The rest of it."""
        if other.start >= other.end:
            return [self]
        return [*self.within(Window(-inf, other.start)), *self.within(Window(other.end, inf))]


class Below(NamedTuple):
    """A condition on a field."""

    limit: int


def one_of(names: Collection[str]) -> "str | re.Pattern[str]":
    """Python's own escape would take in a space, which Go refuses."""
    escaped = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name) for name in names)
    return next(iter(names)) if len(names) == 1 else re.compile(f"^(?:{'|'.join(escaped)})$")


def node_groups(nodes: Collection[str]) -> "list[Condition]":
    names = sorted(set(nodes))
    return [one_of(names[at : at + MAX_NAMES]) for at in range(0, len(names), MAX_NAMES)]


Aggregate = tuple[Literal["mean", "min", "max", "count"], str]  # of a field
Condition = str | int | re.Pattern[str] | Below


def passes(value: Any, test: Condition) -> bool:
    if value is None or isinstance(test, str | int):
        return bool(value == test)
    return bool(value < test.limit if isinstance(test, Below) else test.search(value))


class Selection(NamedTuple):
    series: list[Series]  # each row is the time in milliseconds, then the fields
    other_clusters: set[str]  # that have such points too; "" for points without the tag


class Rollups(NamedTuple):
    """Both windows are whole hours, without their end."""

    store: "Store"
    hours: Window  # that are rolled up
    expired: Window  # those of them whose raw points are gone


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
        sparse: bool = False,
    ) -> Selection:
        """All rows of each series, or `only` one. `sparse` is quicker for many series with a row or two, or none."""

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
        """Rows that the caller adds up: one for each hour that has points, or else one or a few for the window.

        A field whose kind is peak has its maximum.
        """

    def steps(
        self,
        measurement: Measurement,
        aggregates: Sequence[Aggregate],
        window: Window,
        deadline: Deadline,
        *,
        seconds: int,
        by: Sequence[str],
        where: Mapping[str, Condition] = {},
    ) -> Selection:
        """A row for each step that has points. Steps start on multiples of `seconds` since the epoch."""

    def rollups(self, deadline: Deadline) -> Rollups | None:
        """For a report that knows a shorter way than the methods above, which read rollups only where they must."""

    def close(self) -> None: ...
