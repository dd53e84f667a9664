"""Is every exporter collecting, and does all of it arrive?"""

from tools.grafana.board import any_of, board
from tools.grafana.influxql import (
    IN_CLUSTER,
    REMEMBERED,
    buckets,
    chosen,
    each,
    ending,
    heard,
    in_range,
    latest,
    picked,
    recent,
    subquery,
)
from tools.grafana.panels import ANY_IS_BAD, ANY_IS_ODD, Column, Panel, figure, graph, listing, moment

_HERE = chosen("host")
_HOST = Column('"host"', opens=("health", "host"))
_COLLECTORS = latest("exporter_collector", "ok last_error last_success", _HERE, by="host collector room")


def _growth(title: str, description: str, counters: str) -> Panel:
    steps = in_range(each("non_negative_difference", counters), "exporter_delivery", _HERE, by="host")
    return figure(title, description, " + ".join(each("sum", counters).values()), steps, levels=ANY_IS_BAD)


def _figures() -> list[Panel]:
    hosts = heard("exporter_process", "threads", IN_CLUSTER, _HERE, ever=ending(REMEMBERED), lately=recent(), by="host")
    return [
        figure(
            "Exporters reporting",
            "Hosts whose exporter has been heard from lately.",
            'count("threads")',
            latest("exporter_process", "threads", _HERE, by="host"),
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
            "Points waiting",
            "In the spools. An exporter that cannot reach InfluxDB at all cannot say so: it is silent.",
            'sum("backlog_points")',
            latest("exporter_delivery", "backlog_points", _HERE, by="host"),
            levels=ANY_IS_ODD,
        ),
        _growth("Points refused", "By InfluxDB, in the time range. `cluster-exporter spool` says why.", "refused"),
        _growth("Points lost", "For lack of room or in damaged spool files, in the time range.", "evicted damaged"),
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
            latest("exporter_delivery", "backlog_points backlog_age set_aside ok last_error", _HERE, by="host"),
            '("backlog_points" > 0 OR "set_aside" > 0 OR "ok" = 0)',
            order=["-Waiting"],
            empty="none reported",
        ),
    ]


def _rounds() -> list[Panel]:
    def by_collector(expression: str) -> str:
        return buckets({"value": expression}, "exporter_collector", _HERE, by="collector")

    return [
        graph(
            "Round time",
            "The longest on any host. A round that outlasts the interval makes the next be skipped.",
            by_collector('max("duration")'),
            unit="s",
            legend="$tag_collector",
        ),
        graph(
            "Failed rounds",
            "As a share of all rounds on all hosts.",
            by_collector('1 - mean("ok")'),
            unit="percentunit",
            legend="$tag_collector",
        ).max(1),
        graph(
            "Backlog",
            "The most points that waited on any host. An outage shows here once it is over.",
            buckets({"points": 'max("backlog_points")'}, "exporter_delivery", _HERE),
        ),
    ]


def _cost() -> list[Panel]:
    rates = in_range({"rate": 'non_negative_derivative("cpu_time", 1s)'}, "exporter_process", _HERE, by="host")
    return [
        graph(
            "Memory",
            "Resident in the main process, on the host where it is largest.",
            buckets({"largest": 'max("memory")'}, "exporter_process", _HERE),
            unit="bytes",
        ),
        graph(
            "CPU",
            "A daemon's main process, as a share of one core: the mean over the hosts. It means nothing under cron.",
            buckets({"mean": 'mean("rate")'}, rates),
            unit="percentunit",
        ),
    ]


def dashboard() -> str:
    hosts = listing(
        "Hosts",
        "Each exporter of the last two days. The longest silent comes first.",
        {"Host": _HOST, "Version": "version", "Memory": Column('"memory"', "bytes")},
        subquery(
            picked("last", "memory version"), "exporter_process", IN_CLUSTER, _HERE, ending(REMEMBERED), by="host"
        ),
        order=["Last heard"],
        time="Last heard",
    )
    return board(
        "health",
        "Exporter health",
        "Is every exporter collecting, and does all of it arrive?",
        [any_of("host", "exporter_process", "The hosts to show.")],
        [_figures(), [hosts, *_troubles()], _rounds(), _cost()],
    )
