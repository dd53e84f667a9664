"""The lines of `check` about `[prometheus]`."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from ipaddress import ip_address

from exporter.cli.check.finding import Finding
from exporter.core.deadline import Deadline
from exporter.core.errors import ConfigError, Failure
from exporter.core.http import Client
from exporter.outputs.prometheus.output import TEXTFILE_HINT
from exporter.outputs.prometheus.server import NAME, PortInUse, listen, tls_context
from exporter.outputs.prometheus.settings import PrometheusSettings


def _is_exporter(settings: PrometheusSettings) -> bool:
    """Whether it is an exporter that has the port. It is asked without the token."""
    scheme, place = "https" if settings.cert_file else "http", settings.served_at or ""
    url = f"{scheme}://{'127.0.0.1' * place.startswith(':')}{place}"
    with suppress(Failure), closing(Client(url, verify_tls=False)) as client:
        return client.request("GET", "/", Deadline(3)).headers.get("Server", "").startswith(NAME)
    return False


def _port(settings: PrometheusSettings) -> Finding:
    try:
        tls_context(settings)
        with listen(settings) as bound:
            local = ip_address(bound.getsockname()[0]).is_loopback
    except Failure as failure:
        if isinstance(failure, PortInUse) and _is_exporter(settings):
            return Finding("prometheus", "ok", f"an exporter serves /metrics on {settings.served_at}")
        return Finding("prometheus", "failed", str(failure), isinstance(failure, ConfigError))
    text = f"the daemon will serve /metrics on {settings.served_at}"
    if local or settings.token:
        return Finding("prometheus", "ok", text)
    return Finding("prometheus", "warning", f"{text}, where anyone can read users' names: set token_file")


def check_prometheus(settings: PrometheusSettings) -> Iterator[Finding]:
    if settings.served_at:
        yield _port(settings)
    if path := settings.textfile:
        if os.access(path.parent, os.W_OK | os.X_OK):
            yield Finding("prometheus textfile", "ok", f"{path} can be written")
        else:
            yield Finding("prometheus textfile", "failed", f"cannot write {path}: {TEXTFILE_HINT}")
