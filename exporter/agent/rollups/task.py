"""The rollups as a task beside the collectors. Most rounds find nothing to do, and ask InfluxDB nothing."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

from msgspec import Struct

from exporter.agent.config import Config
from exporter.core.context import Context
from exporter.core.contracts import Round, Task
from exporter.core.deadline import Deadline
from exporter.core.points import Point
from exporter.core.times import DAY, HOUR
from exporter.sources.influxdb.settings import InfluxSettings

if TYPE_CHECKING:
    from exporter.agent.rollups.roller import Roller

_INTERVAL_SECONDS = 300
_TIMEOUT_SECONDS = 1200
# A round begins no further step after this long. Under cron, the other collectors' points wait for it.
_WORK_SECONDS, _WORK_SECONDS_ONCE = 120, 15
_RECENT_DAYS, _OLDER_DAYS = 2, 28  # late points are looked for each hour in the first, and in turn in the others


class _Saved(Struct):
    last_round: float = 0
    searched: int = 0  # the last hour after which late points were looked for
    raw_since: float | None = None
    hours: tuple[float, float] = 0, 0  # for a round that cannot ask InfluxDB


class RollupCollector:
    def __init__(self, config: Config, settings: InfluxSettings, context: Context) -> None:
        self._config = config
        self._settings = settings
        self._context = context
        self._file = context.state.file("rollup", _Saved)
        self._roller: Roller | None = None

    def collect(self, round: Round) -> Iterator[Point]:
        if not round.hold(self._file.locked(Deadline(0.1))):
            return
        saved = self._file.load() or _Saved()
        if self._context.once and 0 <= round.time - saved.last_round < _INTERVAL_SECONDS - 30:
            return
        from exporter.agent.rollups.progress import progress_point
        from exporter.agent.rollups.roller import Roller
        from exporter.store.store import Window

        config, host, long_term = self._config, self._context.host, self._settings.long_term_target
        assert long_term
        roller = self._roller = self._roller or Roller(self._settings, config.cluster, host, config.interval)
        roller.hours = Window(*saved.hours)
        try:
            self._work(roller, saved, round)
            saved.last_round, saved.hours = round.time, roller.hours
            round.on_commit(lambda: self._file.save(saved))
        finally:  # the dashboards need it for the job records, even if no rollup can be made
            yield progress_point(round.time, host, long_term, roller.hours, saved.raw_since)

    def _work(self, roller: "Roller", saved: _Saved, round: Round) -> None:
        from exporter.store.store import Window

        now, deadline = round.time, round.deadline
        enough = Deadline(_WORK_SECONDS_ONCE if self._context.once else _WORK_SECONDS)

        def work_off(*steps: Iterator[Window]) -> bool:
            for hours in chain(*steps):
                roller.roll(hours, deadline)
                if enough.passed:
                    return False
            return True

        roller.open(now, deadline)
        if not work_off(roller.new_hours(now)):
            return
        if saved.searched != (hour := int(roller.hours.end)):
            saved.raw_since = roller.oldest_raw(now, deadline)
            recent = hour - _RECENT_DAYS * DAY
            older = recent - hour // HOUR % _OLDER_DAYS * (DAY + HOUR)  # each turn moves it back by a whole day
            searched = Window(recent, hour), Window(older - DAY, older)
            if not work_off(*(roller.late_hours(days, deadline) for days in searched)):
                return
            saved.searched = hour
        work_off(roller.old_hours(saved.raw_since or now))

    def close(self) -> None:
        if self._roller:
            self._roller.close()


def rollup_tasks(config: Config, context: Context) -> list[Task]:
    if not config.influxdb or not config.makes_rollups:
        return []
    return [Task("rollup", RollupCollector(config, config.influxdb, context), _INTERVAL_SECONDS, _TIMEOUT_SECONDS)]
