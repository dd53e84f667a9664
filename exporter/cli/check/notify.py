"""The lines of `check` about `[notify]`. Nothing is sent."""

from collections.abc import Iterator

from exporter.cli.check.finding import Finding
from exporter.core.errors import ConfigError, Failure
from exporter.core.process import Children
from exporter.outputs.notify.channels import open_channels
from exporter.outputs.notify.settings import NotifySettings
from exporter.reports.notify.template import load_template


def check_notify(settings: NotifySettings, children: Children) -> Iterator[Finding]:
    try:
        load_template(settings.template)
        channels = open_channels(settings, None, children)
    except ConfigError as error:
        yield Finding("notify", "failed", str(error), bad_config=True)
        return
    if not channels:
        yield Finding("notify", "warning", "it has nowhere to send: add [notify.mail], webhook or command")
    for channel in channels:
        try:
            yield Finding(f"notify by {channel.name}", "ok", channel.check())
        except Failure as failure:
            yield Finding(f"notify by {channel.name}", "failed", str(failure), isinstance(failure, ConfigError))
