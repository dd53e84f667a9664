"""Arithmetic on one device's samples: statistics, energy, gaps and periods."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exporter.core.energy import counter_step, integrate_power
from exporter.recording.storage.table import Values
from exporter.recording.summary import Statistics

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


class Timeline(NamedTuple):
    """When a device was sampled, in seconds since the recording began."""

    times: Values
    interval: float
    longest_step: float  # any longer, and a sample is missing
    duration: float

    @property
    def gap_after(self) -> Mask:
        return np.diff(self.times, append=self.duration) > self.longest_step

    @property
    def ends(self) -> Values:
        """The end of the time that each sample covers: the next sample, or one interval into a gap."""
        return np.where(self.gap_after, self.times + self.interval, np.append(self.times[1:], self.duration))

    def gaps(self) -> tuple[Values, Values]:
        """The starts and ends of the times without a sample."""
        if not self.times.size:
            return np.array([0.0]), np.array([self.duration])
        starts, ends = self.ends[self.gap_after], np.append(self.times[1:], self.duration)[self.gap_after]
        if self.times[0] > self.longest_step:
            return np.append(0.0, starts), np.append(self.times[0], ends)
        return starts, ends

    def ranges(self, condition: Mask) -> tuple[Indices, Indices]:
        """The first and last sample of each range in which the condition is true. A gap ends a range."""
        joined = condition[:-1] & condition[1:] & ~self.gap_after[:-1]
        firsts, lasts = condition & ~np.append(False, joined), condition & ~np.append(joined, False)
        return np.flatnonzero(firsts), np.flatnonzero(lasts)


def statistics(values: Values) -> Statistics | None:
    known = np.sort(values[~np.isnan(values)])
    if not (count := known.size):
        return None
    median, p95, peak = map(float, known[[count // 2, int(0.95 * count), -1]])
    return Statistics(mean=float(known.mean()), median=median, p95=p95, peak=peak)


def energy(timeline: Timeline, counter: Values, power: Values) -> tuple[float | None, bool]:
    """Joules, and whether they cover the whole recording.

    The card's counter is exact and spans gaps. Where there is none, or it was reset, power is integrated, but
    never across a gap.
    """
    times = timeline.times
    if times.size < 2:
        return None, False
    seconds = np.diff(times)
    steps = np.where(seconds > timeline.longest_step, np.nan, integrate_power(seconds, power[:-1], power[1:]))
    counted = np.flatnonzero(~np.isnan(counter))
    rises, unbroken = counter_step(counter[counted[:-1]], counter[counted[1:]])
    joules = float(rises[unbroken].sum())
    # The steps that lie between two counter readings with no reset between them.
    covered = np.zeros(seconds.size, dtype=bool)
    if rises.size:
        covered[counted[0] : counted[-1]] = np.repeat(unbroken, np.diff(counted))
    rest = steps[~covered]
    if not covered.any() and np.isnan(rest).all():
        return None, False
    whole = times[0] <= timeline.longest_step and not timeline.gap_after[-1] and not np.isnan(rest).any()
    return joules + float(np.nansum(rest)), bool(whole and unbroken.all())
