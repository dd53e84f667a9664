"""How a site has set up accounting, and what it lets this user see."""

import re
from typing import NamedTuple

from exporter.core.deadline import Deadline
from exporter.core.errors import Failure
from exporter.sources.slurm.clients import Clients, asking_user, hint_for

_SETTING = re.compile(r"^(\w+) += *(\S*)", re.M)


class DatabaseSetup(NamedTuple):
    hides_jobs: bool | None  # from this user; None if slurmdbd does not tell
    private: bool  # slurm.conf or slurmdbd.conf has any PrivateData
    privileged: bool  # PrivateData does not apply to this user


class ControllerSetup(NamedTuple):
    private_data: frozenset[str]
    slurm_user: str
    has_fair_share: bool
    enforces_limits: bool  # else it does not count what is used of them
    counts_gpus: bool  # false if there are GPUs that AccountingStorageTRES leaves out


def _words(text: str) -> frozenset[str]:
    return frozenset(text.lower().split(",")) - {"none", "(null)", ""}


def database_setup(clients: Clients, deadline: Deadline) -> DatabaseSetup:
    """It fails at once if slurmdbd is down."""
    text = clients.run("sacctmgr show config", ["sacctmgr", "show", "config"], deadline).decode(errors="replace")
    local, database = (dict(_SETTING.findall(part)) for part in text.partition("SlurmDBD configuration")[::2])
    if not database:  # 22.05 still exits with 0
        raise Failure(f"sacctmgr show config got no answer from slurmdbd{hint_for('persistent connection')}")
    private_data, user = _words(database.get("PrivateData", "")), asking_user()
    privileged = user in ("root", database.get("SlurmUser", "").partition("(")[0])
    if user and not privileged:
        command = ["sacctmgr", "-nP", "show", "user", f"Names={user}", "format=AdminLevel"]
        privileged = clients.run("sacctmgr show user", command, deadline).strip() in (b"Operator", b"Administrator")
    # 26.05 prints slurm.conf's values in place of slurmdbd's own, for this key and for PrivateData.
    tells = database.get("StorageType") != "accounting_storage/slurmdbd"
    hides_jobs = False if privileged else "jobs" in private_data if tells else None
    if hides_jobs and not user:  # a token may be an operator's
        hides_jobs = None
    return DatabaseSetup(hides_jobs, bool(private_data or _words(local.get("PrivateData", ""))), privileged)


def controller_setup(clients: Clients, deadline: Deadline) -> ControllerSetup:
    text = clients.run("scontrol show config", ["scontrol", "show", "config"], deadline).decode(errors="replace")
    keys = dict(_SETTING.findall(text))
    counted = _words(keys.get("AccountingStorageTRES", ""))
    gpus = _words(keys.get("GresTypes", "")) & {"gpu", *clients.gpu_gres}
    return ControllerSetup(
        _words(keys.get("PrivateData", "")),
        keys.get("SlurmUser", "").partition("(")[0],
        keys.get("PriorityType") == "priority/multifactor",
        not _words(keys.get("AccountingStorageEnforce", "")).isdisjoint({"limits", "safe", "all"}),
        all(any(re.match(f"gres/{name}(:|$)", one) for one in counted) for name in gpus),
    )
