"""One run: what is due, and sending it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from string import Template
from typing import NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.times import DAY
from exporter.outputs.notify.message import Channel, Message, Rejected, Unconfirmed
from exporter.outputs.notify.settings import NotifySettings
from exporter.reports.notify.digest import Digests, last_week
from exporter.reports.notify.history import Digest, History, Notice
from exporter.reports.notify.messages import about_cap, about_job
from exporter.reports.notify.readings import fresh_readings
from exporter.reports.notify.selection import Decision, apply_cap, choose, suspects
from exporter.sources.slurm.job.source import JobSource
from exporter.store.store import Store

Due = tuple[Message, Notice]


class Survey(NamedTuple):
    decisions: list[Decision]
    capped: list[Decision]
    unlisted: list[str]  # jobs with a finding that Slurm does not show
    any_readings: bool


class Notifier(NamedTuple):
    """It changes `history` as if all that is due will be sent. Only `deliver` saves that."""

    store: Store
    slurm: JobSource
    settings: NotifySettings
    cluster: str | None
    channels: Sequence[Channel]
    history: History
    now: float

    def survey(self, max_age: float, deadline: Deadline, *, cap: bool, also: Iterable[str] = ()) -> Survey:
        """Slurm is asked last, so that a job that has just ended is not blamed."""
        readings, any_fresh = fresh_readings(self.store, self.now, max_age, deadline)
        labels = suspects(readings, self.settings)
        jobs = self.slurm.listed(sorted({*labels, *also}), deadline)
        decisions = choose(jobs, readings, self.settings, self.history, self.now)
        capped = apply_cap(decisions, self.settings, self.history) if cap else []
        return Survey(decisions, capped, sorted(labels - {job.run.label for job in jobs}), any_fresh)

    def _notice(self, message: Message) -> Notice:
        return Notice(self.now, [one.name for one in self.channels if one.takes(message)], message.user, self.now)

    def about_jobs(self, survey: Survey, template: Template) -> list[Due]:
        due, history = [], self.history
        held_back = Counter(one.job.run.user for one in survey.decisions if one.held_back)
        for one in (one for one in survey.decisions if one.finding):
            if not one.reason:
                message = about_job(one, held_back[one.job.run.user], template, self.settings, self.cluster)
                notice = history.jobs.get(one.key) or self._notice(message)
                history.jobs |= {one.key: notice} if notice.pending else {}
                due.append((message, notice))
            if one.key in history.jobs:
                history.jobs[one.key].due = self.now
        if survey.capped:
            message = about_cap(survey.capped, self.settings, self.cluster)
            if not history.cap or history.cap.time < self.now - DAY:
                history.cap = self._notice(message)
            due += [(message, history.cap)] if history.cap.pending or history.cap.time == self.now else []
        return due

    def digests(self, deadline: Deadline, *, asked_for: bool) -> list[Due]:
        """By themselves they start with the first week that ends after the first run."""
        history, week = self.history, last_week(self.now)
        wanted = asked_for or (self.settings.digests and history.first_run < week.end)
        if wanted and history.digest_week < week.end - DAY:  # another time zone has the same week
            made = Digests(self.store, self.slurm, self.settings, self.cluster, week, self.now, deadline)
            messages = made.messages(len(history.told_since(week.start)))
            history.digests = [Digest(message, self._notice(message)) for message in messages]
            history.digest_week = week.end
        return [(one.message, one.notice) for one in history.digests] if wanted or self.settings.digests else []


class Outcome(NamedTuple):
    message: Message
    channel: Channel
    failure: Failure | None


def deliver(
    due: Iterable[Due], channels: Sequence[Channel], down: set[str], save: Callable[[], None]
) -> Iterator[Outcome]:
    """A message is saved as sent just before it is handed over, so a kill can lose one but not repeat it.

    A channel that fails as a whole is added to `down`, and gets nothing more.
    """
    for message, notice in due:
        for channel in (one for one in channels if one.name in notice.pending and one.name not in down):

            def handing_over(pending: list[str] = notice.pending, name: str = channel.name) -> None:
                pending.remove(name)
                save()

            try:
                channel.send(message, handing_over)
            except Failure as failure:
                if not isinstance(failure, Rejected):
                    down.add(channel.name)
                if not isinstance(failure, Unconfirmed) and channel.name not in notice.pending:
                    notice.pending.append(channel.name)
                    save()
                yield Outcome(message, channel, failure)
            else:
                yield Outcome(message, channel, None)
