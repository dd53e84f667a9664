"""The lines of `check` about `[notify]`. Nothing is sent."""

from collections.abc import Iterator

from exporter.cli.check.finding import Finding
from exporter.core.errors import ConfigError, Failure
from exporter.core.process import Children
from exporter.outputs.notify.channels import check_secrets, open_channels
from exporter.outputs.notify.settings import NotifySettings
from exporter.reports.notify.template import load_template


def check_notify(settings: NotifySettings, children: Children) -> Iterator[Finding]:
    try:
        load_template(settings.template)
        check_secrets(settings)
        channels = open_channels(settings, None, children)
    except ConfigError as error:
        yield Finding("notify", "failed", str(error), bad_config=True)
        return
    if not channels:
        yield Finding("notify", "warning", "it has nowhere to send: add [notify.mail], webhook or command")
    elif (mail := settings.mail) and not channels[1:] and not (mail.admins and mail.reaches_users):
        whom, key = ("owners", "domain") if mail.admins else ("administrators", "admins")
        yield Finding("notify", "warning", f"nothing reaches the {whom}: set {key} under [notify.mail]")
    for channel in channels:
        try:
            yield Finding(f"notify by {channel.name}", "ok", channel.check())
        except Failure as failure:
            yield Finding(f"notify by {channel.name}", "failed", str(failure))
