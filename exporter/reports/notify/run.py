"""One run: what is due, and sending it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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
from exporter.reports.notify.template import Template
from exporter.sources.slurm.job.source import JobSource
from exporter.store.store import Store

Due = tuple[Message, Notice]


class Survey(NamedTuple):
    decisions: list[Decision]
    capped: list[Decision]
    unlisted: list[str]  # jobs with a finding that Slurm does not show
    any_readings: bool


class Notifier(NamedTuple):
    """It changes `history` as if all that is due will be sent. Only a Delivery saves that."""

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
        return Notice([one.name for one in self.channels if one.takes(message)], message.user, self.now)

    def about_jobs(self, survey: Survey, template: Template) -> list[Due]:
        due, history = [], self.history
        held_back = [one.job.run for one in survey.decisions if one.held_back]
        for one in survey.decisions:
            if not one.reason:
                others = [run.label for run in held_back if run.user == one.job.run.user]
                message = about_job(one, others, template, self.settings, self.cluster)
                due.append((message, history.jobs.setdefault(one.key, self._notice(message))))
            if one.finding and one.key in history.jobs:
                history.jobs[one.key].due = self.now
        if survey.capped:
            message = about_cap(survey.capped, self.settings, self.cluster)
            history.cap = history.cap or self._notice(message)
            if history.cap.pending or not history.cap.sent:
                due.append((message, history.cap))
        elif survey.any_readings:
            history.cap = None
        return due

    def digests(self, deadline: Deadline, *, asked_for: bool) -> list[Due]:
        """By themselves they start with the first week that ends after the first run."""
        history, week = self.history, last_week(self.now)
        wanted = asked_for or (self.settings.digests and history.first_run < week.end)
        if wanted and history.digest_week < week.end - DAY:  # another time zone has the same week
            made = Digests(self.store, self.slurm, self.settings, self.cluster, week, self.now, deadline)
            messages = made.messages(len(history.told_since(week.start)), self.channels)
            history.digests = [Digest(message, self._notice(message)) for message in messages]
            history.digest_week = week.end
        return [(one.message, one.notice) for one in history.digests] if wanted or self.settings.digests else []


class Outcome(NamedTuple):
    channel: Channel
    failure: Failure | None


class Delivery:
    """A message is saved as sent just before it is handed over, so a kill can lose one but not repeat it."""

    def __init__(self, channels: Sequence[Channel], now: float, save: Callable[[], None]) -> None:
        self.skipped: dict[str, int] = {}  # by channel that has failed as a whole, the messages that it did not get
        self._channels = channels
        self._now = now
        self._save = save

    def send(self, message: Message, notice: Notice) -> Iterator[Outcome]:
        for channel in [one for one in self._channels if one.name in notice.pending]:
            if channel.name in self.skipped:
                self.skipped[channel.name] += 1
            else:
                yield Outcome(channel, self._through(channel, message, notice))

    def _through(self, channel: Channel, message: Message, notice: Notice) -> Failure | None:
        pending, sent = notice.pending, notice.sent

        def handing_over() -> None:
            notice.pending, notice.sent = [name for name in pending if name != channel.name], sent or self._now
            self._save()

        try:
            channel.send(message, handing_over)
        except Failure as failure:
            if not isinstance(failure, Rejected):
                self.skipped[channel.name] = 0
            if not isinstance(failure, Unconfirmed):
                notice.pending, notice.sent = pending, sent
                self._save()
            return failure
        return None
