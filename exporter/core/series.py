"""Finds the series that have ended. Each gets one closing zero, so that its graph does not stay at its last value."""

from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K", str, tuple[str, ...])


def ended(known: dict[str, set[K]], group: str, present: Iterable[K], *, complete: bool) -> list[K]:
    """The series that `known` has for `group` and this round lacks. `known` is brought up to date.

    Unless the round is `complete`, they may only be out of sight, and their zeros wait for a round that is.
    """
    before, now = known.get(group, set()), set(present)
    known[group] = now if complete else now | before
    return sorted(before - known[group])
