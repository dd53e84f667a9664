"""Stands in for pyslurm with what the real one returned. $PYSLURM_RECORDING names a file that record.py wrote.

With $PYSLURM_RELEASE set to 25.11.0, the jobs of a later 25.11 are shown as that release's source shows them.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

SINCE_25_11_1 = {"gres", "gpus", "tres", "allocated_tres", "requested_tres"}
SINCE_25_11_1 |= {"tres_per_job", "tres_per_node", "tres_per_socket"}


def _as_in_25_11_0(job):
    per_task = job["tres_per_task"].gres if job["tres_per_task"] else {}
    kept = {name: value for name, value in job.items() if name not in SINCE_25_11_1}
    return kept | {"tres_per_task": {f"gres/{name}": gres.count for name, gres in per_task.items()}}


def _revive(found):
    if "tres_per_task" in found.get("__attributes__", ()) and os.environ.get("PYSLURM_RELEASE") == "25.11.0":
        found = {"__attributes__": _as_in_25_11_0(found["__attributes__"])}
    if "__attributes__" in found:
        return SimpleNamespace(**found["__attributes__"], get_resource_layout_per_node=dict)
    return found


_recorded = json.loads(Path(os.environ["PYSLURM_RECORDING"]).read_text(), object_hook=_revive)


def __getattr__(name):
    if name == "slurmctld":
        return SimpleNamespace(Config=__getattr__("Config"), diag=lambda: _recorded["diag"])
    if name not in _recorded:
        raise AttributeError(name)
    loaded = SimpleNamespace(get=lambda: _recorded[name], load=lambda: _recorded[name])
    return loaded if name.istitle() else lambda: loaded
