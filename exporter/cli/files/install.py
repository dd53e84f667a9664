"""The example configs, units and dashboards that come with the package, and where a host keeps them."""

import enum
import os
import re
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from exporter.core.errors import ConfigError, Failure
from exporter.core.files import replacing

_DEFAULT_COMMAND = b"/opt/cluster-exporter/bin/cluster-exporter"
_CONFIG = "/etc/cluster-exporter/config.toml"
_UNITS = "/etc/systemd/system/"
_ACCOUNT = {"systemd/cluster-exporter.sysusers": "/etc/sysusers.d/cluster-exporter.conf"}
_HEAD = {"config/config.toml": _CONFIG} | _ACCOUNT
_PREPARE_CRON = (
    "systemd-sysusers && install -d -m 750 -o cluster-exporter -g cluster-exporter /var/lib/cluster-exporter"
)


class Role(NamedTuple):
    destinations: dict[str, str]  # from the start of a file's name to its path, or to its folder with a trailing slash
    start: str  # the shell command that starts it


def _enable(unit: str) -> str:
    return f"systemd-sysusers && systemctl daemon-reload && systemctl enable --now {unit}"


ROLES = {
    "head-node": Role(_HEAD | {"systemd/cluster-exporter.service": _UNITS}, _enable("cluster-exporter")),
    "gpu-node": Role(
        {"config/gpu-node.toml": _CONFIG} | _ACCOUNT | {"systemd/cluster-exporter-gpu.service": _UNITS},
        _enable("cluster-exporter-gpu"),
    ),
    "timer": Role(_HEAD | {"systemd/cluster-exporter-once.": _UNITS}, _enable("cluster-exporter-once.timer")),
    "cron": Role(_HEAD | {"systemd/cluster-exporter.cron": "/etc/cron.d/cluster-exporter"}, _PREPARE_CRON),
    "notify": Role(
        _HEAD | {f"systemd/cluster-exporter-notify.{kind}": _UNITS for kind in ("service", "timer")},
        _enable("cluster-exporter-notify.timer"),
    ),
    "notify-cron": Role(
        _HEAD | {"systemd/cluster-exporter-notify.cron": "/etc/cron.d/cluster-exporter-notify"}, _PREPARE_CRON
    ),
    "grafana": Role(
        {
            "config/grafana/dashboards/": "/var/lib/grafana/dashboards/cluster-exporter/",
            "config/grafana/provisioning/dashboards/": "/etc/grafana/provisioning/dashboards/",
        },
        "systemctl restart grafana-server",
    ),
}


class Outcome(enum.Enum):
    WRITTEN = "written"
    SAME = "up to date"
    REPLACED = "replaced; the old file was renamed with a ~ suffix"
    KEPT = "kept: a config is never replaced"
    DIFFERS = "kept: it differs from this release's"


def _data_root() -> Path:
    """A wheel has the files inside the package, and a checkout beside it."""
    package = Path(__file__).resolve().parents[2]
    return package / "shipped" if (package / "shipped").is_dir() else package.parent


def names() -> list[str]:
    root = _data_root()
    patterns = "config/*.toml", "config/grafana/**/*", "config/prometheus/**/*", "systemd/*"
    found = [path for pattern in patterns for path in sorted(root.glob(pattern))]
    return [str(path.relative_to(root)) for path in found if path.is_file()]


def find(ending: str) -> str:
    """The only file whose name has this ending."""
    found = [name for name in names() if f"/{name}".endswith(f"/{ending}")]
    if len(found) > 1:
        raise ConfigError(f"{ending!r} matches several files: give one of {', '.join(found)}")
    if not found:
        hint = f"for that role, write --install {ending}" if ending in ROLES else "`cluster-exporter files` lists them"
        raise ConfigError(f"no file is named {ending[:100]!r}: {hint}")
    return found[0]


def installed_command() -> Path:
    started = Path(sys.argv[0])
    for command in (started.resolve(), Path(sys.executable).with_name("cluster-exporter")):
        if command.name == "cluster-exporter" and command.is_file():
            return command.resolve()
    raise Failure("there is no cluster-exporter command for a unit to start: install the package with pip")


def content(name: str) -> bytes:
    """The file's bytes. Units and the cron line get the path of the running command."""
    data = (_data_root() / name).read_bytes()
    if not name.startswith("systemd/") or _DEFAULT_COMMAND not in data:
        return data
    command = str(installed_command())
    if not command.isprintable() or re.search(r"""["'`\\$%]""", command):
        raise Failure(f"systemd and cron cannot start {command!r}: install to a path without quotes, \\, $ or %")
    # Double quotes mean the same to systemd and to cron's shell.
    return data.replace(_DEFAULT_COMMAND, (command if re.fullmatch(r"[\w/.+-]+", command) else f'"{command}"').encode())


def why_unreachable() -> str | None:
    """Why the service's account could not start this installation, if that can be seen from here."""
    for program in (installed_command(), Path(sys.executable).resolve()):
        for path in (program, *program.parents):
            if path in (Path("/tmp"), Path("/var/tmp")):
                return f"the service has a private {path}, so it cannot start {program}"
            if not path.stat().st_mode & stat.S_IXOTH:
                return f"{path} is not accessible to other users, so the service may be unable to start {program}"
    return None


def destinations(roles: Iterable[str]) -> dict[str, str]:
    """From each path on a host to the file that belongs there. Of two configs, the first role's is taken."""
    chosen: dict[str, str] = {}
    for role in roles:
        for start, destination in ROLES[role].destinations.items():
            for name in names():
                if name.startswith(start):
                    chosen.setdefault(destination + Path(name).name if destination.endswith("/") else destination, name)
    return chosen


def install(roles: Iterable[str], root: Path, *, force: bool) -> Iterable[tuple[Path, Outcome]]:
    wanted = {destination: content(name) for destination, name in destinations(roles).items()}
    for destination, data in wanted.items():
        path = root / destination.lstrip("/")
        try:
            yield path, _install_file(path, data, is_config=destination == _CONFIG, force=force)
        except OSError as error:
            hint = "run as root, or name another folder with --root" if os.geteuid() else "check that path"
            raise Failure(f"cannot write {path} ({error.strerror}): {hint}") from None


def _install_file(path: Path, data: bytes, *, is_config: bool, force: bool) -> Outcome:
    if exists := os.path.lexists(path):
        if is_config:
            return Outcome.KEPT
        if path.is_file() and path.read_bytes() == data:
            return Outcome.SAME
        if not force:
            return Outcome.DIFFERS
    # The modes are set explicitly, so that the service can read the file whatever root's umask is.
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir()
            folder.chmod(0o755)
    with replacing(path, backup=True) as file:
        os.fchmod(file.fileno(), 0o644)
        file.write(data)
    return Outcome.REPLACED if exists else Outcome.WRITTEN
