"""Decides from a job's readings whether its GPUs have been idle or stalled for too long."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from exporter.collectors.gpu_jobs.stall import Wait, common_wait, is_component
from exporter.core.times import HOUR
from exporter.core.wording import count, duration
from exporter.reports.notify.readings import Reading

INSTANT_FACTOR = 2  # single samples must show it this many times as long


class Limits(NamedTuple):
    idle_for: float
    stalled_for: float
    partly_idle: bool


class Finding(NamedTuple):
    rule: Literal["idle", "stalled"]
    gpus: dict[Reading, float]  # those that it is about, each with the seconds that it has lasted
    held: int

    @property
    def since(self) -> float:
        """From then on, it has been true of all of them."""
        return max(gpu.time - seconds for gpu, seconds in self.gpus.items())

    @property
    def seconds(self) -> float:
        return min(self.gpus.values())

    @property
    def gpu_hours(self) -> float:
        return sum(self.gpus.values()) / HOUR

    @property
    def is_instant(self) -> bool:
        return any(gpu.is_instant for gpu in self.gpus)


def _stalled_for(gpus: Sequence[Reading]) -> float:
    """An exporter on a node knows only how long its own GPUs have waited."""
    waits = [Wait(gpu.waiting_since, gpu.time, bool(gpu.spinning)) for gpu in gpus if gpu.waiting_since]
    if len(waits) == len(gpus) and not is_component(gpus[0].job) and (common := common_wait(waits)):
        return common.until - common.since
    return min((gpu.stalled_for or 0 for gpu in gpus if gpu.state == "busy"), default=0)


def _needed(limit: float, instant: bool) -> float:
    return limit * (INSTANT_FACTOR if instant else 1)


def _too_short(what: str, seconds: float, limit: float, instant: bool) -> str:
    why = ", since it is sampled only once a round" * instant
    return f"{what} for {duration(seconds)}, and the limit is {duration(_needed(limit, instant))}{why}"


def examine(gpus: Sequence[Reading], limits: Limits) -> Finding | str:
    """A finding, or why there is none. Every GPU of the job must have a reading that can be trusted."""
    if not gpus:
        return "InfluxDB has no fresh reading of a GPU of it"
    if (held := max(gpu.job_gpus for gpu in gpus)) > len(gpus):
        return f"it holds {count(held, 'GPU')}, and InfluxDB has fresh readings of only {len(gpus)}"
    if unclear := next((gpu for gpu in gpus if not gpu.known), None):
        return f"{unclear.name} is {unclear.state}" + f" ({unclear.reason})" * bool(unclear.reason)
    if stalled_for := _stalled_for(gpus):
        instant = any(gpu.is_instant for gpu in gpus)
        if stalled_for < _needed(limits.stalled_for, instant):
            return _too_short("it has seemed hung", stalled_for, limits.stalled_for, instant)
        return Finding("stalled", dict.fromkeys(gpus, stalled_for), held)
    if not (idle := {gpu: gpu.idle_for or 0 for gpu in gpus if gpu.state == "idle"}):
        return "none of its GPUs is idle, and it does not seem hung"
    long = {gpu: seconds for gpu, seconds in idle.items() if seconds >= _needed(limits.idle_for, gpu.is_instant)}
    # If all are idle, the one message should be about all of them.
    if not long or len(long) < len(idle) == len(gpus):
        gpu = max(idle.keys() - long.keys(), key=idle.__getitem__)
        return _too_short(f"{gpu.name} has been idle", idle[gpu], limits.idle_for, gpu.is_instant)
    if len(long) < len(gpus) and not limits.partly_idle:
        return f"only {len(long)} of its {held} GPUs have been idle for long, and partly_idle is false"
    return Finding("idle", long, held)
