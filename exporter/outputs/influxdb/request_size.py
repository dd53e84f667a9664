"""How much one request may carry: half as much after a failure, and twice as much after success."""

from dataclasses import dataclass

from exporter.outputs.influxdb.spool.batch import MAX_TEXT_BYTES

MIN_REQUEST_BYTES = 4096  # a smaller request does not fail for its size
_REQUESTS_BEFORE_RETRY = 64


@dataclass
class RequestSize:
    """It counts requests and not time, so it learns as well from a daily cron run as in the daemon."""

    limit: int = MAX_TEXT_BYTES
    grow_after: int = 1  # this many full requests; 0 while a limit that has just doubled is untested

    @property
    def untested(self) -> bool:
        return not self.grow_after

    def shrink(self, text_bytes: int, *, lasting: bool) -> None:
        """`lasting`: the server has named the size as the cause. Otherwise it may be a passing overload."""
        if text_bytes > MIN_REQUEST_BYTES:
            self.limit = max(MIN_REQUEST_BYTES, min(self.limit, text_bytes // 2))
            if lasting or self.untested:
                self.grow_after = _REQUESTS_BEFORE_RETRY

    def stored(self, text_bytes: int) -> None:
        if 2 * text_bytes <= self.limit:
            return
        if self.grow_after > 1:
            self.grow_after -= 1
        elif self.limit < MAX_TEXT_BYTES:
            self.limit, self.grow_after = min(2 * self.limit, MAX_TEXT_BYTES), 0
        else:
            self.grow_after = 1
