"""A point for each finished run, at a time that is its own and the same whenever it is read."""

from collections import Counter
from collections.abc import Iterable, Iterator

from exporter.collectors.accounting.measurements import JOB, SAMPLED_EVERY
from exporter.core.points import Point, Value
from exporter.sources.slurm.accounting.records import Run

# A cluster has 2**26 job ids, which leaves each of them 14 of a second's nanoseconds.
_IDS, _RUNS_PER_ID = 2**26, 14
_MIB = 2**20


def _percent(part: float | None, whole: float | None) -> float | None:
    return round(100 * part / whole, 2) if part and whole else None


def _weights(run: Run) -> dict[str, Value]:
    """InfluxDB adds up a stored product twenty times faster than one that it has to work out."""
    weights: dict[str, Value] = {}
    if run.cpu_time and run.cpus and run.elapsed:
        weights |= {"cpu_used": run.cpu_time, "cpu_held": run.cpus * run.elapsed}
    if run.memory_peak and run.memory and run.elapsed:
        seconds = run.elapsed / _MIB  # a sum of bytes times seconds could overflow
        weights |= {"memory_used": run.memory_peak * seconds, "memory_held": run.memory * seconds}
    return weights


def job_points(runs: Iterable[Run], *, user_names: bool, counts_gpus: bool) -> Iterator[Point]:
    """`runs` has all the runs of each second in which one of them ended."""
    earlier: Counter[tuple[int, int]] = Counter()
    for run in sorted(runs, key=lambda run: (run.end, run.submit, run.id)):
        end, start, slot = run.end or 0, run.start, run.id % _IDS
        eligible_wait = start and max(start - max(run.eligible or 0, run.submit), 0)
        fields: dict[str, Value] = {
            "job": run.label,
            "job_id": run.id,
            "user": run.user if user_names else None,
            "job_name": run.name if user_names else None,
            "qos": run.qos or None,
            "exit_code": run.exit_code,
            "exit_signal": run.signal,
            "submit": run.submit,
            "start": start,
            "wait": start and start - run.submit,
            "eligible_wait": eligible_wait,
            "sampled_wait": None if run.id % SAMPLED_EVERY else eligible_wait,
            "run_time": run.elapsed,
            "time_limit": run.time_limit,
            "node_list": run.node_list,
            "nodes": run.nodes,
            "cpus": run.cpus,
            "memory": run.memory,
            "gpus": run.gpus or (0 if counts_gpus else None),
            "gpu_type": run.gpu_type,
            "billing": run.billing,
            "cpu_time": run.cpu_time,
            "cpu_efficiency": _percent(run.cpu_time, run.cpus * run.elapsed),
            "memory_peak": run.memory_peak,
            "memory_efficiency": _percent(run.memory_peak, run.memory),
            **_weights(run),
            "gpu_peak": run.gpu_peak,
            "energy": run.energy,
        }
        nanoseconds = slot * _RUNS_PER_ID + earlier[end, slot]
        earlier[end, slot] += 1
        yield Point(JOB, end, (run.account, run.partition, run.state), fields, nanoseconds)
