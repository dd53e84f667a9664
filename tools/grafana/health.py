"""Is every exporter collecting, and does all of it arrive?"""

from grafana_foundation_sdk.builders.common import ReduceDataOptions
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig

from tools.grafana import silence
from tools.grafana.board import board, one_of
from tools.grafana.influxql import NOW, REMEMBERED, chosen, latest, not_ok, subquery, union
from tools.grafana.links import Target
from tools.grafana.panels import ANY_IS_BAD, FEW_STEPS, Panel, Query, figure, graph
from tools.grafana.tables import NONE, YES_IS_BAD, Column, listing, moment, name, number, state, text
from tools.grafana.time_range import buckets, in_range, outermost

SILENT, FAILING, DELIVERY = (Target("health", one) for one in ("Silent now", "Failing collectors", "Delivery problems"))
_HOST = name("host", "health")
_COLLECTOR = "host collector room"
_WINDOWS = NOW, REMEMBERED
_SILENT = union(
    subquery({"name": '"host"', "silent": '"silent"'}, silence.exporters(_WINDOWS)),
    subquery({"name": '"node"', "silent": '"silent"'}, silence.gpu_nodes(_WINDOWS)),
    subquery(
        {"name": '"node"', "silent": '"gpus_total" * 0'},
        silence.in_slurm(_WINDOWS),
        silence.EXCUSED,
        '"gpus_total" > 0',
    ),
)
_WHO = (
    "Exporters of Slurm or rooms, and GPU nodes, that reported in the last two days but not lately. "
    "A node that Slurm has powered down or taken out of service does not count."
)


def _lowest_by_host(*fields: str) -> DataTransformerConfig:
    lowest = {field: {"operation": "aggregate", "aggregations": ["min"]} for field in fields}
    return DataTransformerConfig(
        "groupBy", options={"fields": {"Host": {"operation": "groupby", "aggregations": []}} | lowest}
    )


def silent(opens: Target) -> Panel:
    panel = figure("Silent hosts", _WHO, '"silent"', _SILENT, levels=ANY_IS_BAD, opens=opens)
    rows = Query(outermost({"Host": '"name"', "silent": '"silent"'}, _SILENT), "table", alias="")
    added = ReduceDataOptions().calcs(["sum"]).values(False)
    return panel.targets([rows]).with_transformation(_lowest_by_host("silent")).reduce_options(added)


def _silent_now() -> Panel:
    columns: dict[str, str | Column] = {"Host": text("name"), "silent": "silent"}
    panel = listing("Silent now", _WHO, columns, _SILENT, order=["Last heard"], time="Last heard", empty=NONE, height=6)
    is_silent = {"fieldName": "silent (min)", "config": {"id": "equal", "options": {"value": 1}}}
    shown = {
        "excludeByName": {"silent (min)": True},
        "indexByName": {"Host": 0, "Time (min)": 1, "silent (min)": 2},
        "renameByName": {"Time (min)": "Last heard"},
    }
    return panel.transformations(
        [
            _lowest_by_host("Time", "silent"),
            DataTransformerConfig("filterByValue", options={"type": "include", "match": "all", "filters": [is_silent]}),
            DataTransformerConfig("organize", options=shown),
        ]
    )


def _grown(*counters: str) -> str:
    return " + ".join(f'last("{counter}") - first("{counter}")' for counter in counters)


def _losses(*fields: str) -> str:
    grown = {"refused": _grown("refused"), "lost": _grown("evicted", "damaged")}
    return in_range({field: grown[field] for field in fields}, "exporter_delivery", by="host")


def _growth(title: str, description: str, field: str) -> Panel:
    # The counters start again if a host loses its state.
    opens = Target("health", "Points not stored")
    return figure(
        title, description, f'sum("{field}")', _losses(field), f'"{field}" >= 0', levels=ANY_IS_BAD, opens=opens
    )


def _figures() -> list[Panel]:
    return [
        figure(
            "Reporting",
            "Hosts whose exporter has reported recently.",
            'count("threads")',
            latest("exporter_process", "threads", by="host"),
            absent=("none", "red"),
            opens=Target("health", "Hosts"),
        ),
        silent(SILENT),
        figure(
            "Collectors failing",
            "Collectors whose source did not answer in their last round.",
            *not_ok(latest("exporter_collector", "ok", by=_COLLECTOR)),
            levels=ANY_IS_BAD,
            opens=FAILING,
        ),
        figure(
            "Oldest unsent",
            "How long points have waited in any spool. An exporter that cannot reach InfluxDB is silent instead.",
            'max("backlog_age")',
            latest("exporter_delivery", "backlog_age", by="host"),
            unit="s",
            levels={None: "green", 120: "orange"},
            opens=DELIVERY,
        ).decimals(0),
        _growth("Points refused", "By InfluxDB, in the time range. `cluster-exporter spool` says why.", "refused"),
        _growth("Points lost", "For lack of disk space or in damaged spool files, in the time range.", "lost"),
    ]


def _stopped() -> list[Panel | tuple[Panel, int]]:
    failing = listing(
        "Failing collectors",
        "Each collector whose last round failed.",
        {
            "Host": _HOST,
            "Collector": text("collector", 110),
            "Room": text("room", 120),
            "Error": text("last_error"),
            "Last success": moment("last_success"),
        },
        latest("exporter_collector", "ok last_error last_success", by=_COLLECTOR),
        '"ok" = 0',
        order=["Host"],
        empty=NONE,
        height=6,
    )
    return [(_silent_now(), 7), failing]


def _delivery() -> list[Panel | tuple[Panel, int]]:
    problems = listing(
        "Delivery problems",
        "Each host that has unsent points, keeps refused ones, or failed in its last attempt.",
        {
            "Host": _HOST,
            "Unsent points": number("backlog_points", width=110),
            "Oldest": Column('"backlog_age"', "s", 100, decimals=1),
            "Set aside": number("set_aside", width=90),
            "Last error": text("last_error"),
        },
        latest("exporter_delivery", "backlog_points backlog_age set_aside ok last_error", by="host"),
        '("backlog_age" > 0 OR "set_aside" > 0 OR "ok" = 0)',
        order=["-Unsent points"],
        empty=NONE,
        height=5,
    )
    losses = listing(
        "Points not stored",
        "Each host whose points were refused or lost in the time range. `cluster-exporter spool` there says why.",
        {"Host": _HOST, "Refused": "refused", "Lost": "lost"},
        _losses("refused", "lost"),
        '("refused" > 0 OR "lost" > 0)',
        order=["-Lost"],
        empty=NONE,
        height=5,
    )
    return [(losses, 7), problems]


def _one_host() -> list[Panel | tuple[Panel, int]]:
    here = chosen("host")
    rounds = graph(
        "Round time",
        "The longest. A round that outlasts the interval causes the next to be skipped.",
        buckets({"longest": 'max("duration")'}, "exporter_collector", here, by="collector"),
        unit="s",
        legend="$tag_collector",
        many=True,
    )
    return [
        (rounds, 12),
        graph(
            "Memory",
            "Resident in the main process, at its peak.",
            buckets({"resident": 'max("memory")'}, "exporter_process", here),
            unit="bytes",
        ),
        graph(
            "CPU time",
            "Used by the main process since it started. It falls at each restart.",
            buckets({"used": 'last("cpu_time")'}, "exporter_process", here),
            unit="s",
            values="max",
        ),
    ]


def _inventory() -> list[Panel]:
    return [
        listing(
            "Hosts",
            "Each exporter of the last two days. The longest silent comes first.",
            {"Host": _HOST, "Version": text("version"), "Memory": number("memory", "bytes")},
            latest("exporter_process", "memory version", by="host", within=REMEMBERED),
            order=["Last heard"],
            time="Last heard",
        ),
        listing(
            "Slurm data",
            "What the last round lacks. If PrivateData hides jobs, let the exporter ask as root, SlurmUser or a Slurm "
            "operator. To report unreadable records, attach what `cluster-exporter capture` writes.",
            {
                "Jobs hidden by PrivateData": state("jobs_hidden", YES_IS_BAD),
                "Unreadable records": number("unreadable", levels={None: "text", 1: "red"}),
                "Failed extra queries": number("extras_failed", levels={None: "text", 1: "orange"}),
            },
            latest("slurm_snapshot", "unreadable jobs_hidden extras_failed"),
            order=[],
        ),
    ]


def _all_hosts() -> list[Panel]:
    return [
        graph(
            "Failed rounds",
            "As a share of all rounds on all hosts.",
            buckets({"failed": '1 - mean("ok")'}, "exporter_collector", by="collector"),
            unit="percentunit",
            legend="$tag_collector",
            many=True,
        )
        .max(1)
        .height(7)
        .max_data_points(FEW_STEPS),
        graph(
            "Unsent points",
            "The most that waited on any host. An outage shows here once it is over.",
            buckets({"points": 'max("backlog_points")'}, "exporter_delivery"),
            many=True,
        )
        .axis_soft_max(100)
        .height(7)
        .max_data_points(FEW_STEPS),
    ]


def dashboard() -> str:
    return board(
        "health",
        "Exporter health",
        "Is every exporter collecting, and does all of it arrive?",
        [one_of("host", "exporter_process", "For the graphs of one host.")],
        [_figures(), _stopped(), _delivery(), "Host $host", _one_host(), "All hosts", _inventory(), _all_hosts()],
    )
