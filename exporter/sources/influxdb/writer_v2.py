"""The v2 write API, through influxdb-client."""

from exporter.core.deadline import Deadline
from exporter.core.http import Reply
from exporter.sources.influxdb.client_v2 import Rejected, V2Client
from exporter.sources.influxdb.settings import InfluxSettings


class V2Writer:
    def __init__(self, settings: InfluxSettings) -> None:
        self._settings = settings
        self._connection = connection = V2Client(settings)
        # The service, not write_api(), which takes any 200 for success and compresses again.
        self._service = connection.library.WriteService(connection.client.api_client)

    def write(self, packed: bytes, deadline: Deadline) -> Reply:
        settings = self._settings

        def exchange() -> Reply:
            response, status, headers = self._service.post_write_with_http_info(
                settings.org or "",
                settings.bucket,
                packed,
                precision="ns",
                content_encoding="gzip",
                content_type="text/plain; charset=utf-8",
                _preload_content=False,
                _request_timeout=(deadline.remaining + 0.1) * 1000,
            )
            return Reply(status, headers, response.data or b"")

        try:
            return self._connection.call(settings.token, deadline, exchange)
        except Rejected as rejected:
            return rejected.reply

    def close(self) -> None:
        self._connection.close()
