"""Counts, lists and times as messages show them."""

import time


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(lines: list[str], most: int) -> str:
    return "\n".join(lines[:most] + [f"and {len(lines) - most:,} more"] * (len(lines) > most))


def span(seconds: float) -> str:
    size, unit = next((step for step in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= 2 * step[0]), (1, "s"))
    return f"{max(seconds, 0) // size:.0f} {unit}"


def local_time(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(epoch))


def local_minute(epoch: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(epoch))


def iso_time(epoch: float) -> str:
    """Local, with its offset."""
    text = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(epoch))
    return f"{text[:-2]}:{text[-2:]}"
