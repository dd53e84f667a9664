"""The weekly digests: one for each user whose finished jobs wasted much, and one for the administrators."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from exporter.collectors.accounting.measurements import JOB
from exporter.core.advice import advice
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.wording import count, iso_time, number
from exporter.outputs.notify.message import Channel, Message
from exporter.outputs.notify.settings import NotifySettings
from exporter.reports.job.report import make_report
from exporter.reports.notify.evidence import INSTANT_FACTOR
from exporter.reports.notify.messages import on_cluster, paragraph
from exporter.reports.rows import HIDDEN
from exporter.reports.waste.ranking import rank
from exporter.sources.slurm.job.source import JobSource
from exporter.store.store import Store, Window

Row = dict[str, Any]  # of `waste`

_SENT_FROM = timedelta(hours=8)  # after the week's end, for a backlog and for working hours
_JOBS_ADVISED, _USERS_SHOWN = 3, 10
_ADVICE_SECONDS = 20


def last_week(now: float) -> Window:
    """From Monday to Monday, in the local time zone."""
    day = (datetime.fromtimestamp(now) - _SENT_FROM).replace(hour=0, minute=0, second=0, microsecond=0)
    end = day - timedelta(days=day.weekday())
    return Window((end - timedelta(weeks=1)).timestamp(), end.timestamp())


def _wasted(row: Row) -> float:
    return float((row["idle_gpu_hours"] or 0) + (row["stalled_gpu_hours"] or 0))


def _certain(row: Row) -> float:
    """What counts towards the threshold."""
    return _wasted(row) - float(row["instant_idle_gpu_hours"] or 0) * (1 - 1 / INSTANT_FACTOR)


def _hours(row: Row) -> str:
    parts = [f"{number(hours)} {kind}" for kind in ("idle", "stalled") if (hours := row[f"{kind}_gpu_hours"])]
    return f"{' and '.join(parts)} of {number(row['allocated_gpu_hours'])} GPU-hours"


class Digests(NamedTuple):
    store: Store
    slurm: JobSource
    settings: NotifySettings
    cluster: str | None
    week: Window
    now: float
    deadline: Deadline

    def _ranked(self, by: str, only: Mapping[str, list[str]]) -> list[Row]:
        ranking = rank(self.store, self.week, by, 60, self.deadline, only)
        rows = (dict(zip(ranking.columns, row, strict=True)) for row in ranking.rows)
        return sorted(rows, key=_wasted, reverse=True)

    def _date(self, edge: float) -> str:
        return iso_time(edge)[:10]

    @property
    def _period(self) -> dict[str, str]:
        return {"since": iso_time(self.week.start), "until": iso_time(self.week.end)}

    @property
    def _command(self) -> str:
        return f"cluster-exporter waste --since {self._date(self.week.start)} --until {self._date(self.week.end)}"

    def _finished(self, users: list[str]) -> dict[str, list[Row]]:
        """By user, the jobs that have wasted something, have ended and are not exempt."""
        settings = self.settings
        rows = [row for row in self._ranked("job", {"user": users}) if _wasted(row)] if users else []
        rows = [row for row in rows if not settings.exemption(row["user"], row["account"], row["partition"])]
        if settings.exempt_qos:  # only accounting knows it
            found = self.store.select(JOB, ["job", "qos"], Window(self.week.start, self.now), self.deadline, by=())
            records = (row for series in found.series for row in series.values)
            known = {job for _, job, qos in records if qos and not settings.is_exempt_qos(qos)}
            rows = [row for row in rows if row["job"] in known]
        listed = self.slurm.listed([row["job"] for row in rows], self.deadline)
        unfinished = {one.run.label for one in listed if not one.run.end}
        by_user = defaultdict(list)
        for row in (row for row in rows if row["job"] not in unfinished):
            by_user[row["user"]].append(row)
        return by_user

    def _advised(self, row: Row) -> Row:
        """With its name and the advice of `job`, if Slurm remembers it."""
        with suppress(Failure):
            last = make_report(self.slurm, self.store, row["job"], self.deadline.sooner(_ADVICE_SECONDS)).runs[-1]
            if last.run.user == row["user"]:
                return row | {"name": last.run.name, "advice": advice(last.use())}
        return row | {"name": None, "advice": []}

    def _for_user(self, user: str, rows: list[Row]) -> Message:
        wasted, worst = sum(map(_wasted, rows)), [self._advised(row) for row in rows[:_JOBS_ADVISED]]
        instants = any(row["instant_idle_gpu_hours"] for row in rows)
        parts = [
            f"Hello {excerpt(user, 80)},",
            paragraph(
                f"In the week from {self._date(self.week.start)}, GPUs were idle or stalled for {number(wasted)} "
                f"GPU-hours in {count(len(rows), 'finished job')} of yours{on_cluster(self.cluster)}."
                + " Some readings are single samples, which can miss short bursts of work." * instants
                + " These lost the most:" * (len(rows) > len(worst))
            ),
        ]
        for row in worst:
            name = f" ({excerpt(row['name'], 40)})" if row["name"] else ""
            lines = [f"Job {row['job']}{name}: {_hours(row)}", *(paragraph(one, "  - ") for one in row["advice"])]
            parts.append("\n".join(lines))
        parts.append(
            f"To look closer:\n  cluster-exporter job {rows[0]['job']}\n  {self._command} --user {excerpt(user)}"
        )
        subject = f"Your jobs{on_cluster(self.cluster)} left {number(wasted)} GPU-hours unused last week"
        details = self._period | {"gpu_hours": round(wasted, 3), "jobs": worst}
        return Message("digest", user, subject, "\n\n".join(parts) + "\n", details)

    def _for_admins(self, users: list[Row], told: int, digests: int) -> Message:
        total = {key: sum(row[key] or 0 for row in users) for key in users[0] if key.endswith("_gpu_hours")}
        worst = [row for row in users[:_USERS_SHOWN] if _wasted(row)]
        width = max(len(excerpt(row["user"], 40)) for row in worst)
        parts = [
            paragraph(
                f"In the week from {self._date(self.week.start)}, all jobs{on_cluster(self.cluster)} had "
                f"{_hours(total)}. There are readings for {number(total['seen_gpu_hours'])} of those."
            ),
            "\n".join(f"  {excerpt(row['user'], 40):{width}}  {_hours(row)}" for row in worst),
            paragraph(
                f"Since that week began, owners were told of {count(told, 'running job')}. "
                f"{count(digests, 'user')} {'gets' if digests == 1 else 'get'} a digest."
            ),
            f"To see the jobs:\n  {self._command}",
        ]
        subject = f"{number(_wasted(total))} GPU-hours{on_cluster(self.cluster)} were idle or stalled last week"
        details = self._period | {"gpu_hours": round(_wasted(total), 3), "users": worst}
        return Message("admin_digest", None, subject, "\n\n".join(parts) + "\n", details)

    def messages(self, told: int, channels: Sequence[Channel]) -> Iterator[Message]:
        """None in a week without waste. `told` is the number of messages about running jobs."""
        users, above = self._ranked("user", {}), self.settings.digest_above
        if not any(map(_wasted, users)):
            return
        finished = self._finished([row["user"] for row in users if _certain(row) > above and row["user"] != HIDDEN])
        chosen = {user: rows for user, rows in finished.items() if sum(map(_certain, rows)) > above}
        digests = [self._for_user(user, rows) for user, rows in chosen.items()]
        yield from digests
        yield self._for_admins(users, told, sum(any(way.takes(one) for way in channels) for one in digests))
