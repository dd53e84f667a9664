"""What the cgroups of the scripted cluster's jobs say in each minute."""

from exporter.sources.cgroups.counters import Counters
from exporter.sources.cgroups.usage import JobReading, Usage
from tests.tools.grafana.replies import CHANGE, at, jobs
from tests.tools.grafana.slurmdbd import GIB


def _reading(job, minute):
    """Job N keeps N - 1 CPUs busy. It uses N GiB, and twice that from the change, when one process is killed."""
    seconds, changed = 60 * (minute - job.start), minute >= CHANGE
    waited = {"cpu": 0.01 * seconds, "memory": 0.02 * seconds, "io": 0.03 * seconds}
    counters = Counters((job.id - 1) * seconds, job.id * GIB * (1 + changed), 16 * GIB, {"0": int(changed)}, waited)
    return JobReading(str(job.id), f"job_{job.id}", at(minute), counters, job.id, str(job.id), job.cpus, None)


def usage(node, minute):
    return Usage({node: [_reading(job, minute) for job in jobs(minute) if job.node == node]})
