"""One GPU's usage periods, clipped to the window so that no time counts twice."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from msgspec import Struct


class UsagePeriod(Struct, gc=False):
    """A row of `gpu_job_summary`, or of `gpu_job`, which has the same fields for a period so far."""

    view: str
    until: float
    job: str
    user: str | None
    account: str | None
    partition: str | None
    job_start: int
    job_gpus: int
    since: float
    seen_seconds: float
    idle_seconds: float
    energy: float | None
    energy_estimated: float | None
    instant_idle_seconds: float
    stalled_seconds: float | None
    utilization_seconds: float | None
    memory_peak: int | None  # of the whole period, also when only a part of it counts
    memory_total: int | None = None
    uuid: str | None = None

    def scale(self, part: float) -> None:
        self.stalled_seconds = self.stalled_seconds and self.stalled_seconds * part
        self.utilization_seconds = self.utilization_seconds and self.utilization_seconds * part
        self.seen_seconds *= part
        self.idle_seconds *= part
        self.instant_idle_seconds *= part
        self.energy = self.energy and self.energy * part
        self.energy_estimated = self.energy_estimated and self.energy_estimated * part

    def subtract(self, head: "UsagePeriod") -> None:
        """Remove what an earlier reading of the same period already counts."""
        self.since = head.until
        self.seen_seconds = max(self.seen_seconds - head.seen_seconds, 0)
        # Quiet time counts as idle only once it has lasted, so some of it may be from before `head`.
        self.idle_seconds = min(max(self.idle_seconds - head.idle_seconds, 0), self.seen_seconds)
        self.instant_idle_seconds = min(
            max(self.instant_idle_seconds - head.instant_idle_seconds, 0), self.idle_seconds
        )
        if self.stalled_seconds:
            self.stalled_seconds = min(max(self.stalled_seconds - (head.stalled_seconds or 0), 0), self.seen_seconds)
        if self.utilization_seconds:
            self.utilization_seconds = max(self.utilization_seconds - (head.utilization_seconds or 0), 0)
        self.energy = self.energy and max(self.energy - (head.energy or 0), 0)
        self.energy_estimated = self.energy_estimated and max(self.energy_estimated - (head.energy_estimated or 0), 0)
        if not self.seen_seconds and not self.energy:
            self.energy = self.energy_estimated = None


SERIES = ("node", "idx", "view")
ALL_FIELDS = UsagePeriod.__struct_fields__[2:]
FIELDS = ALL_FIELDS[:-2]  # those that a ranking needs: the server's time grows with each
HEAD_FIELDS = FIELDS[6:-1]  # those that say how far a period had come


def parse_periods(view: str, rows: Iterable[Sequence[Any]]) -> list[UsagePeriod]:
    """From rows of the time in ms and FIELDS or ALL_FIELDS. Those that name no job are left out."""
    found = [UsagePeriod(view, row[0] / 1000, *row[1:]) for row in rows if row[1] and None not in row[5:10]]
    for period in found:
        if period.instant_idle_seconds is None:  # written by 0.1.0, which sampled only on the nodes
            period.instant_idle_seconds = 0 if view == "node" else period.idle_seconds
    return found


def parse_head(view: str, row: Sequence[Any]) -> dict[str, UsagePeriod]:
    """From the time in ms and HEAD_FIELDS: by its view, a period whose job is not named."""
    unnamed = [row[0], "?", None, None, None, 0, 0, *row[1:], None]
    return {period.view: period for period in parse_periods(view, [unnamed])}


def cut_at(end: float, summaries: Iterable[UsagePeriod], last: Sequence[UsagePeriod]) -> list[UsagePeriod]:
    """The periods up to `end`. `last` has the GPU's last reading before it, which says how far its period had come."""
    kept, known = list(last), {(period.view, period.since) for period in last}
    for period in summaries:
        if period.until <= end:
            kept.append(period)
        elif period.since < end and (period.view, period.since) not in known:  # the rounds' own points are gone
            period.scale((end - period.since) / (period.until - period.since))
            period.until = end
            kept.append(period)
    return kept


def deduplicate(found: Iterable[UsagePeriod], start: float, first: Mapping[str, UsagePeriod]) -> list[UsagePeriod]:
    """`first` has, by view, the GPU's first reading after `start`."""
    latest: dict[tuple[str, float], UsagePeriod] = {}
    for period in found:
        other = latest.setdefault((period.view, period.since), period)
        if other.until < period.until:
            latest[period.view, period.since] = period
    kept = sorted(latest.values(), key=lambda period: period.since)
    for period in kept:
        if period.since >= start:
            break
        if (head := first.get(period.view)) and head.since == period.since:
            period.subtract(head)
        else:  # the rounds' own points are gone
            period.scale(max(period.until - start, 0) / max(period.until - period.since, 0.001))
            period.since = start
    kept.sort(key=lambda period: period.since)
    if any(later.since < earlier.until for earlier, later in pairwise(kept)):
        _resolve_overlaps(kept)
    return kept


def _priority(period: UsagePeriod) -> tuple[float, bool, str]:
    """Prefer the period with more readings, and then a node's own, which has samples and an energy counter."""
    return round(period.seen_seconds / (period.until - period.since), 1), period.view == "node", period.view


def best_view(periods: Iterable[UsagePeriod], time: float) -> str | None:
    """The view that counts for a GPU at `time`."""
    covering = [period for period in periods if period.since <= time <= period.until and period.since < period.until]
    return max(covering, key=_priority).view if covering else None


def _resolve_overlaps(ordered: Sequence[UsagePeriod]) -> None:
    """Where periods overlap, the best one counts. Another keeps only what it cannot have seen in that overlap."""
    nonempty = [period for period in ordered if period.until > period.since]
    priorities = [_priority(period) for period in nonempty]
    lost = [0.0] * len(nonempty)
    active: list[int] = []
    started = 0
    for since, until in pairwise(sorted({time for period in nonempty for time in (period.since, period.until)})):
        while started < len(nonempty) and nonempty[started].since <= since:
            active.append(started)
            started += 1
        active = [at for at in active if nonempty[at].until > since]
        for at in sorted(active, key=priorities.__getitem__)[:-1]:
            lost[at] += until - since
    for period, seconds in zip(nonempty, lost, strict=True):
        if seconds:
            period.scale(1 - seconds / period.seen_seconds if seconds < period.seen_seconds else 0)
