"""One job's use of one GPU: how long it has been idle or has waited, and the totals of the current period."""

from statistics import median_low
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from exporter.collectors.gpu_jobs.stall import Wait, has_evidence, has_resting_power, is_stopped, spins
from exporter.core.energy import counter_step, integrate_power
from exporter.sources.devices.records import DeviceReading

# One missed round is bridged. A longer step between two readings is a gap, and what happened in it is unknown.
_GAP_FACTOR = 2.5
_MAX_CADENCE_SECONDS = 900


class Cadence(Struct, array_like=True):
    """How often readings really arrive. Cron, or the job that writes GPU files, may be slower than `interval`."""

    time: float = 0
    steps: list[float] = []

    def longest_step(self, interval: float) -> float:
        usual = median_low(self.steps) if len(self.steps) > 1 else 0
        return _GAP_FACTOR * max(interval, min(usual, _MAX_CADENCE_SECONDS))

    def observe(self, time: float) -> None:
        if 0 < self.time < time:
            self.steps = [*self.steps[-2:], time - self.time]
        self.time = time


class JobInfo(Struct, frozen=True, array_like=True, gc=False):
    job: str
    user: str | None
    account: str
    partition: str
    job_start: int
    job_gpus: int


class UsageTotals(Struct, array_like=True, gc=False):
    since: float
    seen_seconds: float = 0
    idle_seconds: float = 0
    energy: float | None = None
    energy_estimated: float | None = None
    instant_idle_seconds: float | None = None  # a period that 0.1.0 began has none
    utilization_seconds: float | None = None  # likewise
    stalled_seconds: float | None = None
    memory_peak: int | None = None
    memory_total: int | None = None

    @classmethod
    def starting(cls, time: float) -> "UsageTotals":
        return cls(time, instant_idle_seconds=0, utilization_seconds=0)

    def add(self, other: "UsageTotals") -> None:
        self.seen_seconds += other.seen_seconds
        self.idle_seconds += other.idle_seconds
        if self.instant_idle_seconds is not None:
            self.instant_idle_seconds += other.instant_idle_seconds or 0
        if self.utilization_seconds is not None:
            self.utilization_seconds += other.utilization_seconds or 0
        if other.stalled_seconds is not None:
            self.stalled_seconds = (self.stalled_seconds or 0) + other.stalled_seconds
        if other.memory_peak is not None:
            self.memory_peak = max(self.memory_peak or 0, other.memory_peak)
        self.memory_total = other.memory_total or self.memory_total
        if other.energy is not None:
            self.energy = (self.energy or 0) + other.energy
            self.energy_estimated = (self.energy_estimated or 0) + (other.energy_estimated or 0)


class IdleRules(NamedTuple):
    idle_below: float
    idle_after: float
    longest_step: float


def mean_utilization(card: DeviceReading) -> tuple[float | None, int | None]:
    """The mean of the card's samples and their number, or else its latest value and 1. None if the last read failed."""
    if card.utilization is None or card.lost:
        return None, None
    if not (summary := (card.summaries or {}).get("utilization")):
        return card.utilization, 1
    # A process may work on the units that are not measured, so more samples are no stronger evidence than one.
    return summary.mean, 1 if card.partly_measured and card.processes != [] else summary.samples


class GpuUsage(Struct, array_like=True, gc=False):
    job_info: JobInfo
    totals: UsageTotals
    until: float  # when the job was last known to hold the GPU
    read_at: float = 0
    uuid: str | None = None
    counter: float | None = None
    power: float | None = None
    quiet: bool | None = None
    quiet_for: float = 0
    pending: float = 0  # the quiet time that will count as idle, if it lasts long enough
    pending_instants: float = 0  # the part of that which is based on single samples
    unreported: UsageTotals | None = None  # what the totals do not have yet
    unconfirmed: "GpuUsage | None" = None  # a copy that includes the readings since Slurm last listed the job
    unread: bool = False  # the last listing had the job, but the card could not be read
    readings: int = 0  # those that the totals do not have yet
    busy_readings: int = 0
    wait: Wait | None = None  # the one that lasts until the last reading
    ended_waits: tuple[Wait, ...] = ()  # since points were last written
    several_nodes: bool = False  # the job has GPUs on other nodes too
    stall_pending: bool = False  # it has spun for a time that will count as stalled, if it lasts long enough
    stalled_until: float = 0  # how far stalled time has been counted

    def state(self, rules: IdleRules) -> str:
        if self.quiet is None:
            return "unknown"
        return "busy" if not self.quiet else "idle" if self.quiet_for >= rules.idle_after else "quiet"

    def skip_reading(self, *, keep_counter: bool) -> None:
        """The energy counter can span a missed reading, unless another job may have used the card meanwhile."""
        self.power = self.quiet = None
        self.quiet_for = self.pending = self.pending_instants = 0
        self._end_wait()
        if not keep_counter:
            self.counter = None

    def add_reading(self, card: DeviceReading, time: float, rules: IdleRules) -> None:
        """Count the time since the last reading. A reading that is not newer is ignored."""
        if (step := time - self.read_at) <= 0:
            return
        if card.uuid != self.uuid or step > rules.longest_step:
            self.skip_reading(keep_counter=card.uuid == self.uuid)
        utilization, samples = mean_utilization(card)
        quiet = None if utilization is None else utilization < rules.idle_below
        self.readings, self.busy_readings = self.readings + 1, self.busy_readings + (quiet is False)
        delta = UsageTotals.starting(self.read_at)
        delta.seen_seconds = step if quiet is not None and self.quiet is not None else 0
        delta.utilization_seconds = delta.seen_seconds * (utilization or 0)
        # The samples before the job's first reading may be those of the card's previous job.
        sampled = (card.summaries or {}).get("memory_used") if delta.seen_seconds else None
        delta.memory_peak, delta.memory_total = int(sampled.peak) if sampled else card.memory_used, card.memory_total
        if quiet and self.quiet:
            self.quiet_for += step
            self.pending += step
            self.pending_instants += step if samples == 1 else 0
            if self.quiet_for >= rules.idle_after:
                delta.idle_seconds, delta.instant_idle_seconds = self.pending, self.pending_instants
                self.pending = self.pending_instants = 0
        else:
            self.quiet_for = self.pending = self.pending_instants = 0
        delta.energy, delta.energy_estimated = self._energy(card, step)
        delta.stalled_seconds = 0 if quiet is not None and has_evidence(card) else None
        self._follow_wait(card, time, utilization, quiet, watts=(delta.energy or 0) / step)
        self.totals.add(delta)
        if self.unreported:
            delta.add(self.unreported)
        self.unreported, self.until = delta, max(self.until, time)
        self.read_at, self.uuid, self.quiet = time, card.uuid, quiet
        self.counter, self.power = card.energy, card.power_draw

    def _follow_wait(
        self, card: DeviceReading, time: float, utilization: float | None, quiet: bool | None, *, watts: float
    ) -> None:
        """`watts` is the mean since the last reading. From the energy counter, it shows work between samples."""
        if utilization is None or not (is_stopped(card) if quiet else spins(card, utilization)):
            self._end_wait()
            return
        if self.wait and (self.wait.spinning == quiet or not (quiet or has_resting_power(card, watts))):
            self._end_wait()
        self.wait = Wait(self.wait.since if self.wait else time, time, spinning=not quiet)

    def _end_wait(self) -> None:
        if self.wait and self.several_nodes:
            self.ended_waits += (self.wait,)
        self.wait = None

    def add_stall(self, stall: Wait) -> None:
        """Count the part of the job's stall that is new."""
        room = self.totals.seen_seconds - (self.totals.stalled_seconds or 0)
        seconds = max(min(stall.until - max(stall.since, self.stalled_until), room), 0)
        delta = UsageTotals(stall.since, stalled_seconds=seconds)
        self.totals.add(delta)
        self.unreported = self.unreported or UsageTotals.starting(stall.since)
        self.unreported.add(delta)
        self.stalled_until = max(self.stalled_until, stall.until)

    def add_unconfirmed_reading(self, card: DeviceReading | None, time: float, rules: IdleRules) -> None:
        """The job may have ended, so the reading goes into a copy, which is dropped if it has."""
        if self.quiet is not None or self.unread:  # else the card was not attributed to the job
            tentative = self.unconfirmed = self.unconfirmed or replace(self, totals=replace(self.totals))
            if card:
                tentative.add_reading(card, time, rules)
            else:
                tentative.skip_reading(keep_counter=True)

    def _energy(self, card: DeviceReading, step: float) -> tuple[float | None, float | None]:
        """The joules of this step, and the part of them that is estimated from power."""
        if card.energy is not None and self.counter is not None:
            joules, complete = counter_step(self.counter, card.energy)
            if complete:
                return joules, 0
        if card.power_draw is None or self.power is None:
            return None, None
        sampled = (card.summaries or {}).get("power_draw")
        joules = step * sampled.mean if sampled else integrate_power(step, self.power, card.power_draw)
        return joules, joules
