"""Lengths of time in words."""


def span(seconds: float) -> str:
    size, unit = next((step for step in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= 2 * step[0]), (1, "s"))
    return f"{max(seconds, 0) // size:.0f} {unit}"
