"""How long do jobs wait, why, and whose are they?"""

from tools.grafana.board import board, one_of
from tools.grafana.influxql import buckets, chosen, each, in_range, latest
from tools.grafana.panels import COUNT, Column, Panel, figure, graph, listing

_HERE = chosen("scope", "partition")
_KINDS = ("backlog", "limited", "throttled", "dependent", "deferred", "held")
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
    return figure("Backlog", description, '"backlog_jobs"', latest("slurm_queue", "backlog_jobs", where))


def _wait(title: str, field: str) -> Panel:
    description = "Of the jobs in the backlog, counted from when they became eligible. No data without a backlog."
    return figure(title, description, f'"{field}"', latest("slurm_wait", f"waiting_jobs {field}", _HERE), unit="s")


def _figures() -> list[Panel]:
    return [
        running(_HERE),
        backlog(_HERE),
        _wait("Median wait", "waiting_median"),
        _wait("Longest wait", "waiting_max"),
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
        ),
    ]


def _waiting() -> list[Panel]:
    waits = {
        "backlog, median": 'mean("waiting_median")',
        "backlog, longest": 'max("waiting_max")',
        "just started, median": 'mean("started_median")',
    }
    return [
        graph(
            "Pending jobs",
            "By obstacle. Only the backlog waits for capacity; limited jobs are over a QOS or account limit, "
            "and throttled ones over their array's.",
            buckets({kind: f'mean("{kind}_jobs")' for kind in _KINDS}, "slurm_queue", _HERE),
            stacked=True,
        ),
        listing(
            "Reasons",
            "Slurm's reasons for the jobs that are pending now, and what those ask for.",
            {"Reason": "reason", "Jobs": "jobs", "CPUs": "cpus", "GPUs": "gpus"},
            latest("slurm_pending", "jobs cpus gpus", _HERE, by="reason"),
            '"jobs" > 0',
            order=["-Jobs"],
            empty="none reported",
        ),
        graph(
            "Waits",
            "Since the jobs became eligible. A line has a gap where there was no such job.",
            buckets(waits, "slurm_wait", _HERE),
            unit="s",
        ),
    ]


def _owners(tag: str, note: str) -> Panel:
    name = Column(f'"{tag}"', opens=("queue", "user") if tag == "user" else None)
    return listing(
        f"{tag.capitalize()}s",
        f"Each {tag} that has jobs now, in the whole cluster. {note}",
        {tag.capitalize(): name, **_OWNED},
        latest(f"slurm_{tag}", " ".join(_OWNED.values()), by=tag),
        '("running_jobs" > 0 OR "pending_jobs" > 0)',
        order=["-CPUs"],
        empty="none reported",
    )


def _of_user(title: str, what: str) -> Panel:
    # A user without jobs has no points, which a mean would leave out.
    peaks = {"held": f'max("running_{what}")', "wanted": f'max("pending_{what}")'}
    description = "The most at each time, in the whole cluster. There is a gap while the user has no jobs."
    return graph(f"{title} of $user", description, buckets(peaks, "slurm_user", chosen("user")))


def _controller() -> list[Panel]:
    events = {kind: f'sum("jobs_{kind}_increase")' for kind in ("submitted", "started", "completed")}
    return [
        graph(
            "Job events",
            "How many there were in each step of the graph. Steps grow with the time range, and the last is not over.",
            buckets(events, "slurm_scheduler"),
        ),
        graph(
            "Scheduler cycles",
            "The longest of the cycles that were seen.",
            buckets({name: f'max("{name}_cycle_last")' for name in ("main", "backfill")}, "slurm_scheduler"),
            unit="s",
        ),
        graph(
            "Controller queues",
            "Messages that wait, at their peak. Those for slurmdbd pile up while it is down.",
            buckets({"for nodes": 'max("agent_queue")', "for slurmdbd": 'max("dbd_queue")'}, "slurm_scheduler"),
        ),
    ]


def dashboard() -> str:
    requests = listing(
        "Requests",
        "What the controller was asked in the time range, and how long that took it.",
        {"Type": "rpc", "Calls": Column('"calls_increase"', COUNT), "Time spent": Column('"seconds_increase"', "s")},
        in_range(each("sum", "calls_increase seconds_increase"), "slurm_rpc", by="rpc"),
        '"calls_increase" > 0',
        order=["-Time spent"],
    )
    licences = listing(
        "Licences",
        "The licences that Slurm hands out, now.",
        {"Licence": "license", "Total": "total", "Used": "used", "Free": "free"},
        latest("slurm_license", "total used free", by="license"),
        order=["Licence"],
        empty="none reported",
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
            _waiting(),
            "Users and accounts, in the whole cluster",
            [
                _owners("user", "Empty with `per_user = false`, and by default under PrivateData."),
                _owners("account", "Empty with `per_account = false`."),
            ],
            [_of_user("CPUs", "cpus"), _of_user("GPUs", "gpus")],
            "The controller",
            _controller(),
            [requests, licences],
        ],
    )
