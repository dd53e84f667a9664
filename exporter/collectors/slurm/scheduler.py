"""The controller's own health, from sdiag."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from exporter.core.contracts import Round
from exporter.core.counters import Baseline
from exporter.core.points import Field, Kind, Measurement, Metrics, Point, Value
from exporter.core.state import State
from exporter.sources.slurm.snapshot import Scheduler

# Our name, Slurm's name, and the meaning.
_COUNTERS = (
    ("jobs_submitted", "jobs_submitted", "Jobs submitted"),
    ("jobs_started", "jobs_started", "Jobs started"),
    ("jobs_completed", "jobs_completed", "Jobs completed"),
    ("jobs_cancelled", "jobs_canceled", "Jobs cancelled"),
    ("jobs_failed", "jobs_failed", "Jobs that failed because of Slurm or a node"),
    ("jobs_backfilled", "bf_last_backfilled_jobs", "Jobs started by backfill"),
    ("main_cycles", "schedule_cycle_total", "Cycles of the main scheduler"),
    ("backfill_cycles", "bf_cycle_counter", "Cycles of backfill"),
)
_GAUGES = (
    ("server_threads", "server_thread_count", "Threads that are serving requests."),
    ("agent_queue", "agent_queue_size", "Messages to nodes that wait to be sent."),
    ("agents", "agent_count", "Agents that are sending such messages."),
    ("dbd_queue", "dbd_agent_queue_size", "Messages that wait for slurmdbd. It grows while slurmdbd is down."),
    ("main_queue", "schedule_queue_length", "Jobs in the main scheduler's last queue."),
    ("backfill_queue", "bf_queue_len", "Jobs in backfill's last queue."),
    ("backfill_depth", "bf_last_depth", "Jobs that backfill examined in its last cycle."),
)
_CYCLES = (("main", "schedule", "schedule_cycle_total"), ("backfill", "bf", "bf_cycle_counter"))
_DURATIONS = {"last": "The last", "mean": "The mean", "max": "The longest"}
_RESET = Field(
    int,
    "1 if Slurm has reset these counters since the last round, else 0. Like the increases, it is absent in the first "
    "round, and in one that overlaps another run's.",
)
_INCREASE = "The counter's increase since the last round, or since its reset. It is never negative."

SCHEDULER = Measurement(
    "slurm_scheduler",
    "The controller's health, from sdiag. Slurm resets the counters at 00:00 UTC, on a restart and on `sdiag -r`.",
    tags={},
    fields={
        **{name: Field(int, meaning) for name, _, meaning in _GAUGES},
        **{
            f"{ours}_cycle_{which}": Field(float, f"{words} cycle of the {ours} scheduler.", "s")
            for ours, _, _ in _CYCLES
            for which, words in _DURATIONS.items()
        },
        "backfill_last_time": Field(int, "When backfill last ran.", "epoch s"),
        "counting_since": Field(int, "When the counters were last reset.", "epoch s"),
        "reset": _RESET,
        **{name: Field(int, f"{what} since `counting_since`.", kind=Kind.COUNTER) for name, _, what in _COUNTERS},
        **{f"{name}_increase": Field(int, _INCREASE, kind=Kind.DELTA) for name, _, _ in _COUNTERS},
    },
    metrics=Metrics(without=("reset", *(f"{name}_increase" for name, _, _ in _COUNTERS))),
)
RPC = Measurement(
    "slurm_rpc",
    "Requests to the controller by type, since its start or the last `sdiag -r`.",
    tags={"rpc": "The message type, such as `REQUEST_JOB_INFO`."},
    fields={
        "calls": Field(int, "Requests.", kind=Kind.COUNTER),
        "calls_increase": Field(int, _INCREASE, kind=Kind.DELTA),
        "seconds": Field(float, "Time spent on the requests.", "s", kind=Kind.COUNTER),
        "seconds_increase": Field(float, _INCREASE, "s", kind=Kind.DELTA),
        "reset": _RESET,
    },
    metrics=Metrics(without=("reset", "calls_increase", "seconds_increase")),
)


class _Counts(Struct):
    since: int | None
    counters: dict[str, int]
    calls: dict[str, int]
    microseconds: dict[str, int]


def _fell(before: Mapping[str, int], now: Mapping[str, int]) -> bool:
    return any(now.get(name, 0) < count for name, count in before.items())


class SchedulerPoints:
    def __init__(self, state: State) -> None:
        """Create one in each round, before Slurm is queried."""
        self._baseline = Baseline(state, "slurm-counters", _Counts)
        self._before = self._baseline.load()

    def points(self, round: Round, time: float, scheduler: Scheduler) -> Iterator[Point]:
        stats = scheduler.stats
        now = _Counts(
            stats.get("req_time_start"),
            {name: stats[theirs] for name, theirs, _ in _COUNTERS if theirs in stats},
            {rpc.name: rpc.count for rpc in scheduler.rpcs},
            {rpc.name: rpc.microseconds for rpc in scheduler.rpcs},
        )
        counts = self._baseline.claim(self._before, round)
        before = self._before.counters if self._before and counts else None
        yield _scheduler_point(time, stats, now, before)
        yield from _rpc_points(time, now, before)
        if counts:
            self._baseline.advance(round, now)


def _scheduler_point(time: float, stats: Mapping[str, int], now: _Counts, before: _Counts | None) -> Point:
    fields: dict[str, Value] = {name: stats.get(theirs) for name, theirs, _ in _GAUGES}
    for ours, theirs, cycles in _CYCLES:
        for which in _DURATIONS if stats.get(cycles) else ():  # before the first cycle Slurm says 0
            if (microseconds := stats.get(f"{theirs}_cycle_{which}")) is not None:
                fields[f"{ours}_cycle_{which}"] = microseconds / 1e6
    fields |= {"backfill_last_time": stats.get("bf_when_last_cycle") or None, "counting_since": now.since}
    fields |= now.counters
    if before:
        fields["reset"] = reset = before.since != now.since or _fell(before.counters, now.counters)
        for name, count in now.counters.items():
            fields[f"{name}_increase"] = count if reset else count - before.counters.get(name, count)
    return SCHEDULER.point(time, **fields)


def _rpc_points(time: float, now: _Counts, before: _Counts | None) -> Iterator[Point]:
    # The reset at midnight leaves the RPC counters alone. A new `since` at any other time means they were reset too.
    restarted = before and before.since != now.since and (now.since or 0) % 86400 > 120
    reset = bool(restarted or (before and _fell(before.calls, now.calls)))
    for name, calls in now.calls.items():
        spent = now.microseconds[name]
        fields: dict[str, Value] = {"calls": calls, "seconds": spent / 1e6}
        if before:
            old_calls, old_spent = (0, 0) if reset else (before.calls.get(name, 0), before.microseconds.get(name, 0))
            fields |= {"calls_increase": calls - old_calls, "seconds_increase": max(spent - old_spent, 0) / 1e6}
            fields["reset"] = reset
        yield RPC.point(time, name, **fields)
