"""The `[prometheus]` section."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from exporter.core.config.keys import BadKey, Key, Secret

_DEFAULT_LISTEN = "127.0.0.1:9817"
_LISTEN = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|((?:[\w-]{1,63}\.?){0,20}+)):([0-9]{1,5})", re.ASCII)


class PrometheusSettings(Struct, kw_only=True, frozen=True):
    listen: Annotated[
        str | None,
        Key(
            f"Where the daemon serves `/metrics`. `:9817` means every address. Default: `{_DEFAULT_LISTEN}`, or "
            "nowhere if `textfile` is set.",
            f'"{_DEFAULT_LISTEN}"',
        ),
    ] = None
    cert_file: Annotated[Path | None, Key("Serve HTTPS with this certificate chain, in PEM format.", '"cert.pem"')] = (
        None
    )
    key_file: Annotated[Path | None, Key("Its private key. Default: in `cert_file`.", '"key.pem"')] = None
    token: Annotated[Secret | None, Key("A bearer token that each scrape must have.")] = None
    textfile: Annotated[
        Path | None,
        Key(
            "Write the metrics to this file, for node_exporter's textfile collector. `--once` needs it.",
            '"/var/lib/prometheus/node-exporter/cluster.prom"',
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.listen and not ((found := _LISTEN.fullmatch(self.listen)) and 0 < int(found[3]) < 2**16):
            raise BadKey("listen", 'must be an address and a port, such as "127.0.0.1:9817", "[::1]:9817" or ":9817"')
        if self.key_file and not self.cert_file:
            raise BadKey("cert_file", "missing: add the certificate that key_file belongs to")
        if self.textfile and self.textfile.suffix != ".prom":
            raise BadKey("textfile", "must be a file whose name ends in .prom, or node_exporter ignores it")
        if (self.cert_file or self.token) and not self.served_at:
            raise BadKey("listen", "missing: cert_file and token do not protect a textfile: add it, or remove them")

    @property
    def served_at(self) -> str | None:
        return self.listen or (None if self.textfile else _DEFAULT_LISTEN)

    @property
    def address(self) -> tuple[str, int]:
        """The host is empty for every address."""
        found = _LISTEN.fullmatch(self.served_at or "")
        assert found
        return found[1] or found[2], int(found[3])
