"""Gets one parcel stored: in smaller requests if the server wants them, and without the lines that it refuses."""

import heapq
import itertools
import threading
import time
from dataclasses import dataclass, field

from exporter.deadline import Deadline
from exporter.delivery.parcel import MAX_TEXT_BYTES, Parcel, pack, runs
from exporter.delivery.replies import Kind, Verdict, judge
from exporter.delivery.settings import InfluxSettings
from exporter.delivery.writer import Writer, open_writer
from exporter.errors import Failure

MAX_SEARCH_REQUESTS = 128
NOT_SINGLED_OUT = "in a group that was refused"
_MIN_REQUEST_BYTES = 4096
_ABOUT_LINES = (Kind.BAD_LINES, Kind.EXPIRED, Kind.UNCLEAR, Kind.TOO_LARGE)


@dataclass
class Outcome:
    stored: int = 0
    refused: dict[str, list[bytes]] = field(default_factory=dict)  # by the server's reason
    failure: Verdict | None = None  # why the others were not sent
    unsent: list[bytes] = field(default_factory=list)  # the others, if the outcome has progressed

    @property
    def progressed(self) -> bool:
        return bool(self.stored or self.refused)


def _measurement(line: bytes) -> bytes:
    return line.partition(b" ")[0].partition(b",")[0]


def _time(line: bytes) -> int:
    stamp = line.rpartition(b" ")[2]
    return int(stamp) if stamp.removeprefix(b"-").isdigit() and len(stamp) < 21 else 0


def _halves(lines: list[bytes], kind: Kind) -> tuple[list[list[bytes]], bool]:
    """Cut between times for expired lines, else between measurements. True if there was such a place."""
    key = _time if kind is Kind.EXPIRED else _measurement
    lines = sorted(lines, key=key)
    seams = [at for at in range(1, len(lines)) if key(lines[at - 1]) != key(lines[at])]
    cut = min(seams, key=lambda at: abs(2 * at - len(lines)), default=len(lines) // 2)
    return [lines[:cut], lines[cut:]], bool(seams)


class Sender:
    def __init__(self, settings: InfluxSettings) -> None:
        self.settings = settings
        self.request_bytes = MAX_TEXT_BYTES
        self._writer: Writer | None = None
        self._requests = 0
        self._closed = threading.Event()

    def send(self, parcel: Parcel, deadline: Deadline) -> Outcome:
        outcome = Outcome()
        if parcel.text_bytes <= self.request_bytes:
            verdict = self._post(parcel, deadline)
            if verdict.kind is Kind.STORED:
                return Outcome(stored=parcel.points)
            if verdict.kind not in _ABOUT_LINES:
                return Outcome(failure=verdict)
            refused = [(parcel.lines, verdict)]
        else:
            refused = self._try(parcel.lines, outcome, deadline)
        self._search(refused, outcome, deadline)
        return outcome

    def close(self) -> None:
        """Cuts a request in flight, from any thread."""
        self._closed.set()
        if self._writer:
            self._writer.close()

    def _post(self, parcel: Parcel, deadline: Deadline) -> Verdict:
        self._requests += 1
        try:
            if self._closed.is_set() or deadline.passed:
                raise deadline.missed_by(self.settings.url)
            self._writer = self._writer or open_writer(self.settings)
            verdict = judge(self._writer.write(parcel.packed, deadline.sooner(self.settings.timeout)), self.settings)
        except Failure as failure:
            return Verdict(Kind.FAILED, str(failure))
        if verdict.kind in (Kind.TOO_LARGE, Kind.OVERLOADED) and parcel.points > 1:
            self.request_bytes = max(_MIN_REQUEST_BYTES, min(self.request_bytes, parcel.text_bytes // 2))
        return verdict

    def _try(self, lines: list[bytes], outcome: Outcome, deadline: Deadline) -> list[tuple[list[bytes], Verdict]]:
        """Post the lines in requests of the size that the server takes. Returns those that it objects to."""
        refused = []
        waiting = list(runs(lines, self.request_bytes))[::-1]
        while waiting:
            run = waiting.pop()
            if outcome.failure:
                outcome.unsent += run
                continue
            before = self.request_bytes
            verdict = self._post(pack(run), deadline)
            if verdict.kind is Kind.STORED:
                outcome.stored += len(run)
            elif verdict.kind is Kind.TOO_LARGE and self.request_bytes < before:
                waiting = list(runs(itertools.chain(run, *waiting[::-1]), self.request_bytes))[::-1]
            elif verdict.kind in _ABOUT_LINES:
                refused.append((run, verdict))
            else:
                outcome.failure = verdict
                outcome.unsent += run
        return refused

    def _search(self, refused: list[tuple[list[bytes], Verdict]], outcome: Outcome, deadline: Deadline) -> None:
        """Bisect. A group whose halves both failed waits, so that the requests go where good lines are found."""
        order = itertools.count()
        groups = [(0, next(order), lines, verdict) for lines, verdict in refused]
        last_request = self._requests + MAX_SEARCH_REQUESTS
        while groups:
            misses, _, lines, verdict = heapq.heappop(groups)
            # Until the server takes some line, an unclear refusal may be about the request.
            if verdict.kind is Kind.UNCLEAR and not outcome.stored and (misses or len(lines) == 1):
                outcome.failure = outcome.failure or verdict
            spent = self._requests + 3 > last_request
            if outcome.failure:
                outcome.unsent += lines
            elif len(lines) == 1 or (not spent and verdict.kind is Kind.EXPIRED and self._all_expired(lines, deadline)):
                outcome.refused.setdefault(verdict.reason, []).extend(lines)
            elif spent:
                outcome.refused.setdefault(f"{NOT_SINGLED_OUT}: {verdict.reason}", []).extend(lines)
            else:
                halves, at_seam = _halves(lines, verdict.kind)
                failed = [group for half in halves for group in self._try(half, outcome, deadline)]
                missed = len(failed) > 1 and (verdict.kind is Kind.UNCLEAR or not at_seam)
                for part, why in failed:
                    heapq.heappush(groups, (misses + missed, next(order), part, why))

    def _all_expired(self, lines: list[bytes], deadline: Deadline) -> bool:
        """If the newest is too old, all are. One from the future proves nothing: it gets the same words."""
        newest = max(lines, key=_time)
        return _time(newest) <= time.time_ns() and self._post(pack([newest]), deadline).kind is Kind.EXPIRED
