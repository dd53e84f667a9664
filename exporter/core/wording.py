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


def duration(seconds: float) -> str:
    """Its two largest units, such as `3 h 20 min`."""
    days, rest = divmod(round(max(seconds, 0)), 86400)
    parts = [(days, "d"), (rest // 3600, "h"), (rest % 3600 // 60, "min"), (rest % 60, "s")]
    first = next((at for at, (many, _) in enumerate(parts) if many), 3)
    return " ".join(f"{many} {unit}" for many, unit in parts[first : first + 2] if many) or "0 s"


def size(*amounts: float) -> str:
    """`6.1 GB`, or `6.1 of 64 GB`. As in Slurm, a GB has 1,024 MB."""
    scale, unit = (2**30, "GB") if max(amounts) >= 2**30 else (2**20, "MB")
    return f"{' of '.join(number(amount / scale) for amount in amounts)} {unit}"


def number(value: float) -> str:
    """With two digits or more."""
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 1 if value >= 1 else 2):g}"
