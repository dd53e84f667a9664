"""Posts to an incoming webhook of Slack or Mattermost."""

import html
import json
import re
from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlsplit

from exporter.core.config.keys import Secret
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt, hide
from exporter.core.http import Client
from exporter.outputs.notify.message import Message, Rejected, Unconfirmed
from exporter.outputs.notify.settings import NotifySettings


def chat_text(message: Message) -> str:
    """A code block, in which neither reads markup. Slack still reads what stands in angle brackets."""
    text = html.escape(f"{message.subject}\n\n{message.text}".replace("`", "'"), quote=False)
    text = re.sub("@(?=(channel|here|all|everyone)\\b)", "@\N{ZERO WIDTH SPACE}", text, flags=re.IGNORECASE)
    return f"```\n{text.strip()}\n```"


class Webhook:
    name = "webhook"

    def __init__(self, url: Secret, settings: NotifySettings) -> None:
        self._url = url
        self._settings = settings

    def takes(self, message: Message) -> bool:
        return message.kind != "digest"  # others read the channel too

    def recipient(self, message: Message) -> str:
        return "the webhook"

    def _client(self) -> Client:
        parts = urlsplit(url := self._url.reveal())
        for secret in (parts.path, parts.path.rpartition("/")[2], parts.query):
            hide(secret)
        return Client(url, ca_file=self._settings.ca_file, proxy=self._settings.proxy)

    def send(self, message: Message, handing_over: Callable[[], None]) -> None:
        body, headers = json.dumps({"text": chat_text(message)}).encode(), {"Content-Type": "application/json"}
        with closing(self._client()) as client:
            handing_over()
            try:
                reply = client.request("POST", "", Deadline(self._settings.timeout), headers=headers, data=body)
            except Failure as failure:
                raise Unconfirmed(str(failure)) if client.has_connected else failure from None
        if not 200 <= reply.status < 300:
            hint = ": check the webhook's URL" * (reply.status < 500 and reply.status != 429)
            kind = {400: Rejected, 413: Rejected, 504: Unconfirmed}.get(reply.status, Failure)
            raise kind(f"{client.server} answered HTTP {reply.status} ({excerpt(reply.body, 100)}){hint}")

    def check(self) -> str:
        with closing(self._client()) as client:
            return f"it is at {client.server}, and was not called"
