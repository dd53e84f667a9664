"""Adds up usage periods."""

from msgspec import Struct

from exporter.reports.waste.periods import UsagePeriod


class UsageSums(Struct, kw_only=True, gc=False):
    """Times are in seconds, energy in joules, and memory in bytes. None is not known."""

    seen: float = 0
    idle: float = 0
    instant_idle: float = 0
    stalled: float | None = None
    utilization_seconds: float = 0
    utilization_seen: float = 0  # the seen time that has utilization, which 0.1.0 did not store
    memory_peak: int | None = None
    energy: float | None = None
    estimated: float = 0

    def add_period(self, period: UsagePeriod) -> None:
        self.seen += period.seen_seconds
        self.idle += period.idle_seconds
        self.instant_idle += period.instant_idle_seconds
        if period.stalled_seconds is not None:
            self.stalled = (self.stalled or 0) + period.stalled_seconds
        if period.utilization_seconds is not None:
            self.utilization_seconds += period.utilization_seconds
            self.utilization_seen += period.seen_seconds
        if period.memory_peak is not None and period.memory_peak >= (self.memory_peak or 0):
            self.memory_peak = period.memory_peak
        if period.energy is not None:
            self.energy = (self.energy or 0) + period.energy
            self.estimated += period.energy_estimated or 0

    def add_sums(self, other: "UsageSums") -> None:
        self.seen += other.seen
        self.idle += other.idle
        if other.stalled is not None:
            self.stalled = (self.stalled or 0) + other.stalled
        self.add_details(other)

    def add_details(self, other: "UsageSums") -> None:
        """All but the seen, idle and stalled time."""
        self.instant_idle += other.instant_idle
        self.utilization_seconds += other.utilization_seconds
        self.utilization_seen += other.utilization_seen
        if other.memory_peak is not None and other.memory_peak >= (self.memory_peak or 0):
            self.memory_peak = other.memory_peak
        if other.energy is not None:
            self.energy = (self.energy or 0) + other.energy
            self.estimated += other.estimated

    def include_stall(self, seconds: float) -> None:
        """`seconds` comes from joining the nodes' waits. A head node's periods may have that time already."""
        self.stalled = max(self.stalled or 0, min(seconds, self.seen - self.idle))
