"""Times as people write them. Dates are in the local time zone."""

from contextlib import suppress
from datetime import datetime

from exporter.core.config.keys import parse_seconds

HOUR, DAY = 3600, 86400
_YEARS = range(1971, 2200)


def parse_time(text: str, now: float) -> float:
    """Epoch seconds, from a date, a date and time, `now`, or a duration before `now`. Raises ValueError."""
    with suppress(ValueError):
        return now if text.strip() == "now" else max(now - parse_seconds(text), 0)
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text.strip())).year in _YEARS:
            return moment.timestamp()
    raise ValueError(
        f'{text[:40]!r} is not a date or a duration: write one like "2026-11-01", "2026-11-01 14:30" or "7d"'
    )


def parse_month(text: str) -> datetime:
    """Its first moment, from `2026-11`. Raises ValueError."""
    with suppress(ValueError):
        if (first := datetime.strptime(text.strip(), "%Y-%m")).year in _YEARS:
            return first
    raise ValueError(f'{text[:40]!r} is not a month: write one like "2026-11"')


def add_months(first: datetime, months: int) -> datetime:
    year, month = divmod(first.year * 12 + first.month - 1 + months, 12)
    return first.replace(year=year, month=month + 1)


def hour_start(time: float) -> int:
    return int(time // HOUR * HOUR)
