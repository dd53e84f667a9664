"""`cluster-exporter notify`."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exporter.cli.options import JobId, config_option, timeout_option
from exporter.cli.rows import need_stdout, tagged
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure, Timeout, excerpt, printable
from exporter.core.wording import count, duration, local_minute

if TYPE_CHECKING:
    from exporter.outputs.notify.message import Channel, Message
    from exporter.reports.notify.run import Due, Survey

_EXAMPLES = """\b
Examples:
  cluster-exporter notify                   what would be said, and to whom
  cluster-exporter notify --send            from the timer or from cron
  cluster-exporter notify --explain 1234    why a job is chosen, or is not
  cluster-exporter --demo notify --digest   with last week's digests

It never changes a job. Exit status: 0 all that was due is sent; 1 a source
or a send failed, or more was due than max_per_run; 2 bad usage or config."""

_LEAST_MAX_AGE = 360  # so that rounds from cron every five minutes need no setting


@click.command(name="notify", epilog=_EXAMPLES)
@config_option
@click.option("--send", is_flag=True, help="Send the messages. Without it, they are only printed.")
@click.option("--explain", type=JobId(), metavar="ID", help="Say why this job is chosen, or is not.")
@click.option("--digest", is_flag=True, help="Make last week's digests now, unless they have been sent.")
@click.option("--no-cap", is_flag=True, help="Tell the owners even if more is due than max_per_run.")
@timeout_option("5m", "Timeout for the queries about running jobs, and again for those of the digests.")
def command(
    config_path: Path | None, send: bool, explain: str | None, digest: bool, no_cap: bool, timeout: float
) -> None:
    """Tell the owners of jobs whose GPUs are idle or stalled."""
    from exporter.cli.site import open_notify
    from exporter.core.context import Context
    from exporter.outputs.notify.channels import check_secrets, open_channels
    from exporter.outputs.notify.settings import NotifySettings
    from exporter.reports.notify.history import History, history_file
    from exporter.reports.notify.run import Notifier
    from exporter.reports.notify.template import load_template

    if explain and (send or digest):
        raise click.UsageError("--explain sends nothing, and cannot be used with --send or --digest")
    if not send:
        need_stdout("messages")
    config, store, slurm = open_notify(config_path, send=send)
    settings, context = config.notify or NotifySettings(), Context.open(config.state_dir, once=True, dry=not send)
    template, channels = load_template(settings.template), open_channels(settings, config.cluster, context.children)
    if send and not channels:
        raise ConfigError("notify --send has nowhere to send: add [notify.mail], or webhook or command under [notify]")
    if send:
        check_secrets(settings)
    _check_state_dir(config.state_dir, send=send)
    interval = getattr(config.section("gpu"), "interval", None) or config.interval
    max_age, file = settings.max_age or max(2 * interval, _LEAST_MAX_AGE), history_file(context.state)
    with ExitStack() as stack:
        stack.callback(store.close)
        stack.callback(context.children.end_all)
        if send:
            try:
                stack.enter_context(file.locked(Deadline(1)))
            except Timeout:
                click.echo("Another run of notify is still at work, so this one sends nothing.")
                return
        now = time.time()
        history = file.load() or History(now)
        history.tidy(now, [one.name for one in channels])
        notifier = Notifier(store, slurm, settings, config.cluster, channels, history, now)
        survey = notifier.survey(max_age, Deadline(timeout), cap=not no_cap, also=filter(None, [explain]))
        if explain:
            _explain(explain, survey)
            return
        output = _Sender(channels, now, lambda: file.save(history)) if send else _Printer(channels)
        output.take(notifier.about_jobs(survey, template))
        output.take(notifier.digests(Deadline(timeout), asked_for=digest))
        if not survey.any_readings:
            searched = f"{tagged(config.cluster)} from the last {duration(max_age)}"
            click.echo(f"InfluxDB has no reading of an allocated GPU {searched}.")
        output.finish(survey)
    if unlisted := survey.unlisted:
        hint = "it has just ended, or PrivateData hides it: run notify as root, SlurmUser or a Slurm operator"
        more = f" and {len(unlisted) - 1:,} more" * bool(unlisted[1:])
        click.echo(f"cluster-exporter: Slurm does not show job {excerpt(unlisted[0])}{more}: {hint}", err=True)
    sys.exit(int(output.failed))


def _check_state_dir(folder: Path, *, send: bool) -> None:
    """A run by hand must know what the timer has sent."""
    from exporter.agent import config

    if folder == config.personal_state_dir() and config.SYSTEM_STATE_DIR.is_dir():
        problem = f"this user cannot know what was sent, which is in {config.SYSTEM_STATE_DIR}: run notify as root"
        if send:
            raise ConfigError(f"{problem}, or set another state_dir")
        click.echo(f"cluster-exporter: {problem}", err=True)


def _recipient(channel: "Channel", message: "Message") -> str:
    try:
        return channel.recipient(message)
    except Failure as failure:
        return f"no {channel.name} ({failure})"


class _Printer:
    failed = False

    def __init__(self, channels: Sequence["Channel"]) -> None:
        self._channels = channels
        self._count = 0

    def take(self, due: Iterable["Due"]) -> None:
        for message, notice in due:
            ways = [_recipient(one, message) for one in self._channels if one.name in notice.pending]
            whom = excerpt(message.user or "the administrators")
            head = [
                f"To: {whom} ({'; '.join(ways) or 'the config has no way to reach them'})",
                f"Subject: {message.subject}",
            ]
            click.echo("\n".join(map(printable, [*head, "", *message.text.expandtabs().splitlines(), "", "-" * 76])))
            self._count += bool(ways)

    def finish(self, survey: "Survey") -> None:
        if left := sum(bool(one.reason and one.gpus) for one in survey.decisions):
            click.echo(
                f"{count(left, 'job')} with such GPUs {'are' if left > 1 else 'is'} left out: --explain ID says why."
            )
        click.echo(
            f"--send would send {count(self._count, 'message')}." if self._count else "There is nothing to send."
        )


class _Sender:
    def __init__(self, channels: Sequence["Channel"], now: float, save: Callable[[], None]) -> None:
        from exporter.reports.notify.run import Delivery

        self.failed = False
        self._delivery = Delivery(channels, now, save)
        self._save = save

    def _complain(self, text: str) -> None:
        self.failed = True
        click.echo(f"cluster-exporter: {printable(text)}", err=True)

    def take(self, due: Iterable["Due"]) -> None:
        from exporter.outputs.notify.message import Unconfirmed

        self._save()
        for message, notice in due:
            subject = message.subject
            if not notice.pending:
                click.echo(printable(f"The config has no way to send: {subject}"))
            for channel, failure in self._delivery.send(message, notice):
                if not failure:
                    click.echo(printable(f"Sent to {channel.recipient(message)}: {subject}"))
                elif isinstance(failure, Unconfirmed):
                    self._complain(f'{channel.name}: {failure}. "{subject}" may have arrived, and is not sent again')
                else:
                    self._complain(f'{channel.name}: {failure}. The next run tries "{subject}" again')

    def finish(self, survey: "Survey") -> None:
        for channel, skipped in self._delivery.skipped.items():
            if skipped:
                self._complain(f"{channel}: the next run tries {count(skipped, 'more message')} too")
        if survey.capped:
            self._complain(f"no owner was told: {survey.capped[0].reason}: look for a common cause, or use --no-cap")


def _explain(job: str, survey: "Survey") -> None:
    found = [
        one
        for one in survey.decisions
        if job in (str(one.job.run.id), one.job.run.label) or one.job.run.label.startswith((f"{job}_", f"{job}+"))
    ]
    if not found:
        raise Failure(f"job {job} is not chosen: it has ended, PrivateData hides it from this user, or the id is wrong")
    for one in found:
        run = one.job.run
        if one.finding:
            what = f"{count(len(one.finding.gpus), 'GPU')} {one.finding.rule} for {duration(one.finding.seconds)}"
            verdict = f"has {what}, " + (f"but is not chosen: {one.reason}." if one.reason else "and is chosen.")
        else:
            verdict = f"is not chosen: {one.reason}."
        lines = [f"Job {run.label} of {run.user} {verdict} {one.note}".strip()]
        for gpu in one.gpus:
            lasted = f" for {duration(gpu.idle_for)}" if gpu.idle_for else ""
            basis = f", from {count(gpu.samples, 'sample')}" if gpu.samples else ""
            lines.append(f"  {gpu.name}: {gpu.state}{lasted} at {local_minute(gpu.time)}{basis} ({gpu.view} view)")
        click.echo("\n".join(map(printable, lines)))
