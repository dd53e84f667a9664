"""Follows every allocated GPU from round to round, and writes its points and summaries."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from exporter.collectors.gpu_jobs.holding import Holder, Holding, Rules, Tally, mean_utilization
from exporter.collectors.gpu_jobs.measurements import JOB, SUMMARY
from exporter.collectors.gpu_jobs.placement import NAMELESS, NO_CARD, UNREAD, Seat
from exporter.core.points import Point, Value

# InfluxDB's time for `waste` goes with the number of summaries; a lost state_dir costs the open period.
PERIOD_SECONDS = 6 * 3600

_NO_JOB = {"job": "", "user": "", "account": "", "partition": ""}
_NO_UTILIZATION = "the card gave no utilization"


class Summary(Struct, array_like=True):
    node: str
    idx: int
    holder: Holder
    tally: Tally
    until: float


class Book(Struct):
    """What the ledger keeps between rounds."""

    holdings: dict[str, dict[int, Holding | None]] = {}  # by node and index; None where no job is named
    closed: list[Summary] = []  # 0.1.0 saved these before it wrote them


class Outcome(NamedTuple):
    """What an allocated GPU adds to the totals."""

    holder: Holder | None
    state: str
    gain: Tally | None = None  # since the totals before
    busy_share: float = 0  # of its readings since then


def _fields(holder: Holder, tally: Tally) -> dict[str, Value]:
    return asdict(holder) | {key: value and round(value, 3) for key, value in asdict(tally).items()}


class Ledger:
    """One round: `enter` each seat, then `close`."""

    def __init__(self, book: Book, view: str, time: float) -> None:
        self.points: list[Point] = []
        self._view = view
        self._time = time
        self._before = book
        self._book = Book()

    def enter(self, node: str, seat: Seat, holder: Holder | None, read_at: float, rules: Rules) -> Outcome:
        state, reason = seat.doubt or ("unknown", _NO_UTILIZATION)
        if seat.idx is None:
            return Outcome(holder, state)
        tags = node, str(seat.idx), self._view
        card, time = seat.card, read_at if seat.card else self._time
        unread = seat.doubt in (UNREAD, NO_CARD)
        holding = self._holding(node, seat.idx, holder, time, rules, its_own=bool(card) or unread)
        if not holding:
            self.points.append(JOB.point(time, *tags, state=state, reason=reason, idle=0, **_NO_JOB))
            return Outcome(None, state)
        holding.unread = unread
        if card:
            holding.read(card, time, rules)
        else:
            holding.miss(still_its_own=state == "unknown")
        holding.until = max(holding.until, time)
        fields = _fields(holding.holder, holding.tally)
        if card:
            state = holding.state(rules)
            utilization, samples = mean_utilization(card)
            fields |= {
                "idle_for": None if state == "unknown" else round(holding.quiet_for, 3) if state == "idle" else 0,
                "uuid": card.uuid,
                "utilization": utilization,
                "samples": None if state == "unknown" else samples,
                "memory_used": card.memory_used,
                "power_draw": card.power_draw,
                "processes": None if card.processes is None else len(card.processes),
            }
        why = reason if state == "unknown" or not card else None
        self.points.append(JOB.point(time, *tags, state=state, reason=why, idle=int(state == "idle"), **fields))
        gain, holding.unreported = holding.unreported, None
        busy_share = holding.busy_readings / max(holding.readings, 1) if gain else state == "busy"
        holding.readings = holding.busy_readings = 0
        return Outcome(holder, state, gain, busy_share if state != "unknown" and card else 0)

    def enter_rest_as_unknown(self, node: str, rules: Rules) -> list[Outcome]:
        """Where Slurm has not said which GPUs are in use, those that were are not known to be free."""
        rest = list(self._before.holdings.get(node, ()))
        return [self.enter(node, Seat(idx, None, doubt=NAMELESS), None, self._time, rules) for idx in rest]

    def _holding(
        self, node: str, idx: int, holder: Holder | None, time: float, rules: Rules, *, its_own: bool
    ) -> Holding | None:
        """The holding that goes on at `time`. One that does not, or whose period is full, is summed up."""
        holding = self._before.holdings.get(node, {}).pop(idx, None)
        if holding:
            same = holder and (holder.job, holder.job_start) == (holding.holder.job, holding.holder.job_start)
            ahead, holding.unconfirmed = holding.unconfirmed, None
            if ahead and same and its_own:
                holding = ahead
            clock_set_back = time < holding.read_at - rules.longest_step
            if not same or clock_set_back:
                self._sum_up(node, idx, holding)
                holding = None
            # Not while quiet time is pending, so that idle time is in the period in which it passed.
            elif time > holding.until >= holding.tally.since + PERIOD_SECONDS and not holding.pending:
                self._sum_up(node, idx, holding)
                holding.tally = Tally.starting(holding.until)
        if holder:
            holding = holding or Holding(holder, Tally.starting(time), time)
            holding.holder = holder
        self._book.holdings.setdefault(node, {})[idx] = holding
        return holding

    def _sum_up(self, node: str, idx: int, holding: Holding) -> None:
        self._before.closed.append(Summary(node, idx, holding.holder, holding.tally, holding.until))

    def close(self) -> Book:
        """Ends the holdings that were not entered. Returns the book for the next round."""
        for node, holdings in self._before.holdings.items():
            for idx, holding in holdings.items():
                if holding:
                    self._sum_up(node, idx, holding)
                if not holding or holding.until < self._time:
                    tags = node, str(idx), self._view
                    self.points.append(JOB.point(self._time, *tags, state="free", idle=0, idle_for=0, **_NO_JOB))
        for one in self._before.closed:
            tags = one.node, str(one.idx), self._view
            self.points.append(SUMMARY.point(one.until, *tags, **_fields(one.holder, one.tally)))
        return self._book
