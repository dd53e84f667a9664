"""Are the GPUs healthy, and who holds some without using them?"""

from tools.grafana.board import board, one_of
from tools.grafana.influxql import buckets, chosen, each, in_range, latest, picked, subquery
from tools.grafana.panels import ANY_IS_BAD, ANY_IS_ODD, FEW_STEPS, PLAIN, Column, Levels, Panel, figure, graph, listing

_NODE = Column('"node"', opens=("gpus", "node"))
_FILE_MINUTES = 10  # the `files` source stamps a card's points with their file's time
_HOT = 80
# The lesser of the two: a GPU that becomes idle brings its quiet time with it, which may lie before the time range.
_IDLE = '("idle_seconds" + "allocated_seconds" - abs("idle_seconds" - "allocated_seconds")) / 2'
_VIEWS = "Where the head node and the GPU nodes both report, the larger figure is shown."


def troubled() -> Panel:
    return figure(
        "GPU nodes with problems",
        "Nodes with a lost, missing or faulty card or driver, and nodes that could not be read.",
        'count("ok") - sum("ok")',
        latest("gpu_node", "state ok", by="node"),
        levels=ANY_IS_BAD,
    )


def _now(title: str, description: str, field: str, levels: Levels = PLAIN) -> Panel:
    views = subquery(each("sum", field), latest("gpu_jobs_all", field, by="reporter view"), by="view")
    return figure(title, f"{description} {_VIEWS}", f'max("{field}")', views, levels=levels)


def _spent(measurement: str, fields: str, by: str = "") -> str:
    """Summed within a view and never across views, which may report the same GPU."""
    return subquery(each("max", fields), in_range(each("sum", fields), measurement, by=f"{by} view"), by=by)


def _figures() -> list[Panel]:
    return [
        troubled(),
        _now("Allocated GPUs", "Held by jobs now.", "allocated"),
        _now("Idle GPUs", "Held by jobs, and unused for `idle_after` or longer.", "idle", ANY_IS_ODD),
        _now("Used without a job", "Cards that no job holds and that have processes.", "stray", ANY_IS_ODD),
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
    ]


def _offenders() -> list[Panel]:
    fields = "idle_for job user account"
    views = latest("gpu_job", f"idle {fields}", by="node idx view", late=_FILE_MINUTES)
    return [
        listing(
            "Problems",
            "Each GPU node that has a problem now.",
            {"Node": _NODE, "State": "state", "Problem": "problem"},
            latest("gpu_node", "state ok problem", by="node"),
            '"ok" = 0',
            order=["Node"],
            empty="none reported",
        ),
        listing(
            "Idle now",
            "Each GPU that a job holds and has not used for `idle_after` or longer. IDX is Slurm's index.",
            {
                "Node": _NODE,
                "IDX": "idx",
                "Idle for": Column('"idle_for"', "s"),
                "Job": "job",
                "User": "user",
                "Account": "account",
            },
            subquery(picked("max", fields), views, by="node idx"),
            '"idle_for" > 0',
            order=["-Idle for"],
            time="Read",
            empty="none reported",
        ),
    ]


def _waste(tag: str) -> Panel:
    return listing(
        f"Waste by {tag}",
        f"In the time range. `cluster-exporter waste` names the jobs. {_VIEWS}",
        {
            tag.capitalize(): tag,
            "Idle GPU-hours": Column(f"{_IDLE} / 3600", "short"),
            "Held GPU-hours": Column('"allocated_seconds" / 3600', "short"),
            "Idle share": Column(f'{_IDLE} / "allocated_seconds"', "percentunit"),
            "Energy": Column('"energy" / 3600000', "kwatth"),
        },
        _spent(f"gpu_jobs_{tag}", "idle_seconds allocated_seconds energy", by=tag),
        '"allocated_seconds" > 0',
        order=["-Idle GPU-hours"],
    )


def _history() -> list[Panel]:
    shares = {state: f'sum("{state}") / sum("allocated")' for state in ("busy", "idle")}
    return [
        graph(
            "What allocated GPUs do",
            "Shares of the GPUs that jobs hold, as the head node or the GPU nodes see them. "
            "The rest are unknown, or not yet quiet for long enough.",
            buckets(shares, "gpu_jobs_all", by="view"),
            unit="percentunit",
            legend="$col ($tag_view view)",
        )
        .max(1)
        .max_data_points(FEW_STEPS),
        graph(
            "Mean utilization",
            "Of all cards that were read, held or not. Cards in MIG mode have none.",
            buckets({"all cards": 'mean("utilization_mean")'}, "gpu_card"),
            unit="percent",
        )
        .max(100)
        .max_data_points(FEW_STEPS),
        graph(
            "Highest temperature",
            "The peak of the hottest card.",
            buckets({"hottest card": 'max("temperature_peak")'}, "gpu_card"),
            unit="celsius",
        ).max_data_points(FEW_STEPS),
    ]


def _signs() -> list[Panel]:
    slowed = {0: ("no", "text"), 1: ("yes", "red")}
    return [
        listing(
            "Hot or slowed cards",
            f"Cards at {_HOT} °C or more, and cards whose clocks heat or the hardware holds down.",
            {
                "Node": _NODE,
                "Card": "index",
                "Temperature": Column('"temperature_peak"', "celsius"),
                "Slowed by heat": Column('"throttled_thermal"', words=slowed),
                "By hardware": Column('"throttled_hardware"', words=slowed),
            },
            latest(
                "gpu_card", "temperature_peak throttled_thermal throttled_hardware", by="node index", late=_FILE_MINUTES
            ),
            f'("temperature_peak" >= {_HOT} OR "throttled_thermal" = 1 OR "throttled_hardware" = 1)',
            order=["-Temperature"],
            time="Read",
            empty="none reported",
        ),
        listing(
            "Xid events",
            "In the time range. Only a daemon that holds NVML open on the node receives them.",
            {
                "Node": _NODE,
                "UUID": "uuid",
                "Xid": "code",
                "Points at": Column('"critical"', words={0: ("a program", "text"), 1: ("the hardware", "red")}),
                "Events": "events",
            },
            in_range(each("sum", "events") | each("max", "critical"), "gpu_xid", by="node uuid code"),
            order=["-Points at", "-Events"],
            empty="none reported",
        ),
    ]


def _of_cards(title: str, description: str, expression: str, unit: str) -> Panel:
    query = buckets({title: expression}, "gpu_card", chosen("node"), by="index")
    return graph(title, description, query, unit=unit, legend="GPU $tag_index")


def dashboard() -> str:
    return board(
        "gpus",
        "GPUs and waste",
        "Are the GPUs healthy, and who holds some without using them?",
        [one_of("node", "gpu_node", "For the graphs of one node's cards.")],
        [
            _figures(),
            _offenders(),
            [_waste("user"), _waste("account")],
            _signs(),
            "Cards of $node",
            [
                _of_cards(
                    "Utilization", "The share of time with a kernel running.", 'mean("utilization_mean")', "percent"
                ),
                _of_cards("Memory", "The most in use.", 'max("memory_used_peak")', "bytes"),
                _of_cards("Temperature", "The core's peak.", 'max("temperature_peak")', "celsius"),
                _of_cards("Power", "The mean draw.", 'mean("power_mean")', "watt"),
            ],
            "All cards",
            _history(),
        ],
    )
