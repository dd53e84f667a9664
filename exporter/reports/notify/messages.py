"""What an owner is told about a running job, and the administrators about too many of them."""

import textwrap
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from exporter.core.errors import excerpt
from exporter.core.wording import count, duration, iso_time, listed, local_minute, number
from exporter.outputs.notify.message import Message
from exporter.outputs.notify.settings import NotifySettings
from exporter.reports.notify.evidence import Finding
from exporter.reports.notify.selection import Decision
from exporter.reports.notify.template import Template

_NODES_SHOWN, _OTHERS_SHOWN, _JOBS_SHOWN = 8, 10, 30


def paragraph(text: str, indent: str = "") -> str:
    spaces = " " * len(indent)
    return textwrap.fill(text, 76, initial_indent=indent, subsequent_indent=spaces, break_on_hyphens=False)


def on_cluster(cluster: str | None) -> str:
    return f" on {excerpt(cluster, 40)}" if cluster else ""


def _cards(finding: Finding) -> str:
    nodes = [
        f"{excerpt(node, 64)} (IDX {','.join(str(gpu.idx) for gpu in gpus)})"
        for node, gpus in groupby(finding.gpus, lambda gpu: gpu.node)
    ]
    return listed(nodes, _NODES_SHOWN).replace("\n", ", ")


def _words(finding: Finding) -> tuple[str, str, str]:
    """What the job does, the evidence, and what to try."""
    if finding.rule == "stalled":
        return (
            "may be hung",
            "Its GPUs look busy, but their memory traffic and power are near rest, as when ranks wait for each other.",
            "Please check whether its output still grows. If it does not, cancelling it frees the GPUs for others.",
        )
    if len(finding.gpus) < finding.held:
        return (
            f"is not using {len(finding.gpus)} of its {finding.held} GPUs",
            "No other job can use a GPU that yours holds.",
            "Please check whether the program can use them all. If it cannot, ask for fewer GPUs next time.",
        )
    gpus, them = ("GPUs", "them") if finding.held > 1 else ("GPU", "it")
    return (
        f"is not using its {gpus}",
        f"No other job can use {them} meanwhile.",
        f"If you no longer need the {gpus}, ending the job frees {them} for others.",
    )


def _details(decision: Decision, finding: Finding) -> dict[str, Any]:
    run = decision.job.run
    return {
        "job": run.label,
        "job_id": run.id,
        "name": run.name,
        "comment": decision.job.comment,
        "user": run.user,
        "account": run.account,
        "partition": run.partition,
        "qos": run.qos,
        "nodes": run.node_list,
        "start": iso_time(run.start or 0),
        "gpus_held": finding.held,
        "gpus": [{"node": gpu.node, "idx": gpu.idx, "uuid": gpu.uuid} for gpu in finding.gpus],
        "since": iso_time(finding.since),
        "seconds": round(finding.seconds),
        "gpu_hours": round(finding.gpu_hours, 3),
        "single_samples": finding.is_instant,
    }


def about_job(
    decision: Decision, others: Sequence[str], template: Template, settings: NotifySettings, cluster: str | None
) -> Message:
    """`others` are the owner's jobs that `max_per_user` holds back."""
    run, finding = decision.job.run, decision.finding
    assert finding
    does, evidence, advice = _words(finding)
    evidence += " The readings are single samples, which can miss short bursts of work." * finding.is_instant
    evidence += f" Other jobs of yours with such GPUs: {listed(list(others), _OTHERS_SHOWN)}.".replace(
        "\n", ", "
    ) * bool(others)
    if most := settings.max_idle_ok:
        advice += f" A job that needs long pauses can have up to {duration(most)} with --comment=idle-ok."
    names = {"job": run.label, "name": run.name, "user": run.user, "account": run.account, "cluster": cluster or ""}
    names |= {"partition": run.partition, "nodes": run.node_list or ""}
    values = {key: excerpt(value, 80) for key, value in names.items()} | {
        "rule": finding.rule,
        "headline": f"Job {run.label}{on_cluster(cluster)} {does}",
        "finding": paragraph(f"Your job {run.label}{on_cluster(cluster)} {does}. {evidence}"),
        "gpus": _cards(finding),
        "since": local_minute(finding.since),
        "duration": duration(finding.seconds),
        "gpu_hours": number(finding.gpu_hours),
        "advice": paragraph(advice),
    }
    subject, text = (part.substitute(values) for part in template)
    return Message(finding.rule, run.user, excerpt(subject), text, _details(decision, finding))


def about_cap(decisions: Sequence[Decision], settings: NotifySettings, cluster: str | None) -> Message:
    found = [(one, one.finding) for one in decisions if one.finding]
    lines = [
        f"  {one.job.run.label} of {excerpt(one.job.run.user, 40)}: {count(len(finding.gpus), 'GPU')} {finding.rule} "
        f"since {local_minute(finding.since)}, on {excerpt(one.job.run.node_list or '', 40)}"
        for one, finding in found
    ]
    subject = f"{len(found):,} jobs{on_cluster(cluster)} have idle or stalled GPUs, and their owners were not told"
    parts = [
        paragraph(
            f"That is more than max_per_run, which is {settings.max_per_run:,}. So many at once may have one cause, "
            "such as a file system that hangs."
        ),
        listed(lines, _JOBS_SHOWN),
        paragraph("The owners are told once there are fewer. To tell them now, run this as root:"),
        "  cluster-exporter notify --send --no-cap",
    ]
    jobs = [{"kind": finding.rule} | _details(one, finding) for one, finding in found]
    return Message("cap", None, subject, "\n\n".join(parts) + "\n", {"jobs": jobs})
