"""The line of `check` about how far the rollups have come."""

import time
from contextlib import closing

from exporter.cli.check.finding import Finding
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.wording import local_minute, span
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxdb import InfluxStore
from exporter.store.influxql import AccessDenied, NotFound
from exporter.store.ledger import LONGEST_LAG_SECONDS, read_ledger


def check_rollups(long_term: InfluxSettings, cluster: str | None, *, makes_them: bool) -> list[Finding]:
    try:
        with closing(InfluxStore(long_term, cluster)) as store:
            ledger = read_ledger(store, Deadline(long_term.timeout))
    except (AccessDenied, NotFound):
        return []  # the lines about the place say so, where it matters
    except Failure as failure:
        return [Finding("rollups", "failed", str(failure))]
    if not ledger:
        if makes_them:
            return [Finding("rollups", "ok", "none so far; this exporter will make them")]
        text = "none so far, and this exporter makes none: unless another will, set long_term.rollups = true"
        return [Finding("rollups", "warning", text)]
    start, end = ledger.hours
    text = f"{ledger.host} has made them from {local_minute(start)} to {local_minute(end)}"
    if (lag := time.time() - end) > LONGEST_LAG_SECONDS:
        hint = "read that exporter's log, or run `cluster-exporter rollup`, before the raw points expire"
        return [Finding("rollups", "warning", f"{text}, and none for {span(lag)}: {hint}")]
    return [Finding("rollups", "ok", text)]
