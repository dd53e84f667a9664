"""What attribution writes. Jobs are fields, so the series do not grow with them."""

from exporter.core.points import Field, Kind, Measurement

_VIEW = "`head` or `node`, or what `view` says. Two views may both tell of one GPU: never sum across them."
_GPU_TAGS = {"node": "The node.", "idx": "Slurm's index of the GPU on that node, its `IDX`.", "view": _VIEW}

_JOB = {
    "job": Field(str, "The job as squeue shows it: `7`, `7_3` or `7+1`."),
    "user": Field(str, "Its user. Under PrivateData, only with `per_user = true`."),
    "account": Field(str, "Its account."),
    "partition": Field(str, "Its partition."),
    "job_start": Field(int, "When this run of it began.", "epoch s"),
    "job_gpus": Field(int, "The GPUs that it holds on all its nodes."),
}
_INSTANT = "The part of `idle_seconds` that rests on one instant a round, which can miss bursts."


def _period(kind: Kind) -> dict[str, Field]:
    return {
        "since": Field(
            float, "The start of the period that the next five cover. It ends at the point's time.", "epoch s"
        ),
        "seen_seconds": Field(
            float, "The time in the period for which the GPU's utilization is known.", "s", kind=kind
        ),
        "idle_seconds": Field(float, "The part of that in which it was idle.", "s", kind=kind),
        "instant_idle_seconds": Field(float, _INSTANT, "s", kind=kind),
        "energy": Field(float, "The energy that it used in the period.", "J", kind=kind),
        "energy_estimated": Field(float, "The part of that which was integrated from power.", "J", kind=kind),
    }


JOB = Measurement(
    "gpu_job",
    "Each allocated GPU, in every round that has a list of jobs. One that its job has left gets one closing point, "
    "in state `free`.",
    tags=_GPU_TAGS,
    fields={
        "state": Field(
            str,
            "`busy`, `quiet` (not yet for long enough), `idle` or `free`; or, with no one blamed, "
            "`unknown`, `ambiguous` or `shared`.",
        ),
        "reason": Field(str, "Why it is unknown, ambiguous or shared."),
        "idle": Field(int, "1 if it is known to be idle, else 0."),
        "idle_for": Field(float, "How long it has been idle, from when it fell quiet. 0 unless it is idle.", "s"),
        **_JOB,
        "uuid": Field(str, "The card, as in the `uuid` tag of the other GPU measurements."),
        "utilization": Field(float, "The mean of its samples.", "%"),
        "samples": Field(int, "The samples behind `utilization`. 1 is a single instant."),
        "memory_used": Field(int, "Memory in use.", "bytes"),
        "power_draw": Field(float, "Power.", "W"),
        "processes": Field(int, "Compute processes on the card."),
        **_period(Kind.COUNTER),
    },
)

SUMMARY = Measurement(
    "gpu_job_summary",
    "What a job did with one GPU over a period of about six hours, or until it let go. Periods of one series do not "
    "overlap, so their figures add up. `waste` reads these.",
    tags=_GPU_TAGS,
    fields={**_JOB, **_period(Kind.DELTA)},
    event=True,
)

STRAY = Measurement(
    "gpu_stray",
    "A card that no job holds and that has processes. When they have gone, it gets one closing zero.",
    tags={"node": "The node.", "uuid": "The card."},
    fields={
        "processes": Field(int, "Compute processes on the card."),
        "pid": Field(int, "The first of them."),
        "job": Field(str, "The job that this process is part of, if any: one that was not given this card."),
        "memory_used": Field(int, "Memory in use.", "bytes"),
        "utilization": Field(float, "Utilization.", "%"),
    },
)

_TOTAL_TAGS = {"reporter": "The node that wrote this, or the host that read many.", "view": _VIEW}
_TOTAL = {
    "allocated": Field(int, "GPUs held by jobs."),
    "busy": Field(int, "Those that are at or above `idle_below`."),
    "idle": Field(int, "Those that have been below it for `idle_after`."),
    "unknown": Field(int, "Those that are unknown, ambiguous or shared. The rest are quiet."),
    "allocated_seconds": Field(
        float, "`allocated` times the time since the last round: it can be summed.", "GPU s", kind=Kind.DELTA
    ),
    "busy_seconds": Field(
        float, "The same for `busy`, by the share of its readings since then that were busy.", "GPU s", kind=Kind.DELTA
    ),
    "unknown_seconds": Field(float, "The same for `unknown`.", "GPU s", kind=Kind.DELTA),
    "idle_seconds": Field(
        float,
        "Idle time found since the last round: its sum is that of `waste`. A GPU that has just become idle adds the "
        "whole `idle_after` for which it has been quiet.",
        "GPU s",
        kind=Kind.DELTA,
    ),
    "instant_idle_seconds": Field(float, _INSTANT, "GPU s", kind=Kind.DELTA),
    "energy": Field(float, "The energy that they used since their last reading.", "J", kind=Kind.DELTA),
    "energy_estimated": Field(float, "The part of that which was integrated from power.", "J", kind=Kind.DELTA),
}
_CLOSING = "on the nodes that the reporter reads. One that has left gets one closing zero."

USER = Measurement(
    "gpu_jobs_user", f"A user's GPUs {_CLOSING}", tags={"user": "The user.", **_TOTAL_TAGS}, fields=_TOTAL
)
ACCOUNT = Measurement(
    "gpu_jobs_account", f"An account's GPUs {_CLOSING}", tags={"account": "The account.", **_TOTAL_TAGS}, fields=_TOTAL
)
PARTITION = Measurement(
    "gpu_jobs_partition",
    f"A partition's GPUs {_CLOSING}",
    tags={"partition": "The jobs' partition.", **_TOTAL_TAGS},
    fields=_TOTAL,
)
ALL = Measurement(
    "gpu_jobs_all",
    "All allocated GPUs on the nodes that the reporter reads, in every round.",
    tags=_TOTAL_TAGS,
    fields={
        **_TOTAL,
        "ambiguous": Field(int, "The unknown ones whose card cannot be told from Slurm's index."),
        "shared": Field(int, "The unknown ones that several jobs use."),
        "stray": Field(int, "Cards that no job holds and that have processes. Absent if no process can be seen."),
        "jobs_unanswered": Field(int, "Jobs that may hold GPUs, and whose detail Slurm has not given yet."),
    },
)
