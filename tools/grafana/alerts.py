"""The alert rules. Each is one query, whose series become its instances, and a threshold."""

from typing import NamedTuple

import yaml

from tools.grafana.board import TAG
from tools.grafana.influxql import REMEMBERED, WHOLE_CLUSTER, heard, picked, select, subquery
from tools.grafana.room import HOT

_HEAD = """\
# Alert rules, for /etc/grafana/provisioning/alerting/. They need the data source whose uid is cluster-exporter.
# Each rule's limit is the number under `params`. This file is generated; a site edits its own copy.
"""


class Rule(NamedTuple):
    name: str
    title: str
    severity: str
    query: str
    above: float
    lasting: str
    summary: str  # a template. It says .Labels, because some releases take $labels for an environment variable


def _last(length: str) -> str:
    return f"time > now() - {length} AND time <= now()"


# Long enough for cron every five minutes, and for the dated rows of the `files` source.
_LATELY = _last("15m")
# Their loss blinds a whole site. That of one GPU node among thousands should wake no one.
_CENTRAL = """("collector" = 'slurm' OR "collector" = 'room')"""


def _positive(expression: str, source: str, by: str) -> str:
    """Grafana keeps a state for each series, so those of thousands of healthy nodes are left out."""
    return select({"value": expression}, source, f"{expression} > 0", by=by)


def _silent(collectors: str, lately: str = _LATELY) -> str:
    by = "cluster host"
    hosts = heard("exporter_collector", "skipped", collectors, ever=_last(REMEMBERED), lately=lately, by=by)
    return _positive('"silent"', hosts, by)


def _failing(measurement: str, by: str, *conditions: str) -> str:
    return _positive('"bad"', subquery({"bad": '1 - last("ok")'}, measurement, *conditions, _LATELY, by=by), by)


def rules() -> list[Rule]:
    gpu, card, host = "cluster node idx", "cluster node uuid code", "cluster host"
    views = subquery(picked("last", "idle idle_for"), "gpu_job", _LATELY, by=f"{gpu} view")
    growth = {"growth": 'last("backlog_points") - first("backlog_points")'}
    return [
        Rule(
            "nodes-failed",
            "Nodes failed",
            "warning",
            select({"value": 'last("failed")'}, "slurm_nodes", WHOLE_CLUSTER, _LATELY, by="cluster"),
            above=0,
            lasting="5m",
            summary="Nodes out of service by a fault: {{ .Values.B }}. The Nodes dashboard names them.",
        ),
        Rule(
            "room-hot",
            "Room hot",
            "critical",
            select({"value": 'last("value")'}, "room_temperature", _last("1h"), by="cluster room"),
            above=HOT,
            lasting="2m",
            summary="{{ .Labels.room }} is at {{ .Values.B }} °C.",
        ),
        Rule(
            "gpu-failed",
            "GPU failed",
            "warning",
            _failing("gpu_node", "cluster node", '"reachable" = 1'),
            above=0,
            lasting="5m",
            summary="{{ .Labels.node }} has a lost, missing or faulty GPU or driver. The GPU dashboard says which.",
        ),
        Rule(
            "gpu-xid",
            "GPU hardware Xid",
            "warning",
            select({"value": 'max("critical")'}, "gpu_xid", _last("1h"), by=card),
            above=0,
            lasting="0s",
            summary="{{ .Labels.uuid }} in {{ .Labels.node }} had Xid {{ .Labels.code }} in the last hour.",
        ),
        Rule(
            "gpu-idle",
            "GPU idle for hours",
            "info",
            _positive('"hours"', subquery({"hours": 'max("idle_for") / 3600'}, views, by=gpu), gpu),
            above=3,
            lasting="0s",
            summary="GPU {{ .Labels.idx }} of {{ .Labels.node }} has been held and idle for "
            '{{ printf "%.1f" .Values.B.Value }} hours. The GPU dashboard names the job.',
        ),
        Rule(
            "silent",
            "Exporter silent",
            "critical",
            _silent(_CENTRAL),
            above=0,
            lasting="0s",
            summary="Nothing has come from {{ .Labels.host }} for 15 minutes: run cluster-exporter status there.",
        ),
        Rule(
            "gpu-silent",
            "GPU exporter silent or failing",
            "warning",
            _silent(""""collector" = 'gpu'""", f'"ok" = 1 AND {_LATELY}'),
            above=0,
            lasting="0s",
            summary="No GPU readings have come from {{ .Labels.host }} for 15 minutes. It may be powered down.",
        ),
        Rule(
            "collector",
            "Collector failing",
            "critical",
            _failing("exporter_collector", f"{host} collector room", _CENTRAL),
            above=0,
            lasting="10m",
            summary="The {{ .Labels.collector }} collector on {{ .Labels.host }} fails, "
            "so the rules that need it are blind: run cluster-exporter check there.",
        ),
        Rule(
            "backlog",
            "Backlog growing",
            "warning",
            _positive('"growth"', subquery(growth, "exporter_delivery", _LATELY, by=host), host),
            above=0,
            lasting="15m",
            summary="The spool on {{ .Labels.host }} grows: run cluster-exporter status there.",
        ),
    ]


def _step(name: str, source: str, model: dict[str, object]) -> dict[str, object]:
    # The queries state their own times. Grafana only wants a range that is valid.
    span = {"from": 900 if source == TAG else 0, "to": 0}
    return {"refId": name, "datasourceUid": source, "relativeTimeRange": span, "model": {"refId": name, **model}}


def _provisioned(rule: Rule) -> dict[str, object]:
    limit = {"evaluator": {"type": "gt", "params": [rule.above]}}
    return {
        "uid": f"{TAG}-{rule.name}",
        "title": rule.title,
        "condition": "C",
        "for": rule.lasting,
        "noDataState": "OK",  # a site need not have every source; the rules on exporters watch for missing data
        "execErrState": "Error",
        "labels": {"severity": rule.severity},
        "annotations": {"summary": rule.summary},
        "data": [
            _step("A", TAG, {"query": rule.query, "rawQuery": True, "resultFormat": "time_series"}),
            _step("B", "__expr__", {"type": "reduce", "expression": "A", "reducer": "last"}),
            _step("C", "__expr__", {"type": "threshold", "expression": "B", "conditions": [limit]}),
        ],
    }


def provisioning() -> str:
    group = {"orgId": 1, "name": TAG, "folder": "Cluster", "interval": "1m", "rules": list(map(_provisioned, rules()))}
    return _HEAD + yaml.safe_dump({"apiVersion": 1, "groups": [group]}, sort_keys=False, allow_unicode=True, width=116)
