"""The measurements of job attribution. Job ids are fields, so the number of series does not grow with the jobs."""

from exporter.core.points import Field, Kind, Measurement, Metrics, Rollup

_VIEW = "`head`, `node` or the value of `gpu.jobs.view`. Never sum across views: they may report the same GPU."
_GPU_TAGS = {"node": "The node.", "idx": "Slurm's index of the GPU on that node, its `IDX`.", "view": _VIEW}

_JOB = {
    "job": Field(str, "The job as squeue shows it: `7`, `7_3` or `7+1`."),
    "user": Field(str, "The job's user. With PrivateData, only with `per_user = true`."),
    "account": Field(str, "The job's account."),
    "partition": Field(str, "The job's partition."),
    "job_start": Field(int, "When this run of the job started.", "epoch s"),
    "job_gpus": Field(int, "GPUs that the job holds on all its nodes."),
}
_UUID = Field(str, "The card, as in the `uuid` tag of the other GPU measurements, or a MIG instance's `mig_uuid`.")
_INSTANT = "The part of `idle_seconds` that is based on one sample per round, which can miss short bursts of work."
_WAIT = {
    "waiting_since": Field(
        float,
        "Since when the GPU has spun or has run no kernel. Only for a job on several nodes, once that has lasted for "
        "`stalled_after`. It says nothing of the job's other GPUs, which may be working.",
        "epoch s",
    ),
    "spinning": Field(int, "With `waiting_since`: 1 if the GPU has spun, 0 if it has run no kernel."),
    "stalled_after": Field(float, "With `waiting_since`: the exporter's `stalled_after`.", "s"),
}


def _period(kind: Kind) -> dict[str, Field]:
    return {
        "since": Field(float, "The start of the period, which ends at the point's time.", "epoch s"),
        "seen_seconds": Field(float, "Time in the period for which the GPU's utilization is known.", "s", kind=kind),
        "idle_seconds": Field(float, "The part of `seen_seconds` in which the GPU was idle.", "s", kind=kind),
        "instant_idle_seconds": Field(float, _INSTANT, "s", kind=kind),
        "energy": Field(float, "Energy that the GPU used in the period.", "J", kind=kind),
        "energy_estimated": Field(float, "The part of `energy` that was estimated from power.", "J", kind=kind),
        "stalled_seconds": Field(
            float,
            "The part of `seen_seconds` in which `stalled` held. Absent if the readings lack the evidence.",
            "s",
            kind=kind,
        ),
        "utilization_seconds": Field(
            float, "Utilization times the seen time. Divide it by `seen_seconds` for the mean.", "% s", kind=kind
        ),
        "memory_peak": Field(int, "The most memory in use in the period.", "bytes", kind=Kind.PEAK),
        "memory_total": Field(int, "All memory of the card or MIG instance.", "bytes", kind=Kind.STATE),
    }


JOB = Measurement(
    "gpu_job",
    "Each allocated GPU, in every round that has a job list. A released GPU gets one last point with state `free`.",
    tags=_GPU_TAGS,
    fields={
        "state": Field(
            str,
            "`busy`, `quiet` (unused for less than `idle_after`), `idle` or `free`. If its use cannot be attributed: "
            "`unknown`, `ambiguous` or `shared`.",
        ),
        "reason": Field(str, "Why the state is unknown, ambiguous or shared."),
        "idle": Field(int, "1 if the GPU is known to be idle, else 0."),
        "idle_for": Field(float, "Time since the GPU became quiet if it is idle, else 0.", "s", kind=Kind.PEAK),
        "stalled": Field(
            int,
            "1 if the job is suspected to hang, else 0: for `stalled_after`, this GPU has had high utilization with "
            "memory traffic and power near rest, and no GPU of the job has worked. Only an exporter that reads all "
            "the job's GPUs writes 1.",
        ),
        "stalled_for": Field(
            float, "Time since a GPU of the job last worked if this one is stalled, else 0.", "s", kind=Kind.PEAK
        ),
        **_WAIT,
        **_JOB,
        "uuid": _UUID,
        "utilization": Field(float, "Mean utilization over the samples.", "%"),
        "samples": Field(int, "The number of samples in `utilization`."),
        "memory_used": Field(int, "Memory in use.", "bytes"),
        "memory_utilization": Field(float, "Mean share of time with memory traffic.", "%"),
        "power_draw": Field(float, "Power draw.", "W"),
        "power_limit": Field(float, "The power limit in force.", "W"),
        "sm_activity": Field(float, "The share of the streaming multiprocessors that were busy. GPM only.", "%"),
        "tensor_activity": Field(float, "The share of time with tensor operations. GPM only.", "%"),
        "dram_activity": Field(float, "The share of the memory bandwidth in use. GPM only.", "%"),
        "processes": Field(int, "Compute processes on the card."),
        **_period(Kind.COUNTER),
    },
    # Only what a job's time lines need. Its totals are in the summaries, and its cards' peaks in `gpu_card`.
    rollup=Rollup(
        (
            *("job", "job_start", "idle", "stalled_for", "stalled_seconds", "waiting_since", "utilization"),
            *("memory_used", "memory_utilization", "power_draw", "sm_activity", "tensor_activity"),
        ),
        per="job",
        without_peak=("idle", "utilization", "memory_utilization", "power_draw", "sm_activity", "tensor_activity"),
    ),
    metrics=Metrics(
        without=(
            *_WAIT,
            *_period(Kind.COUNTER),
            "memory_utilization",
            "power_draw",
            "power_limit",
            "sm_activity",
            "tensor_activity",
            "dram_activity",
            "processes",
        ),
        labels=("user", "account", "partition", "uuid"),
    ),
)


def _excerpt(name: str, which: str, fields: str) -> Measurement:
    meaning = (
        f"A part of `gpu_job`, for each GPU that is {which}, so that a list of those need not read all GPUs. "
        "When that ends, the GPU gets one more point."
    )
    kept = {field: JOB.fields[field] for field in fields.split()}
    return Measurement(name, meaning, tags=_GPU_TAGS, fields=kept, rollup=None, metrics=None)


JOB_IDLE = _excerpt("gpu_job_idle", "idle", "idle_for job user")
JOB_STALLED = _excerpt(
    "gpu_job_stalled", "stalled", "stalled_for job user account utilization memory_utilization power_draw power_limit"
)

SUMMARY = Measurement(
    "gpu_job_summary",
    "A job's use of one GPU over about six hours, or until the job released it. The periods of one series do not "
    "overlap, so their values can be summed. `waste` reads this measurement.",
    tags=_GPU_TAGS,
    fields={**_JOB, "uuid": _UUID, **_period(Kind.DELTA)},
    event=True,
)

WAIT = Measurement(
    "gpu_job_wait",
    "A long stretch in which one GPU of a job on several nodes did no work, up to the point's time. It is written "
    "when the stretch ends, and with each summary while it lasts. `waste` finds a stall where the stretches of all "
    "the job's GPUs overlap.",
    tags=_GPU_TAGS,
    fields={"job": _JOB["job"], "job_start": _JOB["job_start"], **_WAIT},
    event=True,
)

STRAY = Measurement(
    "gpu_stray",
    "A card that has processes but is not allocated to a job. When they end, it gets one closing zero.",
    tags={"node": "The node.", "uuid": "The card."},
    fields={
        "processes": Field(int, "Compute processes on the card."),
        "card_index": Field(int, "The card's number on its node, as in nvidia-smi.", kind=Kind.STATE),
        "pid": Field(int, "The lowest process id.", kind=Kind.STATE),
        "job": Field(str, "The job of that process, if any. This card was not allocated to it."),
        "memory_used": Field(int, "Memory in use.", "bytes"),
        "utilization": Field(float, "Utilization.", "%"),
    },
)

_TOTAL_TAGS = {"reporter": "The host whose exporter wrote this point.", "view": _VIEW}
_TOTAL = {
    "allocated": Field(int, "GPUs held by jobs."),
    "busy": Field(int, "Allocated GPUs with a utilization of at least `idle_below`."),
    "idle": Field(int, "Allocated GPUs that have been below `idle_below` for `idle_after`."),
    "stalled": Field(int, "Busy GPUs that are `stalled` in `gpu_job`."),
    "unknown": Field(int, "Allocated GPUs that are unknown, ambiguous or shared. The rest are quiet."),
    "allocated_seconds": Field(float, "`allocated` times the time since the last round.", "GPU s", kind=Kind.DELTA),
    "busy_seconds": Field(
        float, "Busy time since the last round, by the share of the readings that were busy.", "GPU s", kind=Kind.DELTA
    ),
    "unknown_seconds": Field(float, "`unknown` times the time since the last round.", "GPU s", kind=Kind.DELTA),
    "idle_seconds": Field(
        float,
        "Idle time found since the last round. Its sum equals the idle time in `waste`. A GPU that has just become "
        "idle adds the whole `idle_after` for which it has been quiet.",
        "GPU s",
        kind=Kind.DELTA,
    ),
    "instant_idle_seconds": Field(float, _INSTANT, "GPU s", kind=Kind.DELTA),
    "stalled_seconds": Field(
        float,
        "Stalled time found since the last round. A GPU that has just become stalled adds the whole `stalled_after`.",
        "GPU s",
        kind=Kind.DELTA,
    ),
    "energy": Field(float, "Energy that the GPUs used since their last reading.", "J", kind=Kind.DELTA),
    "energy_estimated": Field(float, "The part of `energy` that was estimated from power.", "J", kind=Kind.DELTA),
}
_CLOSING = "on the nodes that the reporter reads. When none are left, the series gets one closing zero."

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
        "ambiguous": Field(int, "Unknown GPUs whose Slurm index cannot be matched to a card."),
        "shared": Field(int, "Unknown GPUs that several jobs use."),
        "stray": Field(int, "Unallocated cards that have processes. Absent if the source reports no processes."),
        "jobs_unanswered": Field(int, "Jobs that may hold GPUs, but whose details Slurm has not returned yet."),
    },
)

CLUSTER = Measurement(
    "gpu_jobs_cluster",
    "A part of `gpu_jobs_all`, in one series for all exporters, like `gpu_cluster`. Divide two sums for a share.",
    tags={"view": _VIEW},
    fields={name: Field(int, _TOTAL[name].meaning, kind=Kind.DELTA) for name in ("allocated", "busy", "idle")},
    metrics=None,
)

MAX_IDLE_JOBS = 20
IDLE = Measurement(
    "gpu_jobs_idle",
    f"Each user's jobs that hold idle GPUs, up to {MAX_IDLE_JOBS}. It is made for alerts, which can read only tags "
    "and numbers. A series that ends gets one closing zero.",
    tags={
        "user": "The user. Absent if user names are not exported, or `gpu.jobs.totals` leaves users out.",
        "slot": "A number from 1 that tells the user's jobs apart. A job keeps it for as long as it has an idle GPU.",
        **_TOTAL_TAGS,
    },
    fields={
        "job_id": Field(
            int, "The job's own id, as `scontrol show job` takes it. Each array task has one.", kind=Kind.STATE
        ),
        "idle_gpus": Field(int, "The job's idle GPUs on the nodes that the reporter reads."),
        "idle_for": Field(float, "The longest that one of them has been idle.", "s", kind=Kind.PEAK),
    },
    rollup=None,
)
