"""The files that get generated passwords and tokens."""

import grp
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from exporter.core.config.keys import Secret
from exporter.core.errors import Failure, hide
from exporter.core.files import replacing

_SERVICE_GROUP = "cluster-exporter"


def stored_in(path: Path) -> Secret:
    return Secret.in_file(path, "setup")


def unwritten(secret: Secret) -> Path | None:
    """Its file, if that is still to be written."""
    return secret.file if secret.file and not os.path.lexists(secret.file) else None


def write_secret(path: Path, make: Callable[[], str]) -> None:
    """`make` is called once the file is open, so that the server makes no token that nobody has."""
    try:
        with replacing(path, mode=0o600) as file:
            with suppress(KeyError, PermissionError):  # then only its owner may read it
                os.fchown(file.fileno(), -1, grp.getgrnam(_SERVICE_GROUP).gr_gid)
                os.fchmod(file.fileno(), 0o640)
            file.write(hide(make()).encode() + b"\n")
    except OSError as error:
        raise Failure(f"cannot write {path} ({error.strerror}): run as root, or name another file") from None
