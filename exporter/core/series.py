"""Series that do not simply get a point in every round: those that end, sparse ones, and shared ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from exporter.core.points import Measurement, Point, Value

K = TypeVar("K", str, tuple[str, ...])
Test = Callable[[Mapping[str, Any]], bool]  # of a point's fields


def ended(known: dict[str, set[K]], group: str, present: Iterable[K], *, complete: bool) -> list[K]:
    """The series that `known` has for `group` and this round lacks. `known` is brought up to date.

    Each gets one closing zero, so that its graph does not stay at its last value.
    Unless the round is `complete`, they may only be out of sight, and their zeros wait for a round that is.
    """
    before, now = known.get(group, set()), set(present)
    known[group] = now if complete else now | before
    return sorted(before - known[group])


def sparse(copy: Measurement, points: Iterable[Point], wanted: Test, listed: set[str]) -> Iterator[Point]:
    """Copies of the wanted points, with the tags and fields of `copy`. `listed` is brought up to date.

    A series that is no longer wanted is copied once more, so that its newest point says so.
    """
    for point in points:
        if (is_wanted := wanted(point.fields)) or listed:
            tags = tuple(map(point.named_tags.get, copy.tags))
            name = " ".join(map(str, tags))
            if is_wanted or name in listed:
                (listed.add if is_wanted else listed.remove)(name)
                yield Point(copy, point.time, tags, {field: point.fields.get(field) for field in copy.fields})


def shared(measurement: Measurement, time: float, host: str, *tags: str, fields: Mapping[str, Value]) -> Point:
    """A point of a series that many hosts write to. Its nanoseconds keep it from replacing theirs.

    They depend on the time too, so that two hosts that happen to collide do so only once.
    """
    from hashlib import blake2s  # it loads OpenSSL, which a round of Slurm alone does not need

    digest = blake2s(f"{host} {time:.3f}".encode(), digest_size=8).digest()
    return Point(measurement, time, tags, fields, int.from_bytes(digest) % 10**9)
