"""Allocated, busy and idle GPUs by user, account and partition."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from exporter.collectors.gpu_jobs.holding import Tally
from exporter.collectors.gpu_jobs.ledger import Outcome
from exporter.collectors.gpu_jobs.measurements import ACCOUNT, ALL, PARTITION, USER
from exporter.core.points import Point, Value
from exporter.core.series import ended

_BY = {"user": USER, "account": ACCOUNT, "partition": PARTITION}
_GAINED = ("idle_seconds", "instant_idle_seconds", "energy", "energy_estimated")  # as in `waste`


class Totals(NamedTuple):
    time: float
    seconds: float | None  # that this round stands for; None if another has, and so has written the sums
    reporter: str
    view: str

    def _figures(self, outcomes: Sequence[Outcome]) -> dict[str, Value]:
        states = Counter(outcome.state for outcome in outcomes)
        unknown = len(outcomes) - states["busy"] - states["quiet"] - states["idle"]
        counts = {"allocated": len(outcomes), "busy": states["busy"], "idle": states["idle"], "unknown": unknown}
        if self.seconds is None:
            return {**counts}
        shares = {"allocated": len(outcomes), "busy": sum(one.busy_share for one in outcomes), "unknown": unknown}
        sums = {f"{key}_seconds": share * self.seconds for key, share in shares.items()}
        gain = Tally.starting(self.time)
        if not outcomes:
            gain.energy = gain.energy_estimated = 0
        for outcome in outcomes:
            if outcome.gain:
                gain.add(outcome.gain)
        gained = {key: getattr(gain, key) for key in _GAINED}
        return {key: value and round(value, 3) for key, value in (counts | sums | gained).items()}

    def overall(self, outcomes: Sequence[Outcome], *, stray: int | None, unanswered: int) -> Point:
        states = Counter(outcome.state for outcome in outcomes)
        doubts = {"ambiguous": states["ambiguous"], "shared": states["shared"]}
        fields = self._figures(outcomes) | doubts
        return ALL.point(self.time, self.reporter, self.view, **fields, stray=stray, jobs_unanswered=unanswered)

    def by_name(
        self, outcomes: Sequence[Outcome], kinds: Collection[str], names: dict[str, set[str]], *, complete: bool
    ) -> Iterator[Point]:
        """`names` has those of the last round by kind, which get a zero if they have left, and then this round's."""
        for kind, measurement in _BY.items():
            groups: defaultdict[str, list[Outcome]] = defaultdict(list)
            for outcome in outcomes if kind in kinds else ():
                if outcome.holder and (name := getattr(outcome.holder, kind)) is not None:
                    groups[name].append(outcome)
            for name in [*sorted(groups), *ended(names, kind, groups, complete=complete)]:
                figures = self._figures(groups.get(name, ()))
                yield measurement.point(self.time, name, self.reporter, self.view, **figures)
