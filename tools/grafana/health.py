"""Is every exporter collecting, and does all of it arrive?"""

from tools.grafana.board import board, one_of
from tools.grafana.influxql import (
    IN_CLUSTER,
    REMEMBERED,
    buckets,
    chosen,
    ending,
    heard,
    in_range,
    latest,
    picked,
    recent,
    subquery,
)
from tools.grafana.panels import ANY_IS_BAD, FEW_STEPS, Column, Panel, figure, graph, listing, moment

_HOST = Column('"host"', opens=("health", "host"))
_COLLECTORS = latest("exporter_collector", "ok last_error last_success", by="host collector room")


def _growth(title: str, description: str, *counters: str) -> Panel:
    grown = " + ".join(f'last("{counter}") - first("{counter}")' for counter in counters)
    hosts = in_range({"grown": grown}, "exporter_delivery", by="host")
    # The counters start again if a host loses its state.
    return figure(title, description, 'sum("grown")', hosts, '"grown" >= 0', levels=ANY_IS_BAD)


def _figures() -> list[Panel]:
    hosts = heard("exporter_process", "threads", IN_CLUSTER, ever=ending(REMEMBERED), lately=recent(), by="host")
    return [
        figure(
            "Exporters reporting",
            "Hosts whose exporter has reported recently.",
            'count("threads")',
            latest("exporter_process", "threads", by="host"),
            absent=("none", "red"),
        ),
        figure(
            "Exporters silent",
            "Hosts that reported in the last two days, but not lately. A node that is powered down is one.",
            'sum("silent")',
            hosts,
            levels=ANY_IS_BAD,
        ),
        figure(
            "Collectors failing",
            "Collectors whose source did not answer in their last round.",
            'count("ok") - sum("ok")',
            _COLLECTORS,
            levels=ANY_IS_BAD,
        ),
        figure(
            "Oldest backlog",
            "How long points have waited in any spool. An exporter that cannot reach InfluxDB is silent instead.",
            'max("backlog_age")',
            latest("exporter_delivery", "backlog_age", by="host"),
            unit="s",
            levels={None: "green", 120: "orange"},
        ),
        _growth("Points refused", "By InfluxDB, in the time range. `cluster-exporter spool` says why.", "refused"),
        _growth(
            "Points lost", "For lack of disk space or in damaged spool files, in the time range.", "evicted", "damaged"
        ),
    ]


def _troubles() -> list[Panel]:
    return [
        listing(
            "Failing collectors",
            "Each collector whose last round failed.",
            {
                "Host": _HOST,
                "Collector": "collector",
                "Room": "room",
                "Error": "last_error",
                "Last success": moment("last_success"),
            },
            _COLLECTORS,
            '"ok" = 0',
            order=["Host"],
            empty="none reported",
        ),
        listing(
            "Delivery problems",
            "Each host that has a backlog, keeps refused points, or failed in its last attempt.",
            {
                "Host": _HOST,
                "Waiting": "backlog_points",
                "Oldest": Column('"backlog_age"', "s"),
                "Set aside": "set_aside",
                "Last error": "last_error",
            },
            latest("exporter_delivery", "backlog_points backlog_age set_aside ok last_error", by="host"),
            '("backlog_age" > 0 OR "set_aside" > 0 OR "ok" = 0)',
            order=["-Waiting"],
            empty="none reported",
        ),
    ]


def _one_host() -> list[Panel]:
    here = chosen("host")
    return [
        graph(
            "Round time",
            "The longest. A round that outlasts the interval causes the next to be skipped.",
            buckets({"longest": 'max("duration")'}, "exporter_collector", here, by="collector"),
            unit="s",
            legend="$tag_collector",
        ),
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
        )
        .max(1)
        .max_data_points(FEW_STEPS),
        graph(
            "Backlog",
            "The most points that waited on any host. An outage shows here once it is over.",
            buckets({"points": 'max("backlog_points")'}, "exporter_delivery"),
        ).max_data_points(FEW_STEPS),
    ]


def dashboard() -> str:
    hosts = listing(
        "Hosts",
        "Each exporter of the last two days. The longest silent comes first.",
        {"Host": _HOST, "Version": "version", "Memory": Column('"memory"', "bytes")},
        subquery(picked("last", "memory version"), "exporter_process", IN_CLUSTER, ending(REMEMBERED), by="host"),
        order=["Last heard"],
        time="Last heard",
    )
    return board(
        "health",
        "Exporter health",
        "Is every exporter collecting, and does all of it arrive?",
        [one_of("host", "exporter_process", "For the graphs of one host.")],
        [_figures(), [hosts, *_troubles()], "Host $host", _one_host(), "All hosts", _all_hosts()],
    )
