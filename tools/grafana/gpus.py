"""Are the GPUs healthy, and who holds some without using them?"""

from exporter.collectors.gpu.cluster import HOT
from tools.grafana import activity, gpu_node, stalls
from tools.grafana.board import board, one_of
from tools.grafana.gpu_node import DATED
from tools.grafana.influxql import WHOLE_CLUSTER, each, latest, not_ok, picked, subquery, union
from tools.grafana.links import Target
from tools.grafana.long_term import EARLY
from tools.grafana.panels import ANY_IS_BAD, ANY_IS_ODD, COUNT, FEW_STEPS, PLAIN, Levels, Panel, figure, graph
from tools.grafana.tables import JOB, NONE, YES_IS_BAD, Column, duration, listing, name, number, share, state, text
from tools.grafana.time_range import buckets, events, in_range, power

PROBLEMS, IDLE_NOW, XIDS = (Target("gpus", title) for title in ("Problems", "Idle now", "Xid events"))
_HUNG = Target("gpus", "Jobs that may be hung")
_NODE, _CARD = name("node", "gpu-node"), text("index", 90)
# The lesser of the two: a GPU that becomes idle brings its quiet time with it, which may lie before the time range.
_IDLE = '("idle_seconds" + "allocated_seconds" - abs("idle_seconds" - "allocated_seconds")) / 2'
_VIEWS = "Where the head node and the GPU nodes both report, the larger figure is shown."


def troubled(opens: Target) -> Panel:
    return figure(
        "GPU problems",
        "Nodes with a lost, missing or faulty card or driver, and nodes that could not be read.",
        *not_ok(latest("gpu_node", "state ok", by="node")),
        levels=ANY_IS_BAD,
        opens=opens,
    )


def _now(title: str, description: str, field: str, levels: Levels = PLAIN, opens: Target | None = None) -> Panel:
    views = subquery(each("sum", field), latest("gpu_jobs_all", field, by="reporter view"), by="view")
    return figure(title, f"{description} {_VIEWS}", f'max("{field}")', views, levels=levels, opens=opens)


def idle(opens: Target) -> Panel:
    return _now("Idle GPUs", "Held by jobs, and unused for `idle_after` or longer.", "idle", ANY_IS_ODD, opens)


def _spent(measurement: str, fields: str, by: str = "") -> str:
    """Summed within a view and never across views, which may report the same GPU."""
    sums = (in_range(each("sum", field), measurement, by=f"{by} view") for field in fields.split())
    return subquery(each("max", fields), union(*sums), by=by)


def _figures() -> list[Panel | tuple[Panel, int]]:
    strays = Target("gpus", "Cards used without a job")
    return [
        troubled(PROBLEMS),
        _now("Allocated GPUs", "Held by jobs now.", "allocated"),
        (idle(IDLE_NOW), 4),
        _now("Suspected stalls", f"Stalled GPUs now. {stalls.MEANING} {stalls.LIMIT}", "stalled", ANY_IS_ODD, _HUNG),
        _now("Used without a job", "Cards that no job holds and that have processes.", "stray", ANY_IS_ODD, strays),
    ]


def _totals() -> list[Panel]:
    return [
        figure(
            "Idle GPU-hours",
            f"Held and idle in the time range, as `cluster-exporter waste` counts them. {_VIEWS}",
            f"{_IDLE} / 3600",
            _spent("gpu_jobs_all", "idle_seconds allocated_seconds"),
        ).decimals(1),
        figure(
            "Idle share",
            "Of the GPU-hours that jobs held in the time range.",
            f'{_IDLE} / "allocated_seconds"',
            _spent("gpu_jobs_all", "idle_seconds allocated_seconds"),
            unit="percentunit",
        ),
        figure(
            "GPU-hours in suspected stalls",
            f"In the time range. {stalls.MEANING} {stalls.LIMIT} {_VIEWS}",
            '"stalled_seconds" / 3600',
            _spent("gpu_jobs_all", "stalled_seconds"),
        ).decimals(1),
    ]


def _offenders() -> list[Panel | tuple[Panel, int]]:
    fields = "idle_for job user"
    views = latest("gpu_job_idle", fields, by="node idx view", within=DATED)
    problems = listing(
        "Problems",
        "Each GPU node that has a problem now. Nodes that have stopped reporting are on the Health dashboard.",
        {"Node": _NODE, "Problem": text("problem")},
        latest("gpu_node", "state ok problem", by="node"),
        '"ok" = 0',
        order=["Node"],
        empty=NONE,
    )
    idle_now = listing(
        "Idle now",
        "Each GPU that a job holds and has not used for `idle_after` or longer. IDX is Slurm's index.",
        {
            "Node": _NODE,
            "IDX": text("idx", 75),
            "Idle for": duration("idle_for"),
            "Job": JOB,
            "User": text("user"),
        },
        subquery(picked("max", fields), views, by="node idx"),
        '"idle_for" > 0',
        order=["-Idle for"],
        time="Read",
        empty=NONE,
    )
    return [problems, (idle_now, 15)]


def _hung() -> Panel:
    fields = "stalled_for job user account utilization memory_utilization power_draw power_limit"
    views = latest("gpu_job_stalled", fields, by="node idx view", within=DATED)
    return listing(
        "Jobs that may be hung",
        f"Each GPU that is stalled now, with the evidence. {stalls.MEANING} {stalls.LIMIT}",
        {
            "Job": JOB,
            "User": text("user"),
            "Account": text("account"),
            "Node": _NODE,
            "IDX": text("idx", 75),
            "Stalled for": duration("stalled_for", 120),
            "Utilization": Column('"utilization"', "percent", 100, decimals=0),
            "Memory traffic": Column('"memory_utilization"', "percent", 125, decimals=0),
            "Power": Column('"power_draw"', "watt", 80, decimals=0),
            "Power limit": Column('"power_limit"', "watt", 100, decimals=0),
        },
        subquery(picked("max", fields), views, by="node idx"),
        '"stalled_for" > 0',
        order=["-Stalled for"],
        empty=NONE,
        height=6,
    )


def _waste(tag: str) -> Panel:
    return listing(
        f"Waste by {tag}",
        f"In the time range. `cluster-exporter waste` names the jobs. {_VIEWS}",
        {
            tag.capitalize(): name(tag),
            "Idle GPU-hours": Column(f"{_IDLE} / 3600", COUNT, decimals=1),
            "Held GPU-hours": Column('"allocated_seconds" / 3600', COUNT, decimals=1),
            "Idle share": Column(f'{_IDLE} / "allocated_seconds"', "percentunit", 130, decimals=0, bar=True),
            "Energy": Column('"energy" / 3600000', "kwatth", decimals=1),
        },
        _spent(f"gpu_jobs_{tag}", "idle_seconds allocated_seconds energy", by=tag),
        '"allocated_seconds" > 0',
        order=["-Idle GPU-hours"],
    )


def by_type() -> Panel:
    counts = {title: f"gpus_{title.lower()}" for title in ("Total", "Free", "Unusable")}
    return listing(
        "GPUs by type",
        "Slurm's GPUs now. Each MIG profile is a type, and each of its instances counts as one.",
        {"Type": text("gpu_type"), "In use": share("gpus_used", "gpus_usable", 130)}
        | {title: number(field, width=90) for title, field in counts.items()},
        latest("slurm_gpu_type", " ".join([*counts.values(), "gpus_used gpus_usable"]), WHOLE_CLUSTER, by="gpu_type"),
        order=["-Total", "Type"],
        empty=NONE,
    )


def _use() -> list[Panel]:
    shares = {kind: f'sum("{kind}") * 1.0 / sum("allocated")' for kind in ("busy", "idle")}
    return [
        graph(
            "GPUs held, by type",
            "Held by jobs. Each MIG instance counts as one.",
            buckets({"held": 'mean("gpus_used")'}, "slurm_gpu_type", WHOLE_CLUSTER, by="gpu_type"),
            legend="$tag_gpu_type",
            stacked=True,
        ),
        graph(
            "What allocated GPUs do",
            "Shares of the GPUs that jobs hold, as the head node or the GPU nodes see them. "
            "The rest are unknown, or not yet quiet for long enough.",
            buckets(shares, "gpu_jobs_cluster", by="view", cut=EARLY),
            unit="percentunit",
            legend="$col ($tag_view view)",
        )
        .max(1)
        .max_data_points(FEW_STEPS),
    ]


def _means(fields: dict[str, str], count: str = "") -> str:
    """Of all cards. `fields` are by title, and `count` is for those that share one."""
    means = {title: f'sum("{one}_sum") * 1.0 / sum("{count or one}_count")' for title, one in fields.items()}
    return buckets(means, "gpu_cluster", cut=EARLY)


def _work() -> list[Panel]:
    return [
        graph(
            "Mean utilization",
            "Of all cards that were read, held or not. Cards in MIG mode have none.",
            _means({"all cards": "utilization"}),
            unit="percent",
        )
        .max(100)
        .max_data_points(FEW_STEPS),
        graph(
            "Mean activity",
            f"Of the cards that give it, held or not. It shows how much of a card is at work. {activity.NEEDS}",
            _means(activity.FIELDS),
            unit="percent",
            empty=activity.UNREAD,
        )
        .max(100)
        .max_data_points(FEW_STEPS),
    ]


def _heat() -> list[Panel]:
    causes = {"by heat": "thermal", "by the hardware": "hardware", "at the power limit": "power"}
    return [
        graph(
            "Power of all cards",
            "The sum of the mean draws of the cards, as the head node or the GPU nodes read them.",
            power("gpu_cluster_energy", by="view"),
            unit="watt",
            legend="$tag_view view",
        ).max_data_points(FEW_STEPS),
        graph(
            "Highest temperature",
            f"The peak of the hottest card. The line is at {HOT} °C.",
            buckets({"hottest card": 'max("temperature_peak")'}, "gpu_cluster", cut=EARLY),
            unit="celsius",
            limits=gpu_node.LIMITS,
        ).max_data_points(FEW_STEPS),
        graph(
            "Cards throttled",
            "The share of the cards whose clocks are held down. The power limit is usual at full load.",
            _means({title: f"throttled_{cause}" for title, cause in causes.items()}, "throttled"),
            unit="percentunit",
            colours=dict(zip(causes, ("red", "purple", "blue"), strict=True)),
        )
        .axis_soft_max(0.1)
        .max_data_points(FEW_STEPS),
    ]


def _cards(title: str, description: str, columns: dict[str, Column], where: str, order: str) -> Panel:
    fields = " ".join(column.expression.strip('"') for column in columns.values())
    return listing(
        title,
        description,
        {"Node": _NODE, "Card": _CARD, **columns},
        latest("gpu_card_attention", f"samples {fields}", by="node index", within=DATED),
        f"({where})",
        order=[order],
        empty=NONE,
        height=6,
    )


def _signs() -> list[list[Panel | tuple[Panel, int]]]:
    hot = _cards(
        "Hot or slowed cards",
        f"Cards at {HOT} °C or more, and cards whose clocks heat or the hardware holds down.",
        {
            "Temperature": number("temperature_peak", "celsius", 130, levels={None: "text", HOT: "orange"}),
            "Slowed by heat": state("throttled_thermal", YES_IS_BAD),
            "By the hardware": state("throttled_hardware", YES_IS_BAD),
        },
        f'"temperature_peak" >= {HOT} OR "throttled_thermal" = 1 OR "throttled_hardware" = 1',
        "-Temperature",
    )
    ecc = _cards(
        "Memory errors",
        "Cards with ECC errors since the driver was loaded. An uncorrected one needs a reset.",
        {
            "Uncorrected": number("ecc_uncorrected", levels={None: "text", 1: "red"}),
            "Corrected": number("ecc_corrected"),
        },
        '"ecc_uncorrected" > 0 OR "ecc_corrected" > 0',
        "-Uncorrected",
    )
    pcie = _cards(
        "PCIe problems",
        "Cards whose link has fewer lanes than it could, or has had to send packets again.",
        {"Lanes": number("pcie_width"), "Possible": number("pcie_width_max"), "Replays": number("pcie_replays")},
        '"pcie_width" < "pcie_width_max" OR "pcie_replays" > 0',
        "-Replays",
    )
    strays = listing(
        "Cards used without a job",
        "Cards that have processes and that no job holds. Job is that of the process, if it has one.",
        {
            "Node": _NODE,
            "Card": number("card_index", width=60),
            "UUID": text("uuid"),
            "Process": Column('"pid"', "none", 85),
            "Job": JOB,
        },
        latest("gpu_stray", "processes card_index pid job", by="node uuid", within=DATED),
        '"processes" > 0',
        order=["Node"],
        empty=NONE,
        height=6,
    )
    return [[hot, ecc], [pcie, (strays, 13)]]


def _xids() -> Panel:
    by = "node uuid code"
    # A running total, since a sum would lose the time.
    so_far = subquery(each("cumulative_sum", "events critical"), events("events critical", "gpu_xid", by=by), by=by)
    return listing(
        "Xid events",
        "In the time range. Only a daemon that holds NVML open on the node receives them.",
        {
            "Node": _NODE,
            "Card": text("uuid"),
            "Xid": text("code", 90),
            "Points at": Column(
                '"critical" / "critical"', words={0: ("a program", "text"), 1: ("the hardware", "red")}
            ),
            "Events": number("events", width=90),
        },
        subquery(picked("last", "events critical"), so_far, by=by),
        order=["-Points at", "-Latest"],
        time="Latest",
        empty=NONE,
        height=6,
    )


def dashboard() -> str:
    return board(
        "gpus",
        "GPUs and waste",
        "Are the GPUs healthy, and who holds some without using them?",
        [one_of("node", "gpu_node", "For the graphs of one node's cards.")],
        [
            _figures(),
            _totals(),
            _offenders(),
            [_hung()],
            [_waste("user"), _waste("account")],
            "All cards",
            _use(),
            _work(),
            _heat(),
            "Cards that need attention",
            [_xids()],
            *_signs(),
            "Cards of $node",
            *gpu_node.graphs(),
        ],
    )
