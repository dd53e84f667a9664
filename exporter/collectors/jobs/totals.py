"""Allocated, busy and idle GPUs by user, account and partition."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from exporter.collectors.jobs.ledger import Outcome
from exporter.collectors.jobs.measurements import ACCOUNT, ALL, PARTITION, USER
from exporter.points import Point, Value

_BY = {"user": USER, "account": ACCOUNT, "partition": PARTITION}


class Totals(NamedTuple):
    time: float
    seconds: float  # that this round stands for
    reporter: str
    view: str

    def _figures(self, outcomes: Sequence[Outcome]) -> dict[str, Value]:
        states = Counter(outcome.state for outcome in outcomes)
        unknown = len(outcomes) - states["busy"] - states["quiet"] - states["idle"]
        counts = {"allocated": len(outcomes), "busy": states["busy"], "idle": states["idle"], "unknown": unknown}
        fields: dict[str, Value] = {f"{key}_seconds": round(count * self.seconds, 3) for key, count in counts.items()}
        if not outcomes or any(outcome.energy is not None for outcome in outcomes):
            fields["energy"] = round(sum(outcome.energy or 0 for outcome in outcomes), 3)
            fields["energy_estimated"] = round(sum(outcome.estimated or 0 for outcome in outcomes), 3)
        return {**counts, **fields}

    def overall(self, outcomes: Sequence[Outcome], *, stray: int, unanswered: int) -> Point:
        states = Counter(outcome.state for outcome in outcomes)
        doubts = {"ambiguous": states["ambiguous"], "shared": states["shared"]}
        fields = self._figures(outcomes) | doubts
        return ALL.point(self.time, self.reporter, self.view, **fields, stray=stray, jobs_unanswered=unanswered)

    def by_name(
        self, outcomes: Sequence[Outcome], kinds: Collection[str], names: dict[str, set[str]]
    ) -> Iterator[Point]:
        """`names` has those of the last round by kind, which get a zero if they have left, and then this round's."""
        for kind, measurement in _BY.items():
            groups: defaultdict[str, list[Outcome]] = defaultdict(list)
            for outcome in outcomes if kind in kinds else ():
                if outcome.holder and (name := getattr(outcome.holder, kind)) is not None:
                    groups[name].append(outcome)
            for name in sorted({*groups, *names.get(kind, ())}):
                yield measurement.point(
                    self.time, name, self.reporter, self.view, **self._figures(groups.get(name, ()))
                )
            names[kind] = set(groups)
