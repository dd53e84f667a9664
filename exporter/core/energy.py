"""Energy between two readings of a device. Each function takes floats or NumPy arrays."""

from typing import Any, TypeVar

Values = TypeVar("Values", bound=Any)


def counter_step(before: Values, after: Values) -> tuple[Values, Any]:
    """The joules between two values of an energy counter, and whether that is all of them.

    A counter that fell was reset, and what it counted between `before` and the reset is lost.
    """
    complete = after >= before
    return after - before * complete, complete


def integrate_power(seconds: Values, before: Values, after: Values) -> Values:
    """The joules between two power samples, by the trapezoidal rule."""
    joules: Values = seconds * (before + after) / 2
    return joules
