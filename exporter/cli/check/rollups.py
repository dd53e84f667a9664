"""The line of `check` about how far the rollups have come."""

import time
from contextlib import closing, suppress

from exporter.cli.check.finding import Finding
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.wording import local_minute, span
from exporter.sources.influxdb.settings import InfluxSettings
from exporter.store.influxdb import InfluxStore
from exporter.store.ledger import LONGEST_LAG_SECONDS, read_ledger


def check_rollups(long_term: InfluxSettings, cluster: str | None, *, makes_them: bool) -> list[Finding]:
    """It finds nothing with a login that may only write."""
    with suppress(Failure), closing(InfluxStore(long_term, cluster)) as store:
        if not (ledger := read_ledger(store, Deadline(long_term.timeout))):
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
    return []
