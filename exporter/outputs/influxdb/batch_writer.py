"""Writes one batch: in smaller requests if the server wants them, and without the lines that it refuses."""

import heapq
import itertools
import threading
import time
from dataclasses import dataclass, field

from exporter.core.deadline import Deadline
from exporter.core.errors import Timeout, as_failure
from exporter.outputs.influxdb.request_size import RequestSize
from exporter.outputs.influxdb.spool.batch import Batch, chunks, pack
from exporter.sources.influxdb.replies import Kind, WriteResult, classify
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.sources.influxdb.writer import Writer, open_writer

MAX_BISECT_REQUESTS = 128
REFUSED_AS_GROUP = "in a group that was refused"
_LINE_ERRORS = (Kind.BAD_LINES, Kind.EXPIRED, Kind.UNCLEAR, Kind.TOO_LARGE)


@dataclass
class Outcome:
    stored: int = 0
    refused: dict[str, list[bytes]] = field(default_factory=dict)  # by the server's reason
    failure: WriteResult | None = None  # why the others were not sent, unless the time was up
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
    """Cut between times for expired lines, else between measurements. True if there was such a boundary."""
    key = _time if kind is Kind.EXPIRED else _measurement
    lines = sorted(lines, key=key)
    boundaries = [at for at in range(1, len(lines)) if key(lines[at - 1]) != key(lines[at])]
    cut = min(boundaries, key=lambda at: abs(2 * at - len(lines)), default=len(lines) // 2)
    return [lines[:cut], lines[cut:]], bool(boundaries)


class BatchWriter:
    def __init__(self, settings: InfluxSettings, size: RequestSize) -> None:
        self._settings = settings
        self._size = size
        self._writer: Writer | None = None
        self._requests = 0  # for the current batch
        self._deadline = Deadline(0)
        self._closed = threading.Event()

    def write(self, batch: Batch, seconds: float) -> Outcome:
        """`seconds` count from the first request, so that reading and packing take nothing from its timeout."""
        self._deadline, self._requests = Deadline(seconds), 0
        outcome, limit = Outcome(), self._size.limit
        result = self._post(batch) if batch.text_bytes <= limit else None
        if not result or (result.kind is Kind.TOO_LARGE and self._size.limit < limit):
            self._bisect(self._post_lines(batch.lines, outcome), outcome)
        elif result.kind is Kind.STORED:
            outcome.stored = batch.points
        elif result.kind in _LINE_ERRORS:
            self._bisect([(batch.lines, result)], outcome)
        else:
            outcome.failure = result
        outcome.shrunk = self._size.limit < limit
        return outcome

    def close(self) -> None:
        """Cuts a request in flight, from any thread."""
        self._closed.set()
        if self._writer:
            self._writer.close()

    def _post(self, batch: Batch) -> WriteResult:
        result, size = self._request(batch), self._size
        limit, untested = size.limit, size.untested
        if result.kind is Kind.STORED:
            size.stored(batch.text_bytes)
        elif result.kind in (Kind.TOO_LARGE, Kind.TIMED_OUT, Kind.OVERLOADED) and batch.points > 1:
            size.shrink(batch.text_bytes, lasting=result.kind is Kind.TOO_LARGE)
        # A larger size was only being tried, so the server has not failed: send the lines again at once.
        if result.kind is Kind.TIMED_OUT and untested and size.limit < limit:
            return result._replace(kind=Kind.TOO_LARGE)
        return result

    def _request(self, batch: Batch) -> WriteResult:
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
            return classify(self._writer.write(batch.packed, timeout), self._settings)
        except Exception as error:  # such as a thread that cannot start: what is stored so far must still be counted
            had_whole_timeout = isinstance(error, Timeout) and left >= self._settings.timeout
            return WriteResult(Kind.TIMED_OUT if had_whole_timeout else Kind.FAILED, str(as_failure(error)))

    def _post_lines(self, lines: list[bytes], outcome: Outcome) -> list[tuple[list[bytes], WriteResult]]:
        """Post the lines in requests of the size that the server takes. Returns the groups that it refuses."""
        refused, timeout = [], self._settings.timeout
        while lines and not outcome.failure and not (outcome.stored and self._deadline.remaining < timeout):
            limit = self._size.limit
            chunk = next(chunks(lines, limit))
            result = self._post(pack(chunk))
            if result.kind is Kind.STORED:
                outcome.stored += len(chunk)
            elif result.kind is Kind.TOO_LARGE and self._size.limit < limit:
                continue
            elif result.kind in _LINE_ERRORS:
                refused.append((chunk, result))
            else:
                outcome.failure = result
                break
            lines = lines[len(chunk) :]
        outcome.unsent += lines
        return refused

    def _bisect(self, refused: list[tuple[list[bytes], WriteResult]], outcome: Outcome) -> None:
        """Find the bad lines. A group whose halves both failed comes last, so that requests go to the good lines."""
        order = itertools.count()
        groups = [(0, next(order), lines, result) for lines, result in refused]
        last_request = self._requests + MAX_BISECT_REQUESTS
        while groups:
            misses, _, lines, result = heapq.heappop(groups)
            # Until the server takes some line, an unclear refusal may be about the request.
            if result.kind is Kind.UNCLEAR and not outcome.stored and (misses or len(lines) == 1):
                outcome.failure = outcome.failure or result
            exhausted = self._requests + 3 > last_request
            if outcome.failure:
                outcome.unsent += lines
            elif len(lines) == 1 or (not exhausted and result.kind is Kind.EXPIRED and self._all_expired(lines)):
                outcome.refused.setdefault(result.reason, []).extend(lines)
            elif exhausted:
                outcome.refused.setdefault(f"{REFUSED_AS_GROUP}: {result.reason}", []).extend(lines)
            else:
                halves, at_boundary = _halves(lines, result.kind)
                failed = [group for half in halves for group in self._post_lines(half, outcome)]
                missed = len(failed) > 1 and (result.kind is Kind.UNCLEAR or not at_boundary)
                for part, cause in failed:
                    heapq.heappush(groups, (misses + missed, next(order), part, cause))

    def _all_expired(self, lines: list[bytes]) -> bool:
        """If the newest is too old, all are. A future line proves nothing: it gets the same error."""
        newest = max(lines, key=_time)
        return _time(newest) <= time.time_ns() and self._post(pack([newest])).kind is Kind.EXPIRED
