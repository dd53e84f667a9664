"""A thermometer that answers a GET."""

from exporter.core.context import Context
from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.core.http import Client
from exporter.sources.sensors.documents import MAX_BYTES
from exporter.sources.sensors.paths import Document, DocumentThermometer
from exporter.sources.sensors.settings import HttpSettings


class Http(DocumentThermometer[HttpSettings]):
    def __init__(self, settings: HttpSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._client = Client(settings.url, ca_file=settings.ca_file, verify_tls=settings.verify_tls)

    def close(self) -> None:
        self._client.close()

    def _fetch(self, deadline: Deadline) -> Document:
        settings, server = self._settings, self._client.server
        headers = {"Accept": "application/json, */*;q=0.5", "Cache-Control": "no-cache"}
        if settings.token:
            headers["Authorization"] = f"Bearer {settings.token.reveal()}"
        auth = (settings.username, settings.password.reveal()) if settings.username and settings.password else None
        reply = self._client.request("GET", "", deadline, headers=headers, auth=auth, limit=MAX_BYTES)
        if reply.status in (401, 403):
            raise Failure(f"{server} refuses the login (HTTP {reply.status}): check username and password, or token")
        if reply.status != 200:
            hint = "redirects are not followed, so give the final url" if reply.status // 100 == 3 else "check the url"
            raise Failure(f"{server} answered HTTP {reply.status}: {hint}")
        return Document(reply.body, settings, f"the reply of {server}")
