"""The measurement of jobs' CPU and memory. Job ids are fields, so the number of series does not grow with the jobs."""

from exporter.core.points import Field, Kind, Measurement, Rollup


def _pressure(resource: str) -> Field:
    meaning = f"The share of the time since the job's previous point in which some task waited for {resource}."
    return Field(float, f"{meaning} It needs cgroup v2.", "%")


USAGE = Measurement(
    "job_usage",
    "Each job on the node, in every round. The values cover all its steps on this node.",
    tags={
        "node": "The node's name in Slurm.",
        "slot": "A small number that a job keeps while it is on the node. Later jobs reuse it.",
    },
    fields={
        "job_id": Field(int, "The job's own id, which is `JobIDRaw` in sacct.", kind=Kind.STATE),
        "job": Field(str, "The job as squeue shows it: `7`, `7_3` or `7+1`. It is absent until Slurm has answered."),
        "cpus": Field(int, "CPUs that Slurm gave the job on this node.", kind=Kind.STATE),
        "cpu_seconds": Field(float, "CPU time since this run of the job began on the node.", "s", kind=Kind.COUNTER),
        "cpus_used": Field(float, "The mean number of busy CPUs since the job's previous point."),
        "memory": Field(int, "Anonymous and shared memory, without the page cache.", "bytes"),
        "memory_peak": Field(
            int, "The highest `memory` that was seen in this run on the node.", "bytes", kind=Kind.PEAK
        ),
        "memory_limit": Field(int, "The memory limit of the job's cgroup, if it has one.", "bytes", kind=Kind.STATE),
        "oom_kills": Field(int, "Processes killed for lack of memory in this run on the node.", kind=Kind.COUNTER),
        "cpu_pressure": _pressure("a CPU"),
        "memory_pressure": _pressure("memory"),
        "io_pressure": _pressure("I/O"),
    },
    rollup=Rollup(per="job_id", without_peak=("cpu_pressure", "memory_pressure", "io_pressure")),
)
