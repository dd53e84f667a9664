"""How long do jobs wait, why, and whose are they?"""

from tools.grafana.board import board, one_of
from tools.grafana.influxql import chosen, each, latest
from tools.grafana.links import Target
from tools.grafana.panels import FEW_STEPS, Panel, figure, graph
from tools.grafana.tables import NONE, Column, listing, name, number, text
from tools.grafana.time_range import buckets, in_range

_HERE = chosen("scope", "partition")
_KINDS = {
    "backlog": "blue",
    "limited": "orange",
    "throttled": "yellow",
    "dependent": "purple",
    "deferred": "green",
    "held": "gray",
}
_OWNED = {
    "Running": "running_jobs",
    "CPUs": "running_cpus",
    "GPUs": "running_gpus",
    "Pending": "pending_jobs",
    "CPUs wanted": "pending_cpus",
    "GPUs wanted": "pending_gpus",
}


def running(where: str) -> Panel:
    description = "Jobs that run now. Each array task is one."
    return figure("Running jobs", description, '"running_jobs"', latest("slurm_queue", "running_jobs", where))


def backlog(where: str) -> Panel:
    description = "Pending jobs that would start now if there were capacity."
    return figure("Job backlog", description, '"backlog_jobs"', latest("slurm_queue", "backlog_jobs", where))


def wait(title: str, field: str, where: str) -> Panel:
    description = "Of the jobs in the backlog, counted from when they became eligible. A dash without a backlog."
    source = latest("slurm_wait", f"waiting_jobs {field}", where)
    return figure(title, description, f'"{field}"', source, unit="s", absent=("-", "gray"))


def _figures() -> list[Panel]:
    return [
        running(_HERE),
        backlog(_HERE),
        wait("Median wait", "waiting_median", _HERE),
        wait("Longest wait", "waiting_max", _HERE),
        figure(
            "Blocked jobs",
            "Pending jobs that more capacity would not start: held, over a limit, or waiting for a job or a time.",
            '"pending_jobs" - "backlog_jobs"',
            latest("slurm_queue", "pending_jobs backlog_jobs", _HERE),
        ),
        figure(
            "Job counts",
            "Too low: PrivateData hides jobs from the exporter. Let it ask as root, SlurmUser or a Slurm operator.",
            '"jobs_hidden"',
            latest("slurm_snapshot", "jobs_hidden"),
            words={0: ("complete", "green"), 1: ("too low", "red")},
            opens=Target("health", "Slurm data"),
        ),
    ]


def _waiting() -> list[list[Panel]]:
    waits = {
        "backlog, median": 'mean("waiting_median")',
        "backlog, longest": 'max("waiting_max")',
        "just started, median": 'mean("started_median")',
    }
    pending = graph(
        "Pending jobs",
        "By obstacle. Only the backlog waits for capacity; limited jobs are over a QOS or account limit, "
        "and throttled ones over their array's.",
        buckets({kind: f'mean("{kind}_jobs")' for kind in _KINDS}, "slurm_queue", _HERE),
        stacked=True,
        many=True,
        colours=_KINDS,
    )
    reasons = listing(
        "Reasons",
        "Slurm's reasons for the jobs that are pending now, and what those ask for.",
        {"Reason": text("reason")} | {title: number(title.lower(), width=85) for title in ("Jobs", "CPUs", "GPUs")},
        latest("slurm_pending", "jobs cpus gpus", _HERE, by="reason"),
        '"jobs" > 0',
        order=["-Jobs"],
        empty=NONE,
        height=9,
    )
    history = graph(
        "Waits",
        "Since the jobs became eligible. A line has a gap where there was no such job.",
        buckets(waits, "slurm_wait", _HERE),
        unit="s",
        many=True,
    )
    return [[pending, reasons], [history.height(7)]]


def _owners(tag: str, note: str) -> Panel:
    return listing(
        f"{tag.capitalize()}s",
        f"Each {tag} that has jobs now, in the whole cluster. {note}",
        {tag.capitalize(): name(tag, "queue" if tag == "user" else None, "scope partition"), **_OWNED},
        latest(f"slurm_{tag}", " ".join(_OWNED.values()), by=tag),
        '("running_jobs" > 0 OR "pending_jobs" > 0)',
        order=["-CPUs"],
        empty=NONE,
        height=8,
    )


def _top_users(title: str, what: str) -> Panel:
    # A mean would leave out the time in which a user has no jobs. With the closing zeros, the last points add up.
    return graph(
        f"Top users by {title}",
        "What each user's jobs hold at the end of each step, in the whole cluster. The legend starts with the highest.",
        buckets({"held": f'last("running_{what}")'}, "slurm_user", by="user"),
        legend="$tag_user",
        values="lastNotNull max",
        ranked=True,
        stacked=True,
        many=True,
        empty=NONE,
    ).max_data_points(4 * FEW_STEPS)


def _of_user(title: str, what: str) -> Panel:
    # A user without jobs has no points, which a mean would leave out.
    peaks = {"held": f'max("running_{what}")', "wanted": f'max("pending_{what}")'}
    description = "The most at each time, in the whole cluster. There is a gap while the user has no jobs."
    query = buckets(peaks, "slurm_user", chosen("user"))
    return graph(f"{title} of $user", description, query, many=True).height(6)


def _controller() -> list[list[Panel]]:
    events = {kind: f'sum("jobs_{kind}_increase")' for kind in ("submitted", "started", "completed")}
    depths = {"backfill's queue": 'mean("backfill_queue")', "examined by backfill": 'mean("backfill_depth")'}
    return [
        [
            graph(
                "Job events",
                "How many there were in each step of the graph. Steps grow with the time range, and the last is not "
                "over.",
                buckets(events, "slurm_scheduler"),
                values="sum",
            ).max_data_points(FEW_STEPS),
            graph(
                "Scheduler depth",
                "The jobs in the last cycle of backfill. Where it examines fewer than its queue has, it stops early: "
                "see bf_max_job_test and bf_max_time.",
                buckets(depths, "slurm_scheduler"),
            ),
        ],
        [
            graph(
                "Scheduler cycles",
                "The longest of the cycles that were seen.",
                buckets({kind: f'max("{kind}_cycle_last")' for kind in ("main", "backfill")}, "slurm_scheduler"),
                unit="s",
            ).height(8),
            graph(
                "Controller queues",
                "Messages that wait, at their peak. Those for slurmdbd pile up while it is down.",
                buckets({"for nodes": 'max("agent_queue")', "for slurmdbd": 'max("dbd_queue")'}, "slurm_scheduler"),
            )
            .axis_soft_max(10)
            .height(8),
        ],
    ]


def dashboard() -> str:
    requests = listing(
        "Requests",
        "What the controller was asked in the time range, and how long that took it.",
        {
            "Type": text("rpc"),
            "Calls": number("calls_increase", width=100),
            "Time spent": Column('"seconds_increase"', "s", 120, decimals=1),
        },
        in_range(each("sum", "calls_increase seconds_increase"), "slurm_rpc", by="rpc"),
        '"calls_increase" > 0',
        order=["-Time spent"],
    )
    licences = listing(
        "Licences",
        "The licences that Slurm hands out, now.",
        {"Licence": text("license")} | {title: number(title.lower(), width=85) for title in ("Total", "Used", "Free")},
        latest("slurm_license", "total used free", by="license"),
        order=["Licence"],
        empty=NONE,
    )
    return board(
        "queue",
        "Queue and users",
        "How long do jobs wait, why, and whose are they?",
        [
            one_of("scope", "slurm_queue", "The whole cluster, a partition, or a group of partitions."),
            one_of("partition", "slurm_queue", "Which partition or group.", chosen("scope")),
            one_of("user", "slurm_user", "For the graphs of one user."),
        ],
        [
            _figures(),
            *_waiting(),
            "Users and accounts, in the whole cluster",
            [_top_users("CPUs", "cpus"), _top_users("GPUs", "gpus")],
            [
                _owners("user", "Empty with `per_user = false`, and by default under PrivateData."),
                _owners("account", "Empty with `per_account = false`."),
            ],
            [_of_user("CPUs", "cpus"), _of_user("GPUs", "gpus")],
            "The controller",
            *_controller(),
            [requests, licences],
        ],
    )
