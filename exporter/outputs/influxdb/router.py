"""Hands each point to the output of its tier."""

import logging
import threading
from collections.abc import Iterable, Sequence
from functools import partial

from exporter.core.context import Context
from exporter.core.deadline import Deadline, run_parallel
from exporter.core.points import Point, encode
from exporter.core.wording import count
from exporter.outputs.influxdb.measurements import delivery_point
from exporter.outputs.influxdb.output import InfluxOutput
from exporter.outputs.influxdb.status import combined
from exporter.outputs.influxdb.tiers import LONG_TERM, RAW, Tier, tiers_in
from exporter.sources.influxdb.settings import InfluxSettings, SpoolSettings

log = logging.getLogger(__name__)


def split(points: Sequence[Point], influx: InfluxSettings) -> tuple[Sequence[Point], Sequence[Point]]:
    """Those for `[influxdb]`, and those for `[influxdb.long_term]`."""
    if influx.long_term and (lasting := [point for point in points if point.measurement.long_term]):
        return [point for point in points if not point.measurement.long_term], lasting
    return points, ()


class Router:
    """The long-term output opens with its first point, or once its spool is found.

    Without the section, what is left in that spool goes where such points then belong: with the raw ones.
    """

    def __init__(self, influx: InfluxSettings, spool: SpoolSettings, context: Context, *, jitter: float = 0) -> None:
        self.cluster: str | None = None
        self._influx, self._spool, self._jitter = influx, spool, jitter
        self._context = context
        self._outputs = {RAW: InfluxOutput(influx, spool, context, jitter=jitter)}
        self._mutex = threading.RLock()
        self._running = False

    def write(self, task: str, points: Sequence[Point]) -> None:
        for tier, part in zip((RAW, LONG_TERM), split(points, self._influx), strict=True):
            if part:
                self._open(tier).write_lines(encode(part, self.cluster))

    def health(self, time: float) -> Iterable[Point]:
        status = combined({tier: output.status() for tier, output in self.outputs().items()})
        return [delivery_point(time, self._context.host, status)]

    def outputs(self) -> dict[Tier, InfluxOutput]:
        """Raw first. Another process may have made the long-term spool since the last call."""
        for tier in tiers_in(self._context.state.folder):
            self._open(tier)
        return self._outputs

    def start(self) -> None:
        with self._mutex:
            for output in self.outputs().values():
                output.start()
            self._running = True

    def flush(self) -> bool:
        delivered = [output.flush() for output in self.outputs().values()]
        return all(delivered)

    def close(self, deadline: Deadline) -> None:
        self._running = False
        if LONG_TERM in self._outputs:  # together, so that a server that hangs on one leaves the other its time
            run_parallel([partial(output.close, deadline) for output in self._outputs.values()], deadline)
        else:
            self._outputs[RAW].close(deadline)

    def reconfigure(self, influx: InfluxSettings, spool: SpoolSettings, *, jitter: float) -> None:
        with self._mutex:
            self._influx, self._spool, self._jitter = influx, spool, jitter
            self._outputs[RAW].reconfigure(influx, spool, jitter=jitter)
            if output := self._outputs.get(LONG_TERM):
                self._warn_if_diverted(output)
                output.reconfigure(influx.long_term_target or influx, spool, jitter=jitter)

    def _open(self, tier: Tier) -> InfluxOutput:
        if tier not in self._outputs:
            with self._mutex:
                if tier not in self._outputs:
                    target = self._influx.long_term_target or self._influx
                    output = InfluxOutput(target, self._spool, self._context, jitter=self._jitter, tier=tier)
                    self._warn_if_diverted(output)
                    self._outputs = self._outputs | {tier: output}  # a copy, as other threads iterate over it
                    if self._running:
                        output.start()
        return self._outputs[tier]

    def _warn_if_diverted(self, output: InfluxOutput) -> None:
        output.spool.refresh()
        if not self._influx.long_term and (waiting := output.spool.backlog.points + output.spool.points_in_memory):
            log.warning(
                "the config has no [influxdb.long_term], so the backlog of %s in %s goes to %s",
                *(count(waiting, "point"), output.spool.backlog.folder, self._influx.target),
            )
