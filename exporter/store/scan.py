"""Reads all points of a measurement, a part at a time."""

from collections.abc import Iterator, Sequence

from exporter.core.deadline import Deadline
from exporter.core.points import Measurement
from exporter.store.influxdb import InfluxStore
from exporter.store.influxql import Series
from exporter.store.store import MAX_NAMES, Condition, Window, one_of

_VALUES = 200_000  # in a part: about 10 MB once decoded


def scan(
    store: InfluxStore, measurement: Measurement, fields: Sequence[str], window: Window, deadline: Deadline
) -> Iterator[list[Series]]:
    """Each series is whole, and the series with one value of the first tag are in one part."""
    tags = list(measurement.tags)

    def read(where: dict[str, Condition]) -> list[Series]:
        return store.select(measurement, fields, window, deadline, by=tags, where=where).series

    if not tags or not (names := store.tag_values(measurement, tags[0], window, deadline)):
        yield read({})
        return
    yield read({tags[0]: ""})
    size = 4
    while names:
        some, names = names[:size], names[size:]
        yield (part := read({tags[0]: one_of(some)}))
        values = len(fields) * sum(len(series.values) for series in part)
        size = max(min(size * _VALUES // (values or 1), 4 * size, MAX_NAMES), 1)
