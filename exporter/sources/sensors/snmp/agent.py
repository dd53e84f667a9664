"""Asks an SNMP agent, through Net-SNMP's clients."""

import os
import re
import tempfile
from pathlib import Path

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import Children, NotInstalled
from exporter.core.text import decode_text
from exporter.sources.sensors.documents import MAX_BYTES
from exporter.sources.sensors.settings import SnmpSettings

_BINDING = re.compile(r"^\.([\d.]+) = (.*(?:\n(?:[0-9A-F]{2} ?)+$)*)", re.MULTILINE)


def parse_bindings(output: str) -> dict[str, str]:
    """Values by OID. What has no type, such as "No Such Object", is left out."""
    values = {}
    for oid, typed in _BINDING.findall(output):
        kind, colon, value = typed.rpartition(": ")
        if kind == "Hex-STRING":
            values[oid] = decode_text(bytes.fromhex(value).rstrip(b"\0")).strip()
        elif colon or typed == '""':
            values[oid] = value.strip('" ')
    return values


def _client_config(settings: SnmpSettings) -> str:
    if settings.community:
        options = {"defVersion": "2c", "defCommunity": settings.community.reveal()}
    else:
        options = {"defVersion": "3", "defSecurityName": settings.username or "", "defSecurityLevel": "noAuthNoPriv"}
        if password := settings.auth_password:
            options |= {"defAuthType": settings.auth_protocol, "defAuthPassphrase": password.reveal()}
            options["defSecurityLevel"] = "authNoPriv"
        if password := settings.privacy_password:
            options |= {"defPrivType": settings.privacy_protocol, "defPrivPassphrase": password.reveal()}
            options["defSecurityLevel"] = "authPriv"
    lines = []
    for key, value in options.items():
        if "\n" in value or len(value.encode(errors="surrogateescape")) > 255:
            raise Failure("an SNMP community, username or password must be one line of at most 255 bytes")
        free_text = key.endswith(("Community", "Name", "Passphrase"))
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        lines.append(f'{key} "{escaped}"\n' if free_text else f"{key} {value}\n")
    return "".join(lines)


def query(
    program: str, oids: list[str], settings: SnmpSettings, children: Children, deadline: Deadline
) -> dict[str, str]:
    """Run snmpget or snmpbulkwalk, and return the values by OID."""
    address = f"udp6:[{settings.host}]" if ":" in settings.host else f"udp:{settings.host}"
    # Three tries that end before the deadline, so that the client can say what went wrong.
    tries = ["-r", "2", "-t", f"{min(5, max(0.05, deadline.remaining / 4)):.2f}"]
    # No MIBs, numeric OIDs, and strings in hex, so that a probe's name cannot pass for a line of output.
    command = [program, "-m", "", "-M", os.devnull, "-Onxt", *tries, f"{address}:{settings.port}"]
    command += [f".{oid}" for oid in oids]
    try:
        # The clients take secrets only as arguments, which all users see, or from a config file.
        with tempfile.TemporaryDirectory(prefix="cluster-exporter-") as private:
            Path(private, "snmp.conf").write_text(_client_config(settings), "utf-8", "surrogateescape")
            Path(private, "cert_indexes").mkdir()  # or the client makes it, and says so
            env = os.environ | {"SNMPCONFPATH": private, "SNMP_PERSISTENT_DIR": private, "LC_ALL": "C"}
            done = children.run(f"{program} for {settings.name}", command, deadline, env=env, limit=MAX_BYTES)
    except NotInstalled as missing:
        raise Failure(f"{missing}: install Net-SNMP's clients (the package snmp or net-snmp-utils)") from None
    except OSError as error:
        raise Failure(f"cannot write a temporary file for {program} ({error.strerror}): set TMPDIR") from None
    if done.status:
        login = "community" if settings.community else "username, the passwords and their protocols"
        raise Failure(f"SNMP with {settings.host} failed ({excerpt(done.stderr)}): check host, port and {login}")
    return parse_bindings(done.stdout.decode(errors="replace"))
