"""Runs Slurm's clients with the configured bin_dir and slurm.conf, and without variables that filter their output."""

import os
import pwd
from collections.abc import Iterator, Sequence
from functools import lru_cache

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure, excerpt
from exporter.core.process import Child, Children, NotInstalled
from exporter.sources.slurm.settings import SlurmSettings

# Each of these filters rows, changes their form, or points the client at another cluster.
_DROPPED = (
    *("SQUEUE_", "SINFO_", "SCONTROL_", "SDIAG_", "SACCT", "SSHARE_", "SPRIO_"),
    *("SLURM_CLUSTERS", "SLURM_JSON", "SLURM_YAML", "SLURM_DEBUG"),
)

_NO_CONFIG = "set slurm_conf under [slurm] to this cluster's slurm.conf"
_NO_ACCOUNTING = "this cluster has no slurmdbd: set one up (AccountingStorageType), or remove [accounting]"
_HINTS = {
    "storage is disabled": _NO_ACCOUNTING,
    "not running a supported accounting_storage": _NO_ACCOUNTING,
    "persistent connection": "check that slurmdbd runs, and that this host can reach it",
    "Too wide of a date range": "raise MaxQueryTimeRange in slurmdbd.conf, or make this user a Slurm operator",
    "Unable to contact slurm controller": "check that slurmctld runs, with `scontrol ping`",
    "timed out": "slurmctld is overloaded or stuck: check it with `scontrol ping`",
    "configuration source": _NO_CONFIG,
    "configuration file": _NO_CONFIG,
    "permission denied": "PrivateData denies this query: run the exporter as root, SlurmUser or a Slurm operator",
    "munge": "check that munged runs on this host, with the cluster's key",
    "authentication": "check that munged runs on this host, with the cluster's key, and that the clocks agree",
}


def hint_for(error: str) -> str:
    """A hint to append to an error message from Slurm."""
    return next((f": {hint}" for words, hint in _HINTS.items() if words.lower() in error.lower()), "")


@lru_cache(maxsize=4096)
def user_name(uid: int | None) -> str:
    try:
        return "" if uid is None else pwd.getpwuid(uid).pw_name
    except (KeyError, OverflowError):
        return str(uid)


def asking_user() -> str | None:
    """The user that the controller sees as the sender of libslurm's requests."""
    try:
        return None if "SLURM_JWT" in os.environ else pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return None


class Clients:
    def __init__(self, settings: SlurmSettings, children: Children) -> None:
        self.gpu_gres = settings.gpu_gres
        self._settings = settings
        self._children = children

    def environment(self) -> dict[str, str]:
        """For anything that uses libslurm. Times come as epoch seconds, and arrays' task lists uncut."""
        env = {name: value for name, value in os.environ.items() if not name.startswith(_DROPPED)}
        env |= {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0", "TZ": "UTC0", "LC_ALL": "C"}
        # Otherwise squeue merges an array's waiting records, and drops its `%` limit. Slurm ignores this from 23.02 on.
        env["SQUEUE_ARRAY_UNIQUE"] = "1"
        if conf := self._settings.slurm_conf:
            if not os.access(conf, os.R_OK):  # a client would retry for a minute
                raise Failure(f"cannot read {conf}: correct slurm_conf under [slurm], or let this user read the file")
            env["SLURM_CONF"] = str(conf)
        return env

    def start(self, name: str, command: Sequence[str], *, stdin: bool = False, time_format: str = "%s") -> Child:
        """Start `command`, such as ["squeue", "-h"]. `name` identifies it in messages."""
        folder = self._settings.bin_dir
        program = str(folder / command[0]) if folder else command[0]
        env = self.environment() | {"SLURM_TIME_FORMAT": time_format}
        try:
            return self._children.start(name, [program, *command[1:]], env=env, stdin=stdin)
        except NotInstalled as missing:
            raise NotInstalled(f"{missing}: set bin_dir under [slurm] to the folder of Slurm's clients") from None

    def run(self, name: str, command: Sequence[str], deadline: Deadline) -> bytes:
        """All that `command` prints. Raises Failure, with the client's own words, if it fails."""
        with self.start(name, command) as child:
            return b"".join(output(child, name, deadline))


def output(child: Child, name: str, deadline: Deadline) -> Iterator[bytes]:
    """A client's output as it comes. Raises Failure at its end if the client failed."""
    last = b""
    for last in child.chunks(deadline):
        yield last
    if status := child.status(deadline):
        # scontrol prints some of its errors to stdout.
        error = excerpt((child.stderr.strip() or last)[-280:]) or f"exit status {status}"
        raise Failure(f"{name} failed ({error}){hint_for(error)}")
