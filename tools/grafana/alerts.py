"""The alert rules. Each is one query, whose series become its instances, and a threshold."""

from typing import NamedTuple

import yaml

from tools.grafana import gpus, health, nodes, room, silence
from tools.grafana.influxql import MEMORY, WHOLE_CLUSTER, Window, each, heard, latest, select, subquery, union
from tools.grafana.links import TAG, Target, panel_id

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
    panel: Target
    detail: str = ""  # a second query with the same labels, whose value the summary has as E
    condition: str = ""  # what is compared with the limit, if that is not the first query's value, B
    paused: bool = False


def _last(length: str) -> str:
    return f"time > now() - {length} AND time <= now()"


# Long enough for cron every five minutes, and for the dated rows of the `files` source.
LATELY = "15m"
_LATELY = _last(LATELY)
_GPU = """"collector" = 'gpu'"""
WATCHED = "slurm", "room", "accounting", "fairshare", "job_usage", "rollup"
_WATCHED = f'"collector" =~ /^({"|".join(WATCHED)})$/'
_HOST, _NODE = "cluster host", "cluster node"
_WINDOWS = Window((_LATELY,)), Window((_last(MEMORY),))


def _positive(expression: str, source: str, by: str) -> str:
    """Grafana keeps a state for each series, so those of thousands of healthy nodes are left out."""
    return select({"value": expression}, source, f"{expression} > 0", by=by)


def _failing(measurement: str, by: str, *conditions: str) -> str:
    return _positive('"bad"', subquery({"bad": '1 - last("ok")'}, measurement, *conditions, _LATELY, by=by), by)


def _slurm_and_rooms() -> list[Rule]:
    return [
        Rule(
            "nodes-failed",
            "Nodes failed",
            "warning",
            _positive('"failed"', subquery(each("last", "failed"), "slurm_node", _LATELY, by=_NODE), _NODE),
            above=0,
            lasting="5m",
            summary="{{ .Labels.node }} is out of service by a fault.",
            panel=nodes.OUT_OF_SERVICE,
        ),
        Rule(
            "room-hot",
            "Room hot",
            "critical",
            select({"value": 'last("value")'}, "room_temperature", _last(MEMORY), by="cluster room"),
            above=room.HOT,
            lasting="2m",
            summary="{{ .Labels.room }} was at {{ .Values.B }} °C at its last reading.",
            panel=room.TEMPERATURE,
        ),
    ]


def _gpus() -> list[Rule]:
    job = "cluster user slot reporter"
    idle = latest("gpu_jobs_idle", "idle_for job_id", by=job, within=_WINDOWS[0])
    return [
        Rule(
            "gpu-failed",
            "GPU failed",
            "warning",
            _failing("gpu_node", _NODE, '"reachable" = 1'),
            above=0,
            lasting="5m",
            summary="{{ .Labels.node }} has a lost, missing or faulty GPU or driver.",
            panel=gpus.PROBLEMS,
        ),
        Rule(
            "gpu-xid",
            "GPU hardware Xid",
            "warning",
            select({"value": 'max("critical")'}, "gpu_xid", _last("1h"), by="cluster node uuid code"),
            above=0,
            lasting="0s",
            summary="{{ .Labels.uuid }} in {{ .Labels.node }} had Xid {{ .Labels.code }} in the last hour.",
            panel=gpus.XIDS,
        ),
        Rule(
            "gpu-idle",
            "GPU idle for hours",
            "info",
            _positive('"idle_for" / 3600', idle, job),
            above=3,
            lasting="0s",
            summary='Job {{ printf "%.0f" .Values.E.Value }}{{ if .Labels.user }} of {{ .Labels.user }}{{ end }} '
            'has left a GPU idle for {{ printf "%.1f" .Values.B.Value }} hours.',
            panel=gpus.IDLE_NOW,
            detail=_positive('"job_id"', idle, job),
        ),
    ]


def _exporters() -> list[Rule]:
    in_slurm = silence.in_slurm(_WINDOWS, _NODE)
    states = [
        subquery({"expected": f'"gpus_total" * 0 + {expected}'}, in_slurm, state, '"gpus_total" > 0', by=_NODE)
        for expected, state in enumerate((silence.EXCUSED, silence.EXPECTED))
    ]
    growth = {"growth": 'last("backlog_points") - first("backlog_points")'}
    return [
        Rule(
            "silent",
            "Exporter silent",
            "critical",
            _positive('"silent"', silence.exporters(_WINDOWS, _HOST), _HOST),
            above=0,
            lasting="0s",
            summary="Nothing has come from {{ .Labels.host }} for 15 minutes: run cluster-exporter status there.",
            panel=health.SILENT,
        ),
        Rule(
            "gpu-silent",
            "GPU node silent",
            "warning",
            _positive('"silent"', silence.gpu_nodes(_WINDOWS, _NODE), _NODE),
            above=0,
            lasting="5m",  # a node that has just woken needs a round
            summary="No GPU readings have come from {{ .Labels.node }} for 15 minutes, and it is not powered down.",
            panel=health.SILENT,
            detail=select({"value": '"expected"'}, union(*states), by=_NODE),
            condition="$B * $E",
        ),
        Rule(
            "collector",
            "Collector failing",
            "critical",
            _failing("exporter_collector", f"{_HOST} collector room", _WATCHED),
            above=0,
            lasting="10m",
            summary="The {{ .Labels.collector }} collector on {{ .Labels.host }} fails, "
            "so its data is missing: run cluster-exporter check there.",
            panel=health.FAILING,
        ),
        Rule(
            "gpu-collector",
            "GPU collector failing",
            "warning",
            _failing("exporter_collector", _HOST, _GPU),
            above=0,
            lasting="15m",
            summary="The exporter on {{ .Labels.host }} can read no GPU: run cluster-exporter check there.",
            panel=health.FAILING,
        ),
        Rule(
            "backlog",
            "Spool growing",
            "warning",
            _positive('"growth"', subquery(growth, "exporter_delivery", _LATELY, by=_HOST), _HOST),
            above=0,
            lasting="15m",
            summary="Unsent points pile up on {{ .Labels.host }}: run cluster-exporter status there.",
            panel=health.DELIVERY,
        ),
    ]


def _without_per_node_data() -> list[Rule]:
    """For a site that has `per_node = false`, or does not collect Slurm."""
    hosts = heard("exporter_collector", "skipped", _GPU, by=_HOST, windows=_WINDOWS)
    return [
        Rule(
            "nodes-failed-count",
            "Nodes failed (count only)",
            "warning",
            select({"value": 'last("failed")'}, "slurm_nodes", WHOLE_CLUSTER, _LATELY, by="cluster"),
            above=0,
            lasting="5m",
            summary="Nodes out of service by a fault: {{ .Values.B }}.",
            panel=Target("nodes", "Out of service, by state"),
            paused=True,
        ),
        Rule(
            "gpu-exporter-silent",
            "GPU exporter silent",
            "warning",
            _positive('"silent"', hosts, _HOST),
            above=0,
            lasting="0s",
            summary="Nothing has come from {{ .Labels.host }} for 15 minutes. It may be powered down.",
            panel=Target("health", "Hosts"),
            paused=True,
        ),
    ]


def _step(name: str, source: str, model: dict[str, object]) -> dict[str, object]:
    # The queries state their own times. Grafana only wants a range that is valid.
    span = {"from": 900 if source == TAG else 0, "to": 0}
    return {"refId": name, "datasourceUid": source, "relativeTimeRange": span, "model": {"refId": name, **model}}


def _number(series: str, number: str, query: str) -> list[dict[str, object]]:
    return [
        _step(series, TAG, {"query": query, "rawQuery": True, "resultFormat": "time_series"}),
        _step(number, "__expr__", {"type": "reduce", "expression": series, "reducer": "last"}),
    ]


def _provisioned(rule: Rule) -> dict[str, object]:
    limit = {"evaluator": {"type": "gt", "params": [rule.above]}}
    panel, compared = panel_id(rule.panel.panel or ""), "F" if rule.condition else "B"
    return {
        "uid": f"{TAG}-{rule.name}",
        "title": rule.title,
        "condition": "C",
        "for": rule.lasting,
        "noDataState": "OK",  # a site need not have every source; the rules on exporters watch for missing data
        "execErrState": "Error",
        "isPaused": rule.paused,
        "dashboardUid": rule.panel.uid,
        "panelId": panel,
        "labels": {"severity": rule.severity},
        # A notification takes its links from the annotations.
        "annotations": {"summary": rule.summary, "__dashboardUid__": rule.panel.uid, "__panelId__": str(panel)},
        "data": [
            *_number("A", "B", rule.query),
            *(_number("D", "E", rule.detail) if rule.detail else ()),
            *([_step("F", "__expr__", {"type": "math", "expression": rule.condition})] if rule.condition else ()),
            _step("C", "__expr__", {"type": "threshold", "expression": compared, "conditions": [limit]}),
        ],
    }


def rules() -> list[Rule]:
    return [*_slurm_and_rooms(), *_gpus(), *_exporters(), *_without_per_node_data()]


def provisioning() -> str:
    group = {"orgId": 1, "name": TAG, "folder": "Cluster", "interval": "1m", "rules": list(map(_provisioned, rules()))}
    return _HEAD + yaml.safe_dump({"apiVersion": 1, "groups": [group]}, sort_keys=False, allow_unicode=True, width=116)
