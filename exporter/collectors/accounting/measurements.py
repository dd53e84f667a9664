"""The measurements of accounting. No point is ever corrected by a later one, since a backlog may arrive last."""

from exporter.core.points import Field, Kind, Measurement

_OWNER = {"account": "The account, or `(none)`.", "partition": "The partition."}
_PRIVATE = "With PrivateData, only with `per_user = true`."
SAMPLED_EVERY = 17  # a prime, so that it is not in step with jobs that are submitted in groups

JOB = Measurement(
    "slurm_job",
    "Each finished run of a job, at the second of its end. The nanoseconds tell the runs of one second apart. A "
    "requeue or a resize ends one run and begins another. For the efficiency of many jobs, divide the sum of "
    "`cpu_used` by that of `cpu_held`, and likewise for memory.",
    tags={
        **_OWNER,
        "state": "How it ended, in sacct's word, such as `completed`, `failed`, `timeout` or `out_of_memory`.",
    },
    fields={
        "job": Field(str, "The job as sacct shows it: `7`, `7_3`, `7_[4-9]` or `7+1`."),
        "job_id": Field(int, "The job's own id. Each array task has one."),
        "user": Field(str, f"The job's user. {_PRIVATE}"),
        "job_name": Field(str, f"The job's name. {_PRIVATE}"),
        "qos": Field(str, "The job's QOS."),
        "exit_code": Field(int, "The exit code, if it ran."),
        "exit_signal": Field(int, "The signal that ended it, else 0."),
        "submit": Field(int, "When this run was submitted.", "epoch s"),
        "start": Field(int, "When it started, if it did.", "epoch s"),
        "wait": Field(int, "From submission to start.", "s"),
        "eligible_wait": Field(int, "The part of `wait` that was not due to a hold or a dependency.", "s"),
        "sampled_wait": Field(
            int,
            f"`eligible_wait` if `job_id` is a multiple of {SAMPLED_EVERY}: a sample for percentiles.",
            "s",
        ),
        "run_time": Field(int, "From start to end, without suspension.", "s"),
        "time_limit": Field(int, "The time limit, unless it is unlimited or the partition's.", "s"),
        "node_list": Field(str, "Its nodes."),
        "nodes": Field(int, "Nodes held."),
        "cpus": Field(int, "CPUs held."),
        "memory": Field(int, "Memory held, on all nodes.", "bytes"),
        "gpus": Field(int, "GPUs and MIG instances held. Absent if AccountingStorageTRES leaves them out."),
        "gpu_type": Field(str, "Their GRES type."),
        "billing": Field(int, "Its weight for fair share."),
        "cpu_time": Field(float, "CPU time of all its steps.", "s"),
        "cpu_efficiency": Field(float, "`cpu_time` divided by `cpus` times `run_time`.", "%"),
        "memory_peak": Field(int, "The sum of the tasks' peaks in its fullest step.", "bytes"),
        "memory_efficiency": Field(float, "`memory_peak` divided by `memory`.", "%"),
        "cpu_used": Field(float, "`cpu_time`, if `cpu_efficiency` is known.", "CPU s"),
        "cpu_held": Field(int, "`cpus` times `run_time`, if `cpu_efficiency` is known.", "CPU s"),
        "memory_used": Field(int, "`memory_peak` times `run_time`, if it ran and its peak is known.", "MiB s"),
        "memory_held": Field(int, "`memory` times `run_time`, if `memory_used` is known.", "MiB s"),
        "gpu_peak": Field(float, "The peak utilization of its GPUs, as Slurm samples it. It is not a mean.", "%"),
        "energy": Field(int, "Energy of its whole nodes, so it is too high for a job that shared them.", "J"),
    },
    event=True,
    long_term=True,
)


def _usage(kind: Kind) -> dict[str, Field]:
    return {
        "cpu_seconds": Field(int, "CPUs held times time, without suspension.", "CPU s", kind=kind),
        "gpu_seconds": Field(
            int, "GPUs held times time. Absent if AccountingStorageTRES leaves them out.", "GPU s", kind=kind
        ),
    }


_HOURLY = "Each point is at the start of its hour in UTC, and is written when that hour is over."
USAGE = Measurement(
    "slurm_usage",
    f"What jobs held in each hour, as sreport counts it, running jobs included. {_HOURLY}",
    tags=_OWNER,
    fields=_usage(Kind.DELTA),
    event=True,
    long_term=True,
)
USER_USAGE = Measurement(
    "slurm_usage_user",
    f"`slurm_usage` by user. {_PRIVATE}",
    tags={"user": "The user.", **_OWNER},
    fields=_usage(Kind.DELTA),
    event=True,
    long_term=True,
)
CURRENT_USAGE = Measurement(
    "slurm_usage_current",
    "What jobs have held since the start of the hour that is not over yet. `report` reads the last of these.",
    tags={"user": f"The user. {_PRIVATE}", **_OWNER},
    fields=_usage(Kind.COUNTER),
    rollup=None,
    metrics=None,
)
HOURS = Measurement(
    "slurm_accounting",
    f"Each hour for which accounting has been read. {_HOURLY}",
    tags={},
    fields={
        "jobs_hidden": Field(int, "1 if PrivateData hid jobs from the exporter, else 0."),
        "cpu_seconds": Field(int, "The sum of `slurm_usage`.", "CPU s", kind=Kind.DELTA),
        "capacity_cpu_seconds": Field(int, "The cluster's CPUs times time.", "CPU s", kind=Kind.DELTA),
        "down_cpu_seconds": Field(
            int, "The part of that in nodes that were down or drained.", "CPU s", kind=Kind.DELTA
        ),
    },
    event=True,
    long_term=True,
)
CURRENT = Measurement(
    "slurm_accounting_current",
    "How far accounting has been read in the hour that is not over yet. The point's time says so.",
    tags={},
    fields={"jobs_hidden": HOURS.fields["jobs_hidden"]},
    rollup=None,
    metrics=None,
)
