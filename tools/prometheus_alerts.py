"""The alert rules in PromQL. Each has the name, limit, duration and words of its rule in grafana/alerts.py."""

import re

import yaml

from exporter.outputs.prometheus.names import family_of
from tools.grafana.alerts import LATELY, WATCHED, Rule, rules
from tools.grafana.influxql import MEMORY
from tools.grafana.silence import CENTRAL
from tools.metrics_reference import declared

_HEAD = "# Alert rules, for `rule_files` in prometheus.yml. This file is generated; a site edits its own copy.\n"
_HOST, _NODE = "cluster, host", "cluster, node"
_LATELY_SECONDS = 60 * int(LATELY.removesuffix("m"))
# Where a series has not got what Grafana's summary names.
_SUMMARIES = {
    "gpu-xid": "{{ $labels.uuid }} in {{ $labels.node }} had an Xid that points at the hardware in the last hour.",
    "gpu-idle": 'Job {{ printf "%.0f" $value }}{{ if $labels.user }} of {{ $labels.user }}{{ end }} has left a GPU '
    "idle for hours.",
}


def _metric(field: str, labels: str = "") -> str:
    """`field` is a measurement, a dot and a field."""
    measurement, key = field.split(".")
    family = family_of(declared()[measurement], key)
    assert family, field
    return family.name + f"{{{labels}}}" * bool(labels)


def _last(field: str, labels: str = "", within: str = LATELY) -> str:
    """It outlasts a failed round, which would restart an alert's duration."""
    return f"last_over_time({_metric(field, labels)}[{within}])"


def _known(field: str, by: str) -> str:
    """The present value comes first: the last ones include those of a target that has moved since."""
    return f"(max by ({by}) ({_metric(field)}) or max by ({by}) ({_last(field, within=MEMORY)}))"


def _failing(by: str, collectors: str) -> str:
    return f"max by ({by}) (1 - {_last('exporter_collector.ok', f'collector=~{collectors!r}')})"


def _age(collectors: str, by: str) -> str:
    """By the times of the rounds, since node_exporter goes on serving a textfile that is not renewed."""
    names = "|".join(_metric(f"exporter_collector.{key}") for key in ("last_success", "last_error_time"))
    return f"time() - max by ({by}) (last_over_time({{__name__=~{names!r}, collector=~{collectors!r}}}[{MEMORY}]))"


def _silent(collectors: str) -> str:
    return f"({_age(collectors, _HOST)} > bool {_LATELY_SECONDS})"


def _silent_gpu_nodes() -> str:
    """While Slurm is not known, a node that has slept lately counts as asleep."""
    renewed = f"{_last('gpu_node.ok')} unless on (instance) ({_age('gpu', 'instance')} > {_LATELY_SECONDS})"
    state, asleep = "slurm_node.state", "state='asleep'"
    return (
        f"(group by ({_NODE}) ({_last('gpu_node.ok', within=MEMORY)}) unless on ({_NODE}) ({renewed})) > LIMIT "
        f"and ({_known('slurm_node.in_service', _NODE)} * {_known('slurm_node.gpus_total', _NODE)} > 0) "
        f"unless on ({_NODE}) ({_metric(state, asleep)} "
        f"or ({_last(state, asleep, MEMORY)} unless on ({_NODE}) {_metric(state)}))"
    )


def _expressions() -> dict[str, str]:
    """By rule. The limit goes where LIMIT is."""
    reached = f"({_metric('gpu_node.ok')} and {_metric('gpu_node.reachable')} == 1)"
    backlog = _metric("exporter_delivery.backlog_points")
    return {
        "nodes-failed": f"max by ({_NODE}) ({_last('slurm_node.failed')}) > LIMIT",
        "room-hot": f"{_known('room_temperature.value', 'cluster, room')} > LIMIT",
        "gpu-failed": f"max by ({_NODE}) (1 - last_over_time({reached}[{LATELY}:1m])) > LIMIT",
        "gpu-xid": f"max by ({_NODE}, uuid) (increase({_metric('gpu_health.critical_xids')}[1h])) > LIMIT",
        "gpu-idle": f"max by (cluster, user, slot, reporter) ({_last('gpu_jobs_idle.job_id')} "
        f"and {_last('gpu_jobs_idle.idle_for')} / 3600 > LIMIT)",
        "silent": f"{_silent('|'.join(CENTRAL))} > LIMIT",
        "gpu-silent": _silent_gpu_nodes(),
        "collector": f"{_failing(f'{_HOST}, collector, room', '|'.join(WATCHED))} > LIMIT",
        "gpu-collector": f"{_failing(_HOST, 'gpu')} > LIMIT",
        "backlog": f"max by ({_HOST}) ({backlog} - {backlog} offset {LATELY}) > LIMIT",
        "nodes-failed-count": f"""max by (cluster) ({_last("slurm_nodes.failed", "scope='cluster'")}) > LIMIT""",
        "gpu-exporter-silent": f"{_silent('gpu')} > LIMIT",
    }


def _rule(rule: Rule, expression: str) -> dict[str, object]:
    summary = _SUMMARIES.get(rule.name) or rule.summary.replace(".Labels", "$labels").replace(".Values.B", "$value")
    return {
        "alert": "".join(word[0].upper() + word[1:] for word in re.findall(r"\w+", rule.title)),
        "expr": expression.replace("LIMIT", f"{rule.above:g}").replace("'", '"'),
        "for": rule.lasting,
        "labels": {"severity": rule.severity},
        "annotations": {"summary": summary},
    }


def files() -> dict[str, str]:
    """Prometheus cannot pause a rule, so those that Grafana has paused get a file of their own."""
    made, expressions = {}, _expressions()
    for name, paused in (("cluster-exporter", False), ("cluster-exporter-without-nodes", True)):
        group = {"name": name, "rules": [_rule(one, expressions[one.name]) for one in rules() if one.paused == paused]}
        text = yaml.safe_dump({"groups": [group]}, sort_keys=False, allow_unicode=True, width=116)
        made[f"config/prometheus/{name}.rules.yml"] = _HEAD + text
    return made
