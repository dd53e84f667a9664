"""One job's hold on one GPU: how long it has been idle, and the tally of the current period."""

from statistics import median_low
from typing import NamedTuple

from msgspec import Struct

from exporter.gpu.reading import Reading

# One missed round is bridged. A longer step between two readings is a gap, and what happened in it is unknown.
_GAP_FACTOR = 2.5
_SLOWEST_PACE_SECONDS = 900


class Pace(Struct, array_like=True):
    """How often readings really come: cron, or the job that drops files, need not keep to `interval`."""

    time: float = 0
    steps: list[float] = []

    def longest_step(self, interval: float) -> float:
        usual = median_low(self.steps) if len(self.steps) > 1 else 0
        return _GAP_FACTOR * max(interval, min(usual, _SLOWEST_PACE_SECONDS))

    def note(self, time: float) -> None:
        if 0 < self.time < time:
            self.steps = [*self.steps[-2:], time - self.time]
        self.time = time


class Holder(Struct, frozen=True, array_like=True, gc=False):
    job: str
    user: str | None
    account: str
    partition: str
    job_start: int
    job_gpus: int


class Tally(Struct, array_like=True, gc=False):
    since: float
    seen_seconds: float = 0
    idle_seconds: float = 0
    energy: float | None = None
    energy_estimated: float | None = None


class Rules(NamedTuple):
    idle_below: float
    idle_after: float
    longest_step: float


def level(card: Reading, field: str) -> float | None:
    """The mean since the last round where that is sampled, else the latest value. None if the latest read failed."""
    latest: float | None = getattr(card, field)
    summary = card.summaries.get(field) if card.summaries else None
    return None if latest is None or card.lost else summary.mean if summary else latest


class Holding(Struct, array_like=True, gc=False):
    holder: Holder
    tally: Tally
    until: float  # when the job was last known to hold the GPU
    read_at: float = 0
    uuid: str | None = None
    counter: float | None = None
    power: float | None = None
    quiet: bool | None = None
    quiet_for: float = 0
    pending: float = 0  # the quiet time that will count as idle, if it goes on for long enough

    def state(self, rules: Rules) -> str:
        if self.quiet is None:
            return "unknown"
        return "busy" if not self.quiet else "idle" if self.quiet_for >= rules.idle_after else "quiet"

    def miss(self, *, still_its_own: bool) -> None:
        """A round without a reading. The energy counter can make up for it, unless others may have used the card."""
        self.power = self.quiet = None
        self.quiet_for = self.pending = 0
        if not still_its_own:
            self.counter = None

    def read(self, card: Reading, time: float, rules: Rules) -> tuple[float | None, float | None]:
        """Count the step from the last reading. Returns its joules, and those among them that are estimated."""
        step, tally = time - self.read_at, self.tally
        if card.uuid != self.uuid or step > rules.longest_step:
            self.miss(still_its_own=card.uuid == self.uuid)
        utilization = level(card, "utilization")
        quiet = None if utilization is None else utilization < rules.idle_below
        if quiet is not None and self.quiet is not None:
            tally.seen_seconds += step
        if quiet and self.quiet:
            self.quiet_for += step
            self.pending += step
            if self.quiet_for >= rules.idle_after:
                tally.idle_seconds += self.pending
                self.pending = 0
        else:
            self.quiet_for = self.pending = 0
        energy, estimated = self._energy(card, step)
        if energy is not None and estimated is not None:
            tally.energy = (tally.energy or 0) + energy
            tally.energy_estimated = (tally.energy_estimated or 0) + estimated
        self.read_at, self.uuid, self.quiet = time, card.uuid, quiet
        self.counter, self.power = card.energy, card.power_draw
        return energy, estimated

    def _energy(self, card: Reading, step: float) -> tuple[float | None, float | None]:
        if card.energy is not None and self.counter is not None and card.energy >= self.counter:
            return card.energy - self.counter, 0
        if card.power_draw is None or self.power is None:
            return None, None
        sampled = card.summaries.get("power_draw") if card.summaries else None
        joules = step * (sampled.mean if sampled else (card.power_draw + self.power) / 2)
        return joules, joules
