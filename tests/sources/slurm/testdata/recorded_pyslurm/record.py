"""Prints what the real pyslurm returns, for the stand-in beside this file. Run it with `python -P`."""

import json
from contextlib import suppress

import pyslurm

OLDER = ("node", "partition", "job", "statistics", "licenses", "reservation", "config")
CONFIG = ("private_data", "slurm_user_name", "accounting_storage_tres")
ABOUT_THE_HOST = {"alloc_node", "submit_host", "submit_command", "steps", "stats", "pids"}


def attributes(value, names=None):
    found = {}
    for name in sorted(set(names or dir(value)) - ABOUT_THE_HOST):
        with suppress(Exception):  # some cannot be read in every state
            if not name.startswith("_") and not callable(inner := getattr(value, name)):
                found[name] = inner
    return {"__attributes__": found}


found = {name: getattr(pyslurm, name)().get() for name in OLDER if hasattr(pyslurm, name)}
for job in found.get("job", {}).values():
    job["alloc_node"] = None
if "config" in found:
    found["config"] = {key: found["config"].get(key) for key in CONFIG}
else:
    for name in ("Nodes", "Partitions", "Jobs", "Reservations"):
        found[name] = dict(enumerate(getattr(pyslurm, name).load().values()))
    found |= {"Config": attributes(pyslurm.slurmctld.Config.load(), CONFIG), "diag": pyslurm.slurmctld.diag()}
print(json.dumps(found, default=attributes))
