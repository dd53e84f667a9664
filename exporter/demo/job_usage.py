"""What the cgroups of the demo's jobs say. Each job ends with the CPU time and the peak that accounting has for it."""

import math
from collections import defaultdict

from exporter.core.deadline import Deadline
from exporter.demo.accounting import DemoHistory
from exporter.sources.cgroups.counters import Counters
from exporter.sources.cgroups.usage import JobReading, Usage
from exporter.sources.slurm.accounting.records import Run

_WAVES = 5  # of CPU load and memory, in each run


def reading(run: Run, time: float) -> JobReading:
    """For a time from the start of the run to its end."""
    assert run.start is not None and run.memory
    age = time - run.start
    done = age / run.elapsed
    # Accounting has neither figure for a job whose node failed.
    load = run.cpu_time / (run.cpus * run.elapsed) if run.cpu_time else 0.9
    peak = run.memory_peak or run.memory // 2

    turn = 2 * math.pi * _WAVES
    swing = min(load, 1 - load) * 0.8
    busy = load * age - swing * run.elapsed * math.sin(turn * done) / turn
    starved = run.state == "out_of_memory"
    # Most jobs load their data and then stay near their peak. One that leaks grows until it is killed.
    ceiling = 0.2 + 0.8 * done if starved else min(0.1 + done * _WAVES * 0.9, 1)
    dip = 0 if starved or done * _WAVES < 1 else 0.1 * (1 - math.cos(turn * done))
    waited = {
        "cpu": 0.02 * busy,
        "memory": 0.3 * max(done - 0.9, 0) * run.elapsed if starved else 0,
        "io": 0.3 * (age - busy) if load > 0.1 else 0,
    }
    counters = Counters(round(busy * run.cpus, 3), round(peak * (ceiling - dip)), run.memory, {}, waited)
    return JobReading(run.label, run.label, time, counters, run.id, run.label, run.cpus, round(peak * ceiling))


class DemoUsage:
    """All nodes at once, as if each had an exporter."""

    def read(self, now: float, deadline: Deadline) -> Usage:
        nodes = defaultdict(list)
        for run in DemoHistory().spanning(int(now) + 1, deadline):
            nodes[str(run.node_list)].append(reading(run, now))
        return Usage(nodes)

    def close(self) -> None:
        pass
