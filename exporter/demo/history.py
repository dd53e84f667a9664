"""Runs the demo's rounds of the past."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing

from msgspec.structs import replace

from exporter.agent.config import Config
from exporter.agent.runner import close_all, run_once, runners
from exporter.collectors.internal.collector import internal_task
from exporter.core.context import Context
from exporter.core.contracts import Output
from exporter.core.deadline import Deadline, boundary
from exporter.core.errors import Failure
from exporter.core.points import Point
from exporter.demo import setup
from exporter.demo.cluster import HOUR
from exporter.outputs.memory import MemoryOutput
from exporter.outputs.stdout import StdoutOutput
from exporter.sources.influxdb.settings import InfluxSettings

_WARM_MINUTES = 35
# Seconds between rounds. The shorter step is for the time that a dashboard opens on.
_OLD_STEP, _RECENT_STEP, _RECENT = 300, 60, 6 * HOUR
_WRITE_POINTS = 20_000


def rounds(
    config: Config, context: Context, step: int, stamps: Iterable[float], outputs: Sequence[Output] = ()
) -> Generator[tuple[float, list[Point]], None, None]:
    """Each round's time and points, with those about `outputs`."""
    memory, stamp = MemoryOutput(), 0.0
    tasks = setup.tasks(replace(config, interval=step), context, clock=lambda: stamp)
    group = runners([*tasks, internal_task(step, context, outputs)], context, [memory])
    try:
        for stamp in stamps:
            run_once(group, stamp)
            yield stamp, [point for points in memory.points.values() for point in points]
            memory.points.clear()
    finally:
        close_all(group, Deadline(0))


def warm_up(config: Config, context: Context) -> None:
    """The last minutes' rounds, so that `status` has what a running exporter leaves, idle and stalled GPUs included."""
    last = int(time.time()) - 1
    for _ in rounds(config, context, 60, range(last - 60 * _WARM_MINUTES, last + 1, 60)):
        pass


def _stored(settings: InfluxSettings, since: float) -> set[float]:
    """The periods of `_OLD_STEP` that have points already. A second round in one would double its sums."""
    from exporter.store.influxql import AccessDenied, NotFound, Reader

    query = 'SELECT count("ok") FROM "exporter_collector" WHERE {} GROUP BY time({}s) fill(none)'
    try:
        with Reader(settings) as reader:
            deadline = Deadline(4 * settings.timeout)
            found = reader.query_window(lambda during: query.format(during, _OLD_STEP), since, time.time(), deadline)
    except (AccessDenied, NotFound):
        return set()
    return {row[0] / 1000 for series in found for row in series.values}


def _open(config: Config, context: Context) -> Output:
    if not config.influxdb:
        return StdoutOutput(config.cluster, buffered=False)
    from exporter.outputs.influxdb.router import Router

    output = Router(config.influxdb, config.spool, context)
    output.cluster = config.cluster
    return output


def fill(config: Config, context: Context, seconds: float) -> Iterator[float]:
    """Write the last `seconds`, where the database has no points yet. Yields the time that it has reached."""
    start = boundary(time.time() - seconds, _OLD_STEP)
    recent = max(start, boundary(time.time() - _RECENT, _OLD_STEP))
    stored = _stored(config.influxdb, start) if config.influxdb else set()
    output, points = _open(config, context), list[Point]()

    def is_stored(stamp: float) -> bool:
        return boundary(stamp, _OLD_STEP) in stored

    def stamps(stamp: float, end: float, step: int) -> Iterator[float]:
        """Up to the present, which moves on meanwhile. The round before a gap is run for its counters."""
        while stamp < min(end, time.time() - 1):
            if not (is_stored(stamp) and is_stored(stamp + step)):
                yield stamp
            stamp += step

    def send() -> None:
        output.write("history", points)
        points.clear()
        delivered = output.flush()
        if isinstance(output, StdoutOutput) and output.closed:
            raise output.failure or SystemExit(0)  # a reader that has exited is no failure
        if not delivered:
            hint = "check that the database exists, and that its retention is no shorter than --history"
            raise Failure(f"--history: the points could not be stored: {hint}")

    try:
        for first, end, step in ((start, recent, _OLD_STEP), (recent, float("inf"), _RECENT_STEP)):
            with closing(rounds(config, context, step, stamps(first, end, step), [output])) as past:
                for stamp, new in past:
                    points += [] if is_stored(stamp) else new
                    if len(points) >= _WRITE_POINTS:
                        send()
                    yield stamp
        send()
    finally:
        output.close(Deadline(1))
