"""The ways of sending that a config names."""

import os

from exporter.core.config import load
from exporter.core.config.keys import check_url
from exporter.core.errors import ConfigError
from exporter.core.process import Children
from exporter.outputs.notify.mail import Mail
from exporter.outputs.notify.message import Channel
from exporter.outputs.notify.program import Command
from exporter.outputs.notify.settings import NotifySettings
from exporter.outputs.notify.webhook import Webhook


def check_secrets(settings: NotifySettings) -> None:
    """Before anything is due. Printing the messages needs no secret."""
    load.check_secrets(settings, settings.mail)
    if settings.webhook:
        check_url("notify.webhook", settings.webhook.reveal())


def open_channels(settings: NotifySettings, cluster: str | None, children: Children) -> list[Channel]:
    """The command comes last, since it may end the job."""
    if settings.ca_file and not os.path.isfile(settings.ca_file):
        raise ConfigError(f"notify.ca_file: {settings.ca_file} is missing or not accessible: check the path")
    channels: list[Channel] = []
    if settings.mail:
        channels.append(Mail(settings.mail, settings, children))
    if settings.webhook:
        channels.append(Webhook(settings.webhook, settings))
    if settings.command:
        channels.append(Command(settings.command, cluster, children, settings.timeout))
    return channels
