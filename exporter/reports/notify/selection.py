"""Chooses the jobs whose owners are told now. Each job that is not chosen gets a reason."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from exporter.core.config.keys import parse_seconds
from exporter.core.times import DAY
from exporter.core.wording import count, duration, local_minute
from exporter.outputs.notify.settings import NotifySettings
from exporter.reports.notify.evidence import Finding, Limits, examine
from exporter.reports.notify.history import History
from exporter.reports.notify.readings import Reading, RunKey
from exporter.sources.slurm.job.records import JobRun

_IDLE_OK = re.compile(r"(?<![\w-])idle-ok(?:=([\w.]*))?(?![\w-])", re.IGNORECASE)


@dataclass
class Decision:
    job: JobRun
    gpus: list[Reading]
    finding: Finding | None = None  # None also for a job that is exempt
    reason: str = ""  # why its owner is not told now
    note: str = ""  # what its comment does
    held_back: bool = False  # by a limit, which may let it pass later

    @property
    def key(self) -> str:
        assert self.finding
        return f"{self.job.run.label} {self.job.run.user} {self.finding.rule}"


def _limits(settings: NotifySettings, allowed: float = 0) -> Limits:
    return Limits(max(settings.idle_for, allowed), max(settings.stalled_for, allowed), settings.partly_idle)


def suspects(readings: dict[RunKey, list[Reading]], settings: NotifySettings) -> set[str]:
    """The jobs that Slurm must be asked about."""
    return {job for (job, _), gpus in readings.items() if isinstance(examine(gpus, _limits(settings)), Finding)}


def _allowed(comment: str, most: float | None) -> tuple[float, str]:
    """The idle time that an owner has asked for, and a sentence about it. A misspelt time gets the most."""
    if not (asked := _IDLE_OK.search(comment)):
        return 0, ""
    if not most:
        return 0, "Its comment has idle-ok, but max_idle_ok is not set."
    with suppress(ValueError):
        # A bare number could be minutes, as in Slurm, or hours.
        most = most if (asked[1] or "").isdecimal() else min(parse_seconds((asked[1] or "").lower()), most)
    return most, f"Its comment allows it {duration(most)} of idle time."


def _decide(job: JobRun, readings: dict[RunKey, list[Reading]], settings: NotifySettings) -> Decision:
    run = job.run
    if run.state != "running":
        return Decision(job, [], reason=f"Slurm says that it is {run.state}")
    gpus = readings.get((run.label, run.start or 0), [])
    if exemption := settings.exemption(run.user, run.account, run.partition, run.qos):
        return Decision(job, gpus, reason=f"{exemption} is exempt")
    allowed, note = _allowed(job.comment, settings.max_idle_ok)
    found = examine(gpus, _limits(settings, allowed))
    return Decision(job, gpus, None, found, note) if isinstance(found, str) else Decision(job, gpus, found, "", note)


def choose(
    jobs: Iterable[JobRun],
    readings: dict[RunKey, list[Reading]],
    settings: NotifySettings,
    history: History,
    now: float,
) -> list[Decision]:
    """The most wasteful first. A message that only some channels have taken has passed the limits already."""
    decisions = [_decide(job, readings, settings) for job in jobs]
    decisions.sort(key=lambda one: (-one.finding.gpu_hours if one.finding else 0, one.job.run.id))
    told = Counter(history.told_since(now - DAY))
    for one in (one for one in decisions if one.finding):
        user = one.job.run.user
        if notice := history.jobs.get(one.key):
            one.reason = "" if notice.pending else f"{user} was told at {local_minute(notice.sent or now)}"
        elif told[user] >= settings.max_per_user:
            one.reason = f"{user} gets at most {count(settings.max_per_user, 'message')} in 24 hours (max_per_user)"
            one.held_back = True
        else:
            told[user] += 1
    return decisions


def apply_cap(decisions: list[Decision], settings: NotifySettings, history: History) -> list[Decision]:
    """So many at once point to a fault of the cluster or of the readings. Returns those that it holds back."""
    new = [one for one in decisions if not one.reason and one.key not in history.jobs]
    if len(new) <= settings.max_per_run:
        return []
    for one in new:
        one.reason = f"{len(new):,} messages are due at once, and max_per_run is {settings.max_per_run:,}"
    return new
