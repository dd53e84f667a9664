"""Gets one parcel stored: in smaller requests if the server wants them, and without the lines that it refuses."""

import heapq
import itertools
import threading
import time
from dataclasses import dataclass, field

from exporter.core.deadline import Deadline
from exporter.core.errors import Timeout, as_failure
from exporter.outputs.influxdb.request_size import RequestSize
from exporter.outputs.influxdb.spool.batch import Batch, pack, runs
from exporter.sources.influxdb.replies import Kind, Verdict, judge
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import Writer, open_writer

MAX_SEARCH_REQUESTS = 128
NOT_SINGLED_OUT = "in a group that was refused"
_ABOUT_LINES = (Kind.BAD_LINES, Kind.EXPIRED, Kind.UNCLEAR, Kind.TOO_LARGE)


@dataclass
class Outcome:
    stored: int = 0
    refused: dict[str, list[bytes]] = field(default_factory=dict)  # by the server's reason
    failure: Verdict | None = None  # why the others were not sent, unless the time was up
    unsent: list[bytes] = field(default_factory=list)  # the others, if the outcome has progressed
    shrunk: bool = False  # the next try makes smaller requests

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


class BatchWriter:
    def __init__(self, settings: InfluxSettings, size: RequestSize) -> None:
        self._settings = settings
        self._size = size
        self._writer: Writer | None = None
        self._requests = 0  # for the current batch
        self._deadline = Deadline(0)
        self._closed = threading.Event()

    def write(self, parcel: Batch, seconds: float) -> Outcome:
        """`seconds` count from the first request, so that reading and packing take nothing from its timeout."""
        self._deadline, self._requests = Deadline(seconds), 0
        outcome, limit = Outcome(), self._size.limit
        verdict = self._post(parcel) if parcel.text_bytes <= limit else None
        if not verdict or (verdict.kind is Kind.TOO_LARGE and self._size.limit < limit):
            self._search(self._try(parcel.lines, outcome), outcome)
        elif verdict.kind is Kind.STORED:
            outcome.stored = parcel.points
        elif verdict.kind in _ABOUT_LINES:
            self._search([(parcel.lines, verdict)], outcome)
        else:
            outcome.failure = verdict
        outcome.shrunk = self._size.limit < limit
        return outcome

    def close(self) -> None:
        """Cuts a request in flight, from any thread."""
        self._closed.set()
        if self._writer:
            self._writer.close()

    def _post(self, parcel: Batch) -> Verdict:
        verdict, size = self._request(parcel), self._size
        limit, untested = size.limit, size.untested
        if verdict.kind is Kind.STORED:
            size.stored(parcel.text_bytes)
        elif verdict.kind in (Kind.TOO_LARGE, Kind.TIMED_OUT, Kind.OVERLOADED) and parcel.points > 1:
            size.shrink(parcel.text_bytes, lasting=verdict.kind is Kind.TOO_LARGE)
        # Our own attempt to grow is no failure of the server: the lines go again at once.
        if verdict.kind is Kind.TIMED_OUT and untested and size.limit < limit:
            return verdict._replace(kind=Kind.TOO_LARGE)
        return verdict

    def _request(self, parcel: Batch) -> Verdict:
        left = self._deadline.remaining
        if not self._requests:
            left = self._deadline.seconds
            self._deadline = Deadline(left)
        self._requests += 1
        timeout = Deadline(min(left, self._settings.timeout))
        try:
            if self._closed.is_set() or not left:
                raise self._deadline.missed_by(self._settings.url)
            self._writer = self._writer or open_writer(self._settings)
            return judge(self._writer.write(parcel.packed, timeout), self._settings)
        except Exception as error:  # such as a thread that cannot start: what is stored so far must still be counted
            had_its_time = isinstance(error, Timeout) and left >= self._settings.timeout
            return Verdict(Kind.TIMED_OUT if had_its_time else Kind.FAILED, str(as_failure(error)))

    def _try(self, lines: list[bytes], outcome: Outcome) -> list[tuple[list[bytes], Verdict]]:
        """Post the lines in requests of the size that the server takes. Returns those that it objects to."""
        refused, timeout = [], self._settings.timeout
        while lines and not outcome.failure and not (outcome.stored and self._deadline.remaining < timeout):
            limit = self._size.limit
            run = next(runs(lines, limit))
            verdict = self._post(pack(run))
            if verdict.kind is Kind.STORED:
                outcome.stored += len(run)
            elif verdict.kind is Kind.TOO_LARGE and self._size.limit < limit:
                continue
            elif verdict.kind in _ABOUT_LINES:
                refused.append((run, verdict))
            else:
                outcome.failure = verdict
                break
            lines = lines[len(run) :]
        outcome.unsent += lines
        return refused

    def _search(self, refused: list[tuple[list[bytes], Verdict]], outcome: Outcome) -> None:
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
            elif len(lines) == 1 or (not spent and verdict.kind is Kind.EXPIRED and self._all_expired(lines)):
                outcome.refused.setdefault(verdict.reason, []).extend(lines)
            elif spent:
                outcome.refused.setdefault(f"{NOT_SINGLED_OUT}: {verdict.reason}", []).extend(lines)
            else:
                halves, at_seam = _halves(lines, verdict.kind)
                failed = [group for half in halves for group in self._try(half, outcome)]
                missed = len(failed) > 1 and (verdict.kind is Kind.UNCLEAR or not at_seam)
                for part, why in failed:
                    heapq.heappush(groups, (misses + missed, next(order), part, why))

    def _all_expired(self, lines: list[bytes]) -> bool:
        """If the newest is too old, all are. One from the future proves nothing: it gets the same words."""
        newest = max(lines, key=_time)
        return _time(newest) <= time.time_ns() and self._post(pack([newest])).kind is Kind.EXPIRED
